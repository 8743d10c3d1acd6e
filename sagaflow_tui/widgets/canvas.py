"""Shows lines, and repaints only those that have changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from sagaflow_tui.text.lines import BLANK, Line, action_at, fit
from sagaflow_tui.theming import Painter


class Canvas(Widget):
    ALLOW_SELECT = False

    @dataclass
    class Clicked(Message):
        canvas: "Canvas"
        x: int
        y: int
        action: str
        double: bool

    @dataclass
    class Scrolled(Message):
        x: int
        y: int
        direction: int

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.lines: Sequence[Line] = ()
        self._painter: Painter | None = None

    def show(self, lines: Sequence[Line], painter: Painter) -> None:
        before, self.lines = self.lines, lines
        if painter is not self._painter or len(lines) != len(before):
            self._painter = painter
            self.refresh()
        elif changed := [y for y, each in enumerate(lines) if each != before[y]]:
            width = self.size.width
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        if not self._painter:
            return Strip.blank(width, self.rich_style)
        style = self._painter.style
        return Strip([Segment(each.text, style(each.look)) for each in fit(self._line(y), width) if each.text], width)

    def on_click(self, event: events.Click) -> None:
        action = action_at(self._line(event.y), event.x)
        self.post_message(self.Clicked(self, event.x, event.y, action, event.chain > 1))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.post_message(self.Scrolled(event.x, event.y, 1))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.post_message(self.Scrolled(event.x, event.y, -1))

    def _line(self, y: int) -> Line:
        return self.lines[y] if y < len(self.lines) else BLANK
