"""A choice among a few values, all of them in view. The chosen one has a mark, not only a colour."""

from collections.abc import Mapping

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.style import Style
from textual.widget import Widget

from sagaflow.domain.text import one_line


class Choices(Widget, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS = [Binding("right,space", "step(1)"), Binding("left", "step(-1)"), Binding("enter", "screen.launch")]

    class Changed(Message):
        pass

    def __init__(self, labels: Mapping[str, str], value: str, hint: str = "") -> None:
        """`labels` has the words for each value."""
        super().__init__()
        self._labels = labels
        self._hint = hint
        self.value = value if value in labels else next(iter(labels))

    def render(self) -> Content:
        parts = []
        for value, label in self._labels.items():
            chosen = value == self.value
            part = Content(f"{'●' if chosen else '○'}\N{NO-BREAK SPACE}{one_line(label)}")
            parts.append(part.stylize("bold" if chosen else "$muted").stylize(Style.from_meta({"value": value})))
        return Content("  ").join([*parts, Content.styled(self._hint, "$muted")])

    def action_step(self, step: int) -> None:
        values = list(self._labels)
        self._choose(values[(values.index(self.value) + step) % len(values)])

    def on_click(self, event: events.Click) -> None:
        self._choose(event.style.meta.get("value", self.value))

    def _choose(self, value: str) -> None:
        self.value = value
        self.refresh()
        self.post_message(self.Changed())
