"""What the application asks of each of its screens."""

from typing import TYPE_CHECKING, cast

from textual import events
from textual.screen import Screen

if TYPE_CHECKING:
    from sagaflow_tui.app import Dashboard


class Surface(Screen[None]):
    AUTO_FOCUS = ""

    @property
    def dashboard(self) -> "Dashboard":
        return cast("Dashboard", self.app)

    def draw(self) -> None:
        """Bring the picture up to date."""

    def press(self, event: events.Key) -> bool:
        """Returns whether the key was taken. One that was not goes to the focused widget."""
        return False

    def on_resize(self) -> None:
        self.dashboard.redraw()


class Overlay(Surface):
    def __init__(self) -> None:
        super().__init__()
        self._modal = True

    def close(self) -> None:
        if self.app.screen is self:
            self.app.pop_screen()
