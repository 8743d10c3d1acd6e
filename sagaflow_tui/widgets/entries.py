"""The places to type in. What is pasted into them is cleaned, and never cut off at its first line."""

from textual import events
from textual.content import Content
from textual.suggester import Suggester
from textual.widgets import Input, TextArea

from sagaflow.domain.text import plain


class Entry(Input):
    def __init__(self, value: str = "", placeholder: str = "", suggester: Suggester | None = None) -> None:
        super().__init__(value, placeholder, suggester=suggester, compact=True)
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        event.text = plain(" ".join(event.text.splitlines()))


class LongEntry(TextArea):
    def __init__(self, value: str, placeholder: str) -> None:
        super().__init__(value, compact=True, highlight_cursor_line=False, placeholder=Content(placeholder) or "")
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        event.text = plain("\n".join(event.text.splitlines()))
