"""One field of the launch form, with the widget that fits its kind."""

import asyncio
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.suggester import Suggester, SuggestFromList
from textual.widgets import Checkbox, Input, Select, Static, TextArea

from sagaflow.domain.text import one_line
from sagaflow_tui.views.launch import Field, complete_path

_HINTS = {"path": "→ completes", "revision": "a git revision", "JSON": "JSON, or one item"}


class PathSuggester(Suggester):
    def __init__(self, directory: Path) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._directory = directory

    async def get_suggestion(self, value: str) -> str | None:
        return await asyncio.to_thread(complete_path, self._directory, value)


class Switch(Checkbox):
    """It says yes or no, where Textual's own tells them apart by colour."""

    def render(self) -> Content:
        return Content("[x] yes  " if self.value else "[ ] no   ") + self.label.stylize("$muted")


class FieldRow(Horizontal):
    def __init__(self, field: Field, value: str, directory: Path) -> None:
        super().__init__()
        self.field = field
        self.control = _control(field, value, directory)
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
        control = self.control
        if isinstance(control, TextArea):
            return control.text
        if isinstance(control, Switch):
            return str(control.value).lower()
        return control.value if isinstance(control.value, str) else ""

    def show_problem(self, problem: str) -> None:
        self._problem.update(Content(f"✗ {one_line(problem)}"))
        self._problem.display = bool(problem)


def _control(field: Field, value: str, directory: Path) -> Input | TextArea | Switch | Select[str]:
    placeholder = one_line(field.help if field.is_option else field.default)
    if field.kind == "switch":
        return Switch(Content(placeholder * field.is_option), (value or field.default) == "true", compact=True)
    if field.kind == "choice":
        options = [(Content(one_line(choice)), choice) for choice in field.choices]
        chosen = next((each for each in (value, field.default) if each in field.choices), Select.NULL)
        optional = field.default not in field.choices
        return Select(
            options,
            prompt="choose" if field.required else "automatic",
            value=chosen,
            allow_blank=optional,
            compact=True,
        )
    if field.kind == "long text" or "\n" in value:
        return TextArea(value, compact=True, highlight_cursor_line=False, placeholder=Content(placeholder))
    suggesters = {
        "path": PathSuggester(directory),
        "revision": SuggestFromList(["HEAD", "HEAD~1", "main", "origin/main"]),
    }
    return Input(value, placeholder, suggester=suggesters.get(field.kind), compact=True)
