"""Each command and its Python call, on a small run and a large one: python -m tests.bench.commands

The large run has 100 agents, 3,000 events, a 200 KB report and a 500-file patch. Its project is the standard library.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from statistics import median

from sagaflow.testing import Harness, call, calls
from tests.support import command, git_project, scratch_home, write_files


def timed(work, repeats=1):
    def once():
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)

    return median(once() for _ in range(repeats))


def script_for(agents, reads, files, report_lines):
    def script(request):
        if "Read on" in request.prompt:
            return (
                "Read."
                if request.turn
                else calls(*(call("Read", file_path="a.txt", limit=n + 1) for n in range(reads)))
            )
        return [
            calls(*(call("Agent", description="reader", prompt="Read on") for _ in range(agents))),
            call("Bash", command=f"for n in $(seq {files}); do seq 100 > new$n.txt; done"),
            "".join(f"- Finding {n}: `code` and **words** about it, at some length\n" for n in range(report_lines)),
        ][request.turn]

    return script


def measure(engine, project, skill, script):
    client, times = engine.client, {}
    engine.script(script)

    def cli(*words):
        return lambda: subprocess.run(
            [command(), *words], env=os.environ | engine.environment, cwd=project, capture_output=True, check=True
        )

    def both(name, words, python, repeats=5):
        times[name] = timed(cli(*words), repeats), timed(python, repeats)

    def settled(launch):
        taken = timed(launch)
        return taken, engine.wait(max(client.open_runs(), key=lambda run: run.created_at), 600).id

    by_cli, first = settled(cli("launch", str(skill)))
    by_python, run = settled(lambda: engine.launch(skill, directory=project))
    times["launch (the first, then the second)"] = by_cli, by_python
    both("show", ["show", run], lambda: (client.run(run), client.agents(run), client.report(run)))
    both("logs", ["logs", run], lambda: client.events(run))
    both("diff", ["diff", run], lambda: client.diff(run))
    both("audit", ["audit", run], lambda: client.audit(run))
    both("cost", ["cost"], lambda: client.spend("day"))
    both("skills", ["skills"], lambda: client.skills(project))
    both("worker status", ["worker", "status"], client.daemon.status)
    client.pause(run)
    times["pause, resume"] = timed(cli("pause", first)), timed(lambda: client.resume(run))
    times["cancel, approve"] = timed(cli("cancel", first)), timed(lambda: client.approve(run))
    engine.wait(run)
    both("wait, once ended", ["wait", run], lambda: client.wait(run))
    times["undo, apply"] = timed(cli("undo", run)), timed(lambda: client.apply(run))
    both("gc", ["gc"], client.collect_garbage, 1)
    return times


if __name__ == "__main__":
    with scratch_home() as folder, Harness(folder / "root") as harness:
        harness.script("Hello.")
        harness.run("hello-world")
        own_skill = write_files(folder / "skill", {"SKILL.md": "Go."})
        skipped = shutil.ignore_patterns("__pycache__", "site-packages", "*.a", "*.so")
        library = shutil.copytree(sysconfig.get_path("stdlib"), folder / "large", ignore=skipped)
        small = measure(harness, git_project(folder / "small", {"a.txt": "a\n"}), own_skill, script_for(1, 1, 1, 1))
        large = measure(harness, git_project(library, {"a.txt": "a\n" * 50}), own_skill, script_for(100, 14, 500, 3500))
    start = timed(lambda: subprocess.run([sys.executable, "-c", "pass"], check=True), 5)
    print(f"In ms. Python itself starts in {start:.0f}.\n")
    print("| | CLI, small | CLI, large | Python, small | Python, large |\n|---|---|---|---|---|")
    for row in small:
        print(f"| {row} | {small[row][0]:.0f} | {large[row][0]:.0f} | {small[row][1]:.1f} | {large[row][1]:.1f} |")
