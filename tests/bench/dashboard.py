"""The dashboard in a real pseudo-terminal, on the real engine, with 10,000 past runs and 50 live agents.

Run it as `python -m tests.bench.dashboard`. It takes about three minutes. The model is the scripted one.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from sagaflow import programs
from sagaflow.domain.records import Event
from sagaflow.testing import Harness, say
from tests.support import PROGRAM_CACHE, command, isolate, until, write_files
from tests.tui.stored import REPORT, StoredClient
from tests.tui.terminal import Terminal

AGENTS = 50
FILES = {
    "crowd/skill.py": """
        from sagaflow import Run, skill

        @skill("crowd", recovery="forward")
        async def crowd(run: Run, task: str, agents: int = 1) -> str:
            await run.parallel(*(run.agent(f"agent {number}", task) for number in range(agents)))
            return "Done."
    """,
    "stock.py": """
        import sys
        from textual.app import App
        from textual.widgets import Label

        class Stock(App):
            def compose(self):
                yield Label("ready")

            async def key_m(self):
                from textual.widgets import Markdown

                await self.mount(report := Markdown())
                await report.update(open(sys.argv[1]).read())
                self.call_after_refresh(self.query_one(Label).update, "opened")

        Stock().run()
    """,
}
LONG_REPORT = (
    "# The long report\n\n" + (REPORT + "Prose about the finding, with `code` and **emphasis**. " * 8 + "\n\n") * 135
)


def add_history(root, runs):
    client, chance = StoredClient(root), random.Random(1)
    with client.store.database.transaction():
        for number in range(runs):
            run = f"review-{number:05}"
            client.add(run, f"job {number:05}")
            client.store.database.rows(
                "UPDATE runs SET created_at = ? WHERE id = ?", time.time() - 600 * (number + 1), run
            )
            client.add_agent(run, "a1", "critic", cost=chance.random(), status="done")
            if number < 60:
                client.end(run, "Two defects.", report=LONG_REPORT if number == 59 else REPORT + run)
            else:
                client.store.runs.set_result(run, "", "Two defects.", REPORT)
                client.store.close_run(run, "DONE", "")
        client.store.database.rows("UPDATE inbox SET delivered = 1, read = number > 20")
    return client


def script(request):
    if request.prompt.startswith("pace"):
        return say(" ".join(f"w{number:03}" for number in range(200))).paced(float(request.prompt.split()[1]))
    return say("Thinking about it, at some length").stalled()


@contextmanager
def engine(folder, runs):
    settings = "max_model_calls = 64\n[agents]\nstuck_after_seconds = 9999\nretry_silence_seconds = 9999\n"
    with Harness(folder / f"root-{runs}", settings) as harness:
        harness.history = add_history(harness.root, runs)
        harness.model = harness.script(script)
        harness.launch(folder / "crowd", "stall", {"agents": AGENTS})
        until(lambda: len(harness.model.requests) == AGENTS)
        yield harness


def dashboard(harness, *words):
    return Terminal([command("sagaflow-tui"), *words], harness.environment)


def drain(terminal, seconds):
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        terminal.read(left)
    terminal.output = b""


def timed(terminal, keys, text):
    began = time.perf_counter()
    terminal.send(keys)
    terminal.expect(text)
    return time.perf_counter() - began


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def cpu_seconds(terminal):
    return sum(psutil.Process(terminal.process.pid).cpu_times()[:2])


def megabytes(terminal):
    return psutil.Process(terminal.process.pid).memory_info().rss / 1e6


def first_rows(harness, folder):
    ours, stock = [], []
    for _ in range(9):
        with Terminal([sys.executable, folder / "stock.py"]) as terminal:
            stock.append(timed(terminal, "", "ready"))
        with dashboard(harness) as terminal:
            ours.append(timed(terminal, "", "job 00003"))
    ours, stock = statistics.median(ours), statistics.median(stock)
    print(f"first rows: {ours:.2f} s; an empty Textual app: {stock:.2f} s; ratio {ours / stock:.2f}")


def key_to_repaint(harness):
    with dashboard(harness) as terminal:
        terminal.expect("Thinking about")
        timed(terminal, "j", "Review of shop")
        times = []
        for row in [*range(1, 9), *range(7, -1, -1)] * 10:
            drain(terminal, 0.08)
            times.append(timed(terminal, "j" if len(times) % 16 < 8 else "k", f"▌  job {row:05}"))
    return p95(times)


def text_delay(harness, folder, pace, words):
    """From when the model is due to send a word, so the server's own drift counts against us."""
    run = harness.launch(folder / "crowd", f"pace {pace}")
    with dashboard(harness, run.id) as terminal:
        terminal.expect("w001")
        drain(terminal, 2)
        began, delays = max(each.at for each in harness.model.requests if each.prompt == f"pace {pace}"), []
        first = int((time.time() - began) / pace) + 1
        for number in range(first, first + words):
            terminal.expect(f"w{number:03}")
            delays.append(time.time() - began - (number + 1) * pace)
            terminal.output = terminal.output[-4000:]
    harness.client.terminate(run.id)
    print(
        f"a word every {pace} s is on screen after: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s"
    )


