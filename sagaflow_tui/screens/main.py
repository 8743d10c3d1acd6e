"""The board, and the line in which a filter is typed."""

import time

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static

from sagaflow_tui.screens.base import Surface
from sagaflow_tui.views.board import Board
from sagaflow_tui.widgets.canvas import Canvas
from sagaflow_tui.widgets.entries import Entry

_PATIENCE_SECONDS = 0.25


class MainScreen(Surface):
    def __init__(self, board: Board) -> None:
        super().__init__()
        self.board = board
        self.canvas = Canvas("board")
        self._filter = Entry()
        self._filter.select_on_focus, self._filter.disabled = False, True
        self._filter_bar = Horizontal(Static(" / "), self._filter, id="filter")
        self._patient_until = 0.0

    def compose(self) -> ComposeResult:
        yield self.canvas
        yield self._filter_bar

    def draw(self) -> None:
        board, now = self.board, time.monotonic()
        was_waiting = board.awaiting_detail
        lines = board.draw(*self.app.size, patient=not was_waiting or now < self._patient_until)
        self.canvas.show(lines, self.dashboard.painter)
        if board.awaiting_detail and not was_waiting:
            self._patient_until = now + _PATIENCE_SECONDS
            self.set_timer(_PATIENCE_SECONDS + 0.01, self.dashboard.redraw)

    def press(self, event: events.Key) -> bool:
        if not self._filter.disabled:
            if event.key == "escape":
                self.board.view.set_filter("")
                self._close_filter()
            elif event.key in ("up", "down"):
                self.board.do(event.key)
            return event.key in ("escape", "up", "down", "tab")
        if action := self.board.session.keys.action(event.key, event.character):
            self.board.do(action)
        return bool(action)

    def ask_filter(self, current: str, placeholder: str) -> None:
        self._filter.value, self._filter.placeholder, self._filter.disabled = current, placeholder, False
        self._filter.cursor_position = len(current)
        self._filter_bar.display = True
        self.set_focus(self._filter)

    def on_screen_suspend(self) -> None:
        self.add_class("covered")  # the window above shows the toasts

    def on_screen_resume(self) -> None:
        self.remove_class("covered")

    def on_input_changed(self, event: Input.Changed) -> None:
        if not self._filter.disabled:
            self.dashboard.attempt(lambda: self.board.view.set_filter(event.value))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dashboard.attempt(lambda: self.board.view.set_filter(event.value))
        self._close_filter()

    def on_canvas_clicked(self, event: Canvas.Clicked) -> None:
        self._close_filter()
        self.dashboard.attempt(lambda: self.board.click(event.x, event.y, double=event.double))

    def on_canvas_scrolled(self, event: Canvas.Scrolled) -> None:
        self.dashboard.attempt(lambda: self.board.scroll(event.x, event.y, event.direction))

    def _close_filter(self) -> None:
        self.set_focus(None)
        self._filter.disabled, self._filter_bar.display = True, False
