"""One field of the launch form, with the widget that fits its kind."""

import asyncio
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.suggester import Suggester, SuggestFromList
from textual.widgets import Input, Static, TextArea

from sagaflow.domain.text import one_line
from sagaflow_tui.views.launch import Field, complete_path
from sagaflow_tui.widgets.choices import Choices

_HINTS = {"path": "→ completes", "JSON": "JSON, or one item"}


class PathSuggester(Suggester):
    def __init__(self, directory: Path) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._directory = directory

    async def get_suggestion(self, value: str) -> str | None:
        return await asyncio.to_thread(complete_path, self._directory, value)


class FieldRow(Horizontal):
    def __init__(self, field: Field, value: str, directory: Path) -> None:
        super().__init__()
        self.field = field
        self.control = _control(field, value, directory)
        if isinstance(self.control, Input | TextArea):
            self.control.cursor_blink = False
        hint = "" if field.is_option else " · ".join(filter(None, [field.help, _HINTS.get(field.kind)]))
        self._help = Static(Content(one_line(hint)), classes="help")
        self._help.display = bool(hint)
        self._problem = Static(classes="problem")
        self._problem.display = False

    def compose(self) -> ComposeResult:
        yield Static(Content(one_line(self.field.name) + " *" * self.field.required), classes="name")
        yield Vertical(self.control, self._problem, self._help)

    @property
    def value(self) -> str:
        return self.control.text if isinstance(self.control, TextArea) else self.control.value

    def show_problem(self, problem: str) -> None:
        self._problem.update(Content(f"✗ {one_line(problem)}"))
        self._problem.display = bool(problem)


def _control(field: Field, value: str, directory: Path) -> Input | TextArea | Choices:
    placeholder = one_line(field.help if field.is_option else field.default)
    if field.kind in ("switch", "choice"):
        labels = {each: each for each in field.choices} or {"false": "no", "true": "yes"}
        unset = {} if field.default in labels else {"": "unset" if field.required else "auto"}
        return Choices(unset | labels, value or field.default, placeholder * field.is_option)
    if field.kind == "long text" or "\n" in value:
        return TextArea(value, compact=True, highlight_cursor_line=False, placeholder=Content(placeholder))
    suggesters = {
        "path": PathSuggester(directory),
        "revision": SuggestFromList(["HEAD", "HEAD~1", "main", "origin/main"]),
    }
    return Input(value, placeholder, suggester=suggesters.get(field.kind), compact=True)
