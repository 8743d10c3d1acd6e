"""Each kind of load at its usual size and at ten times that: python -m tests.bench.scale"""

import os
import subprocess
import sys
import threading
import time
from statistics import median

from sagaflow.store import Store
from sagaflow.testing import Harness, call, say
from tests.engine.support import AGENTS, kill
from tests.store.support import add_run
from tests.support import command, scratch_home, until, write_files


def three_turns(request):
    return call("Nothing", turn=request.turn) if request.turn < 2 else say("Done.")


def concurrent_runs(engine, count):
    """All are open at once: none gets its last reply until all have asked for it."""
    engine.configure(f"max_model_calls = {count}")
    model = engine.script(lambda request: three_turns(request) if request.turn < 2 else say("Done.").stalled(release))
    release = threading.Event()
    runs = [engine.launch(AGENTS) for _ in range(count)]
    until(lambda: len(model.requests) == 3 * count, 600)
    release.set()
    return runs


def agents_in_a_run(engine, count):
    engine.script(three_turns)
    return [engine.launch(AGENTS, str(count))]


def turns_in_an_agent(engine, count):
    engine.configure("[agents]\ncompact_at_tokens = 20000")
    turns = iter(range(1, count + 1))

    def script(request):
        if "hand-over notes" in request.system:
            return "The notes."
        return "Done." if (turn := next(turns)) == count else call("Bash", command=f"seq {turn} {turn + 200}")

    engine.script(script, record=False)
    return [engine.launch(write_files(engine.root.with_name("skill"), {"SKILL.md": "Count."}))]


def restart_under_open_runs(engine, count):
    """Timed from the kill. Each agent has 40 turns to replay."""
    engine.configure(f"max_model_calls = {count}")
    model = engine.script(
        lambda request: call("Nothing", turn=request.turn) if request.turn < 40 else say("Hm").stalled()
    )
    runs = [engine.launch(AGENTS) for _ in range(count)]
    until(lambda: len(model.requests) == 41 * count, 900)
    model.script = "Done."
    engine.began = time.perf_counter()
    kill(engine, "worker")
    return runs


def load(folder, work, count):
    with Harness(folder / f"{work.__name__}-{count}") as engine:
        engine.script("Hello.")
        engine.run("hello-world")
        engine.began = time.perf_counter()
        assert {engine.wait(run, 900).status for run in work(engine, count)} == {"DONE"}
        seconds = time.perf_counter() - engine.began
        with open(f"/proc/{engine.client.daemon.status().worker_pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert "deadlock" not in engine.client.daemon.log("worker")
        return seconds, peak / 1000


def stored_runs(folder, count):
    with Harness(folder / f"stored-{count}") as engine:
        store = Store(engine.client.paths)
        with store.database.transaction():
            for number in range(count):
                add_run(
                    store, f"deep-qa-{number:06}", f"/projects/{number % 20}", f"Finding {number}", f"word{number} text"
                )
        store.inbox.deliver()
        store.database.close()
        environment = os.environ | {"SAGAFLOW_ROOT": str(engine.root)}

        def timed(words):
            began = time.perf_counter()
            subprocess.run([command(), *words.split()], env=environment, capture_output=True, check=True)
            return time.perf_counter() - began

        wanted = ("list", "inbox", "hook session-start", "show deep-qa-000777", "list word777", "cost")
        return {words: median(timed(words) for _ in range(7)) for words in wanted}


if __name__ == "__main__":
    loads = ((concurrent_runs, 20), (agents_in_a_run, 20), (turns_in_an_agent, 100), (restart_under_open_runs, 5))
    with scratch_home() as scratch:
        print("| Load | Usual | Ten times | Time grows by | Worker's peak memory |\n|---|---|---|---|---|")
        for kind, usual in loads:
            if kind.__name__ in sys.argv or len(sys.argv) == 1:
                (small, low), (large, high) = load(scratch, kind, usual), load(scratch, kind, usual * 10)
                name = f"{kind.__name__.replace('_', ' ')}, {usual} and {usual * 10}"
                print(
                    f"| {name} | {small:.1f} s | {large:.1f} s | {large / small:.1f} | {low:.0f} and {high:.0f} MB |",
                    flush=True,
                )
        if "stored_runs" in sys.argv or len(sys.argv) == 1:
            few, many = stored_runs(scratch, 10_000), stored_runs(scratch, 100_000)
            for words in few:
                times = f"{few[words] * 1000:.0f} ms | {many[words] * 1000:.0f} ms | {many[words] / few[words]:.1f}"
                print(f"| `{words}`, 10,000 and 100,000 stored runs | {times} | |")
