"""The two kinds of pane: a list with a cursor, and a page of text. Only the rows in view are ever drawn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from sagaflow_tui.text.lines import BLANK, Line, fit, line, restyled, span, text_of, wrap

T = TypeVar("T")

FAR = 10**9


class Panel(ABC):
    def __init__(self) -> None:
        self.title = BLANK
        self.corner = BLANK
        """Shown at the right end of the top border."""
        self.note = BLANK
        """Shown in the bottom border."""
        self.heading: list[Line] = []
        """Stays in place above what scrolls."""
        self.empty = ""
        self.loading = False
        self.offset = 0
        self.room = 1

    @property
    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def move(self, steps: int) -> None: ...

    @abstractmethod
    def _rows(self, width: int, height: int, focused: bool) -> list[Line]: ...

    def lines(self, width: int, height: int, focused: bool) -> list[Line]:
        """Each begins with a margin of one cell, where a list has its cursor."""
        heading = [line(" ", *each) for each in self.heading[: max(height - 1, 0)]]
        if self.count:
            return heading + self._rows(width, max(height - len(heading), 1), focused)
        return [*heading, BLANK, *wrap("Loading…" if self.loading else self.empty, width, "muted", line("  "))]


class Listing(Panel, Generic[T]):
    def __init__(self, key: Callable[[T], object]) -> None:
        super().__init__()
        self._key = key
        self.items: Sequence[T] = ()
        self.index = 0
        self.row_height = 1
        self.moved = False
        """Whether the person has chosen a row."""
        self._draw: Callable[[T], list[Line]] = lambda _: []

    @property
    def count(self) -> int:
        return len(self.items)

    @property
    def selected(self) -> T | None:
        return self.items[self.index] if self.items else None

    def show(self, items: Sequence[T] | None, draw: Callable[[T], list[Line]], row_height: int = 1) -> None:
        """The cursor stays with its item. With None, the items are still being read, and the old ones stay."""
        self._draw, self.row_height, self.loading = draw, row_height, items is None
        if items is None or items is self.items:
            return
        before, self.items = self.selected, items
        self.index = max(min(self.index, len(items) - 1), 0)
        if before is not None:
            self.select(self._key(before))

    def clear(self) -> None:
        self.items, self.index, self.offset, self.moved = (), 0, 0, False

    def select(self, key: object) -> bool:
        if self.items and self._key(self.items[self.index]) == key:
            return True
        found = next((index for index, item in enumerate(self.items) if self._key(item) == key), None)
        self.index = self.index if found is None else found
        return found is not None

    def move(self, steps: int) -> None:
        self.index, self.moved = max(min(self.index + steps, self.count - 1), 0), True

    def click(self, y: int) -> bool:
        index = self.offset + (y - len(self.heading)) // self.row_height
        if hit := self.offset <= index < min(self.count, self.offset + self.room):
            self.move(index - self.index)
        return hit

    def _rows(self, width: int, height: int, focused: bool) -> list[Line]:
        self.room = max(height // self.row_height, 1)
        self.offset = max(min(self.offset, self.index, self.count - self.room), self.index - self.room + 1, 0)
        rows = []
        for index in range(self.offset, min(self.offset + self.room, self.count)):
            for each in self._draw(self.items[index]):
                if index == self.index:
                    marked = fit((span("▌", "primary" if focused else "muted"), *each), width)
                    rows.append(restyled(marked, "on-selection" if focused else "on-surface"))
                else:
                    rows.append(line(" ", *each))
        return rows


class Page(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.content: Sequence[Line] = ()
        self.following = False
        self._follows = False
        self._subject: object = None
        self._dropped = 0

    @property
    def count(self) -> int:
        return len(self.content)

    @property
    def text(self) -> str:
        return text_of(self.content)

    def show(self, subject: object, content: Sequence[Line] | None, *, follows: bool = False, dropped: int = 0) -> None:
        """A new subject starts at the top or, if it `follows`, at the end. A stream has `dropped` its first lines."""
        if subject != self._subject:
            self._subject, self.content, self.offset, self._dropped = subject, (), 0, dropped
            self.following = self._follows = follows
        if content is not None:
            self.content, self.offset, self._dropped = content, self.offset - dropped + self._dropped, dropped
        self.loading = content is None and not self.content

    def move(self, steps: int) -> None:
        last = max(self.count - self.room, 0)
        self.offset = max(min(self.offset + steps, last), 0)
        self.following = self._follows and self.offset == last

    def _rows(self, width: int, height: int, focused: bool) -> list[Line]:
        self.room = height
        self.offset = max(min(FAR if self.following else self.offset, self.count - height), 0)
        return [line(" ", *each) for each in self.content[self.offset : self.offset + height]]
