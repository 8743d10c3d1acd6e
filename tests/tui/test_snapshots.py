"""After a deliberate change, run `pytest tests/tui/test_snapshots.py --snapshot-update`, and look at the pictures."""

import pytest
from pytest_textual_snapshot import SVGImageExtension

from sagaflow.domain.health import DaemonStatus
from sagaflow_tui.theming import Themes
from tests.tui.driving import press, see

SVGImageExtension.file_extension = "svg"

SIZES = pytest.mark.parametrize("size", [(120, 36), (80, 24)], ids=["120x36", "80x24"])
VIEWS = {
    "runs": "j",
    "agents": "j enter",
    "timeline": "j enter ] k k",
    "report": "j j enter",
    "findings": "j j enter ]",
    "saga": "G enter ] ]",
    "diff": "enter",
    "input": "j enter [",
    "inspector": "j i",
    "gate": "a",
    "inbox": "2",
    "skills": "3",
    "form": "3 enter",
    "schedules": "4",
    "health": "5",
    "spend": "5 enter",
}


def after(keys):
    async def steps(pilot):
        await press(pilot, *keys.split())
        await pilot.pause()

    return steps


@SIZES
@pytest.mark.parametrize("view", VIEWS)
def test_view(snap_compare, dashboard, stored, view, size):
    assert snap_compare(dashboard(stored), terminal_size=size, run_before=after(VIEWS[view]))


@SIZES
def test_first_use_with_no_key_and_no_worker(snap_compare, dashboard, empty, size):
    empty.status, empty.missing = DaemonStatus(), "No model can be reached. Set ANTHROPIC_API_KEY."

    async def steps(pilot):
        await see(pilot.app, "The worker is down", "Set ANTHROPIC_API_KEY")
        await press(pilot)

    assert snap_compare(dashboard(empty), terminal_size=size, run_before=steps)


@pytest.mark.parametrize("theme", ["light", "high-contrast"])
def test_theme(snap_compare, dashboard, stored, theme):
    app = dashboard(stored, themes=Themes(stored.paths.config, theme))
    assert snap_compare(app, terminal_size=(120, 36), run_before=after("j enter"))
