"""Splits a git diff by file, and finds quotes of the lines that it removes."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from ..patterns.quotes import Passage, Text

_NAME = re.compile(r'^(?:\+\+\+ |--- |rename to )("?)(.+?)\1\t?$', re.MULTILINE)
_HUNK = re.compile(r"@@ -\S+ \+(\d+)")


@dataclass(frozen=True)
class Patch:
    path: str
    text: str

    @property
    def has_lines(self) -> bool:
        """False for a binary file, an empty one, and a change of name or mode alone."""
        return "\n@@ " in self.text

    def verify(self, passage: Passage) -> Passage | None:
        """A quote of the patch, placed where its lines are, or were, in the file as it is now."""
        for text, places in self._sides:
            if found := text.find(passage.quote):
                return Passage(file=self.path, line=places[found.line - 1], quote=found.text)
        return None

    @cached_property
    def _sides(self) -> list[tuple[Text, list[int]]]:
        """The hunks as they were, and with both the old lines and the new."""
        rows: list[tuple[str, int]] = []
        place = 0
        for line in self.text[self.text.find("\n@@ ") + 1 :].split("\n"):
            if hunk := _HUNK.match(line):
                place = int(hunk[1])
            elif line.startswith((" ", "+", "-")):
                rows.append((line, place))
                place += line[0] != "-"
        sides = [[row for row in rows if row[0][0] != "+"], rows]
        return [(Text("\n".join(line[1:] for line, _ in side)), [place for _, place in side]) for side in sides]


def split(diff: str) -> list[Patch]:
    return [Patch(_path(text), text) for text in re.split(r"\n(?=diff --git )", diff) if text.strip()]


def _path(patch: str) -> str:
    header = patch.partition("\n@@ ")[0]
    if named := [match for match in _NAME.finditer(header) if match[2] != "/dev/null"]:
        name = _unquoted(named[-1][1] + named[-1][2] + named[-1][1])
        return name if named[-1][0].startswith("rename") else name[2:]
    both = header.partition("\n")[0].removeprefix("diff --git ")
    return _unquoted(both[len(both) // 2 + 1 :])[2:]


def _unquoted(name: str) -> str:
    """Git quotes an unusual name as C would, in ASCII."""
    return bytes(ast.literal_eval(f"b{name}")).decode(errors="replace") if name.startswith('"') else name
