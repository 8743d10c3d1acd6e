"""A line is a tuple of spans. Every span is made by `span`, so no text can act as markup or as an escape."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from sagaflow.domain.text import plain


class Span(NamedTuple):
    text: str
    look: str
    """Words such as `bold`, a theme's colour such as `error`, and a background such as `on-selection`."""
    action: str
    """What a click on it does."""


Line = tuple[Span, ...]
BLANK: Line = ()


def span(text: str, look: str = "", action: str = "") -> Span:
    return Span(text if text.isprintable() else " ".join(plain(text).expandtabs(4).splitlines()), look, action)


def line(*parts: str | Span) -> Line:
    return tuple(span(part) if isinstance(part, str) else part for part in parts)


def length(spans: Iterable[Span]) -> int:
    return sum(cell_len(each.text) for each in spans)


def text_of(lines: Iterable[Line]) -> str:
    return "\n".join("".join(each.text for each in spans).rstrip() for spans in lines)


def cell(text: str, width: int, look: str = "") -> Line:
    return fit((span(text[: 4 * width + 40], look),), width)


def crop(spans: Line, width: int) -> Line:
    if length(spans) <= width:
        return spans
    kept = []
    for each in spans if width > 0 else ():
        if (size := cell_len(each.text)) >= width:
            kept.append(each._replace(text=set_cell_size(each.text, width - 1) + "…"))
            break
        kept.append(each)
        width -= size
    return tuple(kept)


def fit(spans: Line, width: int, look: str = "") -> Line:
    """Exactly this wide: cropped, or padded in the given look."""
    missing = width - length(spans)
    return (*spans, span(" " * missing, look)) if missing > 0 else crop(spans, width) if missing else spans


def spread(left: Line, right: Line, width: int) -> Line:
    """One part at each edge. The left one gives way."""
    return (*fit(left, width - length(right)), *right)


def restyled(spans: Line, look: str) -> Line:
    return tuple(Span(each.text, f"{look} {each.look}", each.action) for each in spans)


def action_at(spans: Line, x: int) -> str:
    for each in spans:
        if (x := x - cell_len(each.text)) < 0:
            return each.action
    return ""


def wrap(text: str, width: int, look: str = "", lead: Line = BLANK) -> list[Line]:
    """`lead` goes before the first line, and the others are indented as far."""
    indent = line(" " * length(lead)) if lead else BLANK
    room = max(width - length(lead), 8)
    pieces = [piece for each in text.splitlines() or [""] for piece in _pieces(span(each).text, room)]
    return [(*(indent if number else lead), span(piece, look)) for number, piece in enumerate(pieces)]


def facts(pairs: Iterable[tuple[str, str]], width: int) -> list[Line]:
    """Names and values in two columns. A pair with no value is left out."""
    shown = [(name, value) for name, value in pairs if value]
    column = min(max((cell_len(name) for name, _ in shown), default=0) + 2, width // 2)
    return [each for name, value in shown for each in wrap(value, width, lead=cell(name, column, "muted"))]


def section(title: str) -> list[Line]:
    return [BLANK, line(span(title, "bold primary"))]


def _pieces(text: str, width: int) -> Iterator[str]:
    start = 0
    while True:
        piece = text[start : start + width]
        while (excess := cell_len(piece) - width) > 0:
            piece = piece[: -((excess + 1) // 2)]
        end = start + len(piece)
        if end >= len(text):
            yield piece
            return
        if text[end] == " ":
            start = end + 1
        else:
            piece = piece[: piece.rfind(" ", width // 3) + 1] or piece
            start += len(piece)
        yield piece
