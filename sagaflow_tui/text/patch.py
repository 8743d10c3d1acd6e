"""A patch as lines. People approve what they see here, so long lines wrap and hidden characters are spelled out."""

import re

from sagaflow.domain.text import plain
from sagaflow_tui.text.lines import BLANK, Line, fit, line, restyled, span, wrap

_MOST_BYTES = 2_000_000
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)(?:,\d+)? @@(.*)")
_LOOKS = {"+": ("success", "on-added"), "-": ("error", "on-removed")}


def patch(content: bytes, width: int) -> list[Line]:
    files = _FILE.split(content[:_MOST_BYTES].decode(errors="replace"))[1:]
    lines = [each for file in files for each in (BLANK, *_file(file.rstrip("\n").split("\n"), width))][1:]
    if len(content) > _MOST_BYTES:
        cut = f"This is only the first 2 MB of {len(content) / 1e6:.1f} MB. `sagaflow diff` prints all of it."
        return [*wrap(cut, width, "bold warning"), BLANK, *lines]
    return lines


def _file(rows: list[str], width: int) -> list[Line]:
    ends = (number for number, row in enumerate(rows) if row.startswith(("@@ ", "GIT binary patch")))
    body_at = next(ends, len(rows))
    notes = [row for row in rows[1:body_at] if not row.startswith(("index ", "--- ", "+++ "))]
    body = rows[body_at:]
    if body and not body[0].startswith("@@"):
        notes, body = [*notes, "a binary file"], []
    added, removed = (sum(row.startswith(sign) for row in body) for sign in "+-")
    counts = line(span(f"+{added} ", "success"), span(f"-{removed} ", "error"))
    before, _, after = rows[0].removeprefix("a/").partition(" b/")
    lines = wrap(_visible(after if before == after else rows[0]), width, "bold", counts)
    lines += [each for note in notes for each in wrap(_visible(note), width, "muted")]
    number = 0
    for row in body:
        if hunk := _HUNK.match(row):
            number = int(hunk[1])
            lines.append(line(span(f"   ⋯  {hunk[2]}", "muted")))
            continue
        sign = row[:1]
        color, ground = _LOOKS.get(sign, ("", ""))
        counted = sign not in ("-", "\\")
        lead = line(span(f"{number if counted else '':>4} ", "muted"), span(f"{sign:1} ", color))
        lines += [restyled(fit(each, width), ground) for each in wrap(_visible(row[1:]), width, color, lead)]
        number += counted
    return lines


def _visible(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if plain(each) else ascii(each)[1:-1] for each in text.removesuffix("\r"))
