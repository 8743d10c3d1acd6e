"""Workspace costs against plain git: python -m tests.bench.workspace [FILES]"""

import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from sagaflow import programs
from sagaflow.domain.paths import Paths
from sagaflow.workspace.control import Control
from tests.support import PROGRAM_CACHE, isolate
from tests.workspace.helpers import Run, commit, fresh, git, put

ROUNDS = 5


def seconds(action):
    """Until the action ends, or until the moment that it returns."""
    started = time.perf_counter()
    moment = action()
    return (moment if isinstance(moment, float) else time.perf_counter()) - started


def ready_at(run):
    """When a first command prints in the sandbox."""
    moments = []
    run.bash("echo", control=Control(lambda _: moments.append(time.perf_counter())))
    return moments[0]


def medians(actions, rounds, *, flush=False):
    """The actions take turns, so that a busy machine slows them alike."""
    times = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            if flush:
                os.sync()
            times[name].append(seconds(action))
    return {name: statistics.median(each) for name, each in times.items()}


def report(title, times):
    print(title)
    baseline = next(iter(times.values()))
    for name, taken in times.items():
        print(f"  {name:<44}{taken * 1000:9.1f} ms {taken / baseline:6.2f}x")


def make_project(root, count):
    chance = random.Random(1)
    lines = [f"value_{chance.getrandbits(40):x} = compute({chance.random()})\n" for _ in range(5000)]
    for number in range(count):
        text = "".join(chance.choices(lines, k=int(chance.lognormvariate(3.5, 1)) + 1))
        put(root, {f"part{number % 20}/module{number % 1000}/file{number}.py": text})
    git(root, "init", "-q")
    git(root, "config", "gc.auto", "0")
    commit(root)
    git(root, "repack", "-adq")


def measure(scratch, count):
    root = scratch / fresh()
    make_project(root, count)
    paths = Paths.under(scratch / fresh())
    run = Run(paths, root)
    run.bash("true")
    ready = {
        "git worktree add": lambda: git(root, "worktree", "add", "--detach", str(scratch / fresh())),
        "first snapshot, folder and sandbox": lambda: ready_at(Run(Paths.under(scratch / fresh()), root)),
        "later snapshot, folder and sandbox": lambda: ready_at(Run(paths, root)),
        "first snapshot alone (enough for a review)": lambda: Run(Paths.under(scratch / fresh()), root),
        "later snapshot alone": lambda: Run(paths, root),
    }
    report(f"{count:,} files: a workspace is ready", medians(ready, ROUNDS, flush=True))
    file = "part0/module0/file0.py"
    calls = {
        "git status": lambda: git(root, "status"),
        "Bash and save-point, nothing changed": lambda: run.bash("true"),
        "Bash and save-point, one file changed": lambda: run.bash(f"echo x >> {file}"),
        "Write": lambda: run.write("note", fresh(), "side"),
        "Read": lambda: run.tool("Read", file_path=file),
        "Grep of all files": lambda: run.tool("Grep", pattern=r"no\s+such"),
        "fork": lambda: run.fork(fresh()),
    }
    run.fork("side")
    os.sync()
    report(f"{count:,} files: one call", medians(calls, ROUNDS * 5))


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "home").mkdir()
        isolate(scratch / "home")
        os.environ["PATH"] += os.pathsep + str(programs.bubblewrap(PROGRAM_CACHE).parent)
        for count in [int(word) for word in sys.argv[1:]] or [50, 20_000]:
            measure(scratch, count)


if __name__ == "__main__":
    main()
