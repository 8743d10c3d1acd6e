"""Draws a panel in its border."""

from sagaflow_tui.text.lines import BLANK, Line, crop, fit, length, line, span
from sagaflow_tui.views.panels import Panel

BORDER_AND_MARGINS = 4


def box(panel: Panel, width: int, height: int, focused: bool) -> list[Line]:
    look, inner = "primary" if focused else "border", height - 2
    content = panel.lines(width - 2, inner, focused)[:inner]
    edge, thumb, lit = span("│", look), span("┃", "bold primary" if focused else "muted"), thumb_rows(panel, inner)
    rows = [
        (edge, *fit(each, width - 2), thumb if y in lit else edge)
        for y, each in enumerate(content + [BLANK] * (inner - len(content)))
    ]
    return [_rule("╭╮", panel.title, panel.corner, width, look), *rows, _rule("╰╯", BLANK, panel.note, width, look)]


def thumb_rows(panel: Panel, height: int) -> range:
    """Where the scroll bar's thumb is."""
    if panel.count <= panel.room:
        return range(0)
    size = max(height * panel.room // panel.count, 1)
    top = round((height - size) * panel.offset / (panel.count - panel.room))
    return range(top, top + size)


def _rule(corners: str, left: Line, right: Line, width: int, look: str) -> Line:
    right = line(" ", *crop(right, width - 8), " ") if right else BLANK
    room = width - 4 - length(right)
    left = line(" ", *crop(left, room - 2), " ") if left and room > 3 else BLANK
    middle = span("─" * (room - length(left)), look)
    return (span(f"{corners[0]}─", look), *left, middle, *right, span(f"─{corners[1]}", look))
