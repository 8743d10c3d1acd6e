"""The launch form."""

import shlex
from enum import Enum
from pathlib import Path

import pytest
from pydantic import BaseModel

from sagaflow import LongText, ProjectPath, Revision
from sagaflow.catalog.discovery import SkillInfo
from sagaflow_tui.views.launch import LaunchForm, command_line, complete_path, fields_of
from tests.tui.driving import press, see, type_in


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Arguments(BaseModel):
    task: LongText
    path: ProjectPath = ""
    ledger: Path | None = None
    since: Revision = ""
    size: Size = Size.SMALL
    tries: int | None = None
    strict: bool = True
    tags: list[str] = []
    model: str = ""


SKILL = SkillInfo("job", "", "bundled", "forward", Arguments.model_json_schema())


def filled(desk, arguments=(), options=()):
    form = LaunchForm(desk.board.session, SKILL)
    for field in form.fields:
        form.values[field] = dict(options if field.is_option else arguments).get(field.name, form.values[field])
    return form


def test_each_argument_gets_the_widget_that_fits():
    kinds = ["long text", "path", "path", "revision", "choice", "number", "switch", "JSON", "text"]
    assert [field.kind for field in fields_of(SKILL.schema)] == kinds


def test_only_what_was_changed_is_in_the_command_line(desk):
    arguments = {"task": "it's $HOME", "size": "small", "strict": "false", "model": "T", "tries": " -1 "}
    form = filled(desk, arguments, {"budget": "$2", "model": "opus", "apply": "true"})
    assert shlex.split(command_line(form.request())) == [
        *["sagaflow", "launch", "job", "--task", "it's $HOME", "--arg", "tries=-1", "--strict", "false"],
        *["--arg", "model=T", "--budget", "2", "--model", "opus", "--apply"],
    ]


@pytest.mark.parametrize(
    ("typed", "ending"),
    [("2h", "--every 2h"), ("Every 1h 30m", "--every '1h 30m'"), ("0 9 * * 1", "--cron '0 9 * * 1'")],
)
def test_repeat_makes_a_schedule(desk, typed, ending):
    assert command_line(filled(desk, options={"repeat": typed}).request()) == f"sagaflow schedule add job {ending}"


def test_launching_again_starts_from_the_same_inputs(desk):
    desk.press("j", "N")
    assert desk.dialog.request() == desk.client.request("review-2") | {
        "arguments": {"path": "shop/auth", "max_rounds": "2"}
    }


def test_paths_complete_from_the_launch_folder(tmp_path):
    (tmp_path / "my src").mkdir()
    for name in (".hidden", "cart.py", "a\x1b[2J"):
        (tmp_path / "my src" / name).touch()
    typed = ["m", "my src/", "my src/.", "x", "x/y", "\0/"]
    assert [complete_path(tmp_path, each) for each in typed] == [
        "my src/",
        "my src/cart.py",
        "my src/.hidden",
        None,
        None,
        None,
    ]


async def test_neither_a_paste_of_several_lines_nor_closing_the_form_loses_text(dashboard, stored):
    async with dashboard(stored).run_test(size=(120, 36)) as pilot:
        await press(pilot, "3", "enter")
        await type_in(pilot, "one\x1b[2J\r\nand another line")
        await pilot.pause()
        await pilot.click("Choices", offset=(19, 0))
        await press(pilot, "escape", "enter")
        await see(pilot.app, "--path 'one and another line' --type doc")


async def test_the_form_is_filled_from_the_keyboard_alone(dashboard, stored):
    async with dashboard(stored).run_test(size=(80, 24)) as pilot:
        await press(pilot, "n", "enter")
        await type_in(pilot, "src")
        await press(pilot, "down", "right", "down", "5", "tab", "a", "enter", "b", "tab", "x", "ctrl+s")
        await see(pilot.app, "✗ it must be a number of dollars")
        await press(pilot, "ctrl+o")
        assert (
            pilot.app.clipboard
            == "sagaflow launch review --path src --type code --max-rounds 5 --focus 'a\nb' --budget x"
        )