def long_report(harness, folder):
    with dashboard(harness, "review-00058") as terminal:
        terminal.expect("Review of shop")
        drain(terminal, 2)
        ours = timed(terminal, "j", "The long report")
    (folder / "report.md").write_text(LONG_REPORT)
    with Terminal([sys.executable, folder / "stock.py", folder / "report.md"]) as terminal:
        terminal.expect("ready")
        stock = timed(terminal, "m", "opened")
    size = len(LONG_REPORT) // 1000
    print(f"a {size} KB report opens in {ours:.2f} s; the stock widget: {stock:.1f} s; {stock / ours:.0f} times faster")


def idle(harness):
    with dashboard(harness) as terminal:
        for keys, text, what in (("", "Thinking about", "a silent live agent"), ("j", "Review of shop", "a report")):
            timed(terminal, keys, text)
            drain(terminal, 4)
            before = cpu_seconds(terminal)
            drain(terminal, 15)
            print(
                f"idle on {what}: {(cpu_seconds(terminal) - before) / 15:.1%} of a core, {megabytes(terminal):.0f} MB"
            )
        took = timed(terminal, "G", "▌  job 09999")
        timed(terminal, "3", "hello-world")
        print(
            f"G reaches the 10,000th run in {took:.2f} s; with all runs and skills read: {megabytes(terminal):.0f} MB"
        )


def long_stream(harness):
    """The events are written straight to the store, far faster than a model would give them."""
    history, sizes = harness.history, []
    history.add("talk-1")
    history.add_agent("talk-1", "a1", "talker", doing="model", since=time.time() + 999)
    with dashboard(harness, "talk-1") as terminal:
        for batch in range(100):
            with history.store.database.transaction():
                events = [
                    Event("a1", batch * 200 + n + 1, 0, "text", f"{n} word " * 40 + f"<{batch}>") for n in range(200)
                ]
                history.store.activity.add_events("talk-1", events)
            timed(terminal, "", f"<{batch}>")
            sizes.append(megabytes(terminal))
    print(f"memory after 5,000, 10,000 and 20,000 events: {sizes[24]:.0f}, {sizes[49]:.0f} and {sizes[99]:.0f} MB")


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = write_files(Path(temporary), FILES)
        isolate(folder)
        os.environ["SAGAFLOW_TEMPORAL_BIN"] = str(programs.temporal(PROGRAM_CACHE))
        with engine(folder, 10) as harness:
            few = key_to_repaint(harness)
        with engine(folder, 10_000) as harness:
            many = key_to_repaint(harness)
            print(
                f"key to repaint, p95: {many * 1000:.0f} ms; with 10 runs: {few * 1000:.0f} ms; ratio {many / few:.2f}"
            )
            first_rows(harness, folder)
            idle(harness)
            text_delay(harness, folder, 0.23, 40)
            text_delay(harness, folder, 2.53, 8)
            long_report(harness, folder)
            long_stream(harness)


if __name__ == "__main__":
    main()
