"""The installed `sagaflow-tui` command."""

import subprocess
import sys
import threading

import pytest

from sagaflow import Status
from sagaflow.testing import say
from tests.support import command, write_files
from tests.tui.terminal import Terminal

IMPORTS = """
import sys
from sagaflow_tui.app import Dashboard
from sagaflow_tui import main

def carry_on(app):
    app.exit()
    loaded = {"pydantic", "temporalio", "anthropic"} & sys.modules.keys()
    open(sys.argv[0], "w").write(f"{len(app.board.runs.listing.items)} rows, {sorted(loaded)}")

Dashboard._carry_on = carry_on
main()
"""


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--bogus"], "unrecognized arguments: --bogus"),
        (["--theme", "neon"], "There is no theme 'neon'. There are: dark, high-contrast, light."),
        (["nothing"], "There is no run 'nothing'"),
        ([], "It needs a terminal"),
    ],
)
def test_bad_usage_gets_one_line_and_exit_2(words, said):
    done = subprocess.run([command("sagaflow-tui"), *words], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr


def test_the_first_rows_show_before_the_heavy_libraries_load(stored, tmp_path):
    script = write_files(tmp_path, {"probe.py": IMPORTS}) / "probe.py"
    with Terminal([sys.executable, script], {"SAGAFLOW_ROOT": str(stored.paths.config)}) as terminal:
        terminal.expect("Shipping is charged")
        assert terminal.exit_code() == 0
    assert script.read_text() == "4 rows, []"


def test_quitting_leaves_the_run_going_and_it_opens_again_by_its_id(engine, tmp_path):
    go_on = threading.Event()
    engine.script(say("Hello there, dear Grace, and welcome").stalled(go_on))
    editor = write_files(tmp_path, {"editor": '#!/bin/sh\necho "editing: $(cat "$1")"\n'}) / "editor"
    editor.chmod(0o700)
    with Terminal([command("sagaflow-tui")], engine.environment, tmp_path) as terminal:
        terminal.expect("worker ok")
        terminal.send("nhello-world\r")
        terminal.expect("Launch hello-world")
        terminal.send("Grace\r")
        terminal.expect("Hello there")
        terminal.send("q")
        assert terminal.exit_code() == 0
        assert b"\x1b[?1049l" in terminal.output
    (run,) = engine.client.open_runs()
    go_on.set()
    assert engine.wait(run).status == Status.DONE
    environment = engine.environment | {"VISUAL": str(editor)}
    with Terminal([command("sagaflow-tui"), run.id[:-1], "--no-mouse"], environment, size=(80, 24)) as terminal:
        terminal.expect("Grace")
        assert b"\x1b[?1000h" not in terminal.output
        terminal.send("\r")
        terminal.expect("and welcome")
        terminal.send("e")
        terminal.expect("editing: Hello there")
        terminal.expect("Timeline")


def test_with_no_key_and_no_server_it_opens_and_says_what_to_do(stored):
    environment = {"SAGAFLOW_ROOT": str(stored.paths.config), "SAGAFLOW_TEMPORAL_BIN": "/no/temporal"}
    with Terminal([command("sagaflow-tui"), "review-1"], environment | {"PATH": "/no/bin"}, size=(160, 36)) as terminal:
        for text in ("Set ANTHROPIC_API_KEY", "The worker is down", "/no/temporal", "A coupon code is run as SQL"):
            terminal.expect(text)
