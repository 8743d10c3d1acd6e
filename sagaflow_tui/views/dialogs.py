"""What opens above the board. Each fixes its target when it is made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sagaflow_tui.text.lines import Line, wrap


class Choice(NamedTuple):
    key: str
    label: str
    act: Callable[[str], object]
    """Gets what was typed, where the dialog takes text."""


@dataclass(frozen=True)
class Dialog:
    title: str
    body: Callable[[int], Sequence[Line] | None]
    """The lines for a width, or None while they are being read. No choice is taken until they are in view."""
    choices: Sequence[Choice] = ()
    close: str = "Close"
    """The label of the choice that does nothing, which is the default."""
    entry: str | None = None
    """With a placeholder here, the dialog takes text, and Enter takes the first choice."""
    wide: bool = False


class Option(NamedTuple):
    name: str
    about: str
    act: Callable[[], object]
    key: str = ""


@dataclass(frozen=True)
class Picker:
    title: str
    options: Callable[[], Sequence[Option] | None]

    def matching(self, typed: str) -> list[Option] | None:
        """Those that hold every word; the ones whose name does come first."""
        if (options := self.options()) is None:
            return None
        words = typed.casefold().split()
        found = [each for each in options if fits(typed, each.name, each.about)]
        return sorted(
            found, key=lambda each: (each.name.casefold().split()[: len(words)] != words, not fits(typed, each.name))
        )


def fits(typed: str, *texts: str) -> bool:
    whole = " ".join(texts).casefold()
    return all(word in whole for word in typed.casefold().split())


def confirmation(title: str, text: str, act: Callable[[], object]) -> Dialog:
    return Dialog(title, lambda width: wrap(text, width), [Choice("y", "Yes", lambda _: act())], close="No")


def prompt(title: str, text: str, placeholder: str, label: str, act: Callable[[str], object]) -> Dialog:
    return Dialog(title, lambda width: wrap(text, width), [Choice("enter", label, act)], "Cancel", placeholder)
