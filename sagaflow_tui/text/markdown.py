"""Markdown as lines. Rich lays it out in the eight ANSI colours, which then become the theme's."""

from collections.abc import Iterator
from functools import lru_cache

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions
from rich.markdown import CodeBlock, Heading, Markdown
from rich.padding import Padding
from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from sagaflow.domain.text import plain
from sagaflow_tui.text.lines import BLANK, Line, span

_ROLES = ("muted", "error", "success", "warning", "primary", "accent", "primary", "muted")
_STYLES = {
    "h1": "bold magenta",
    "h2": "bold blue",
    "h3": "bold",
    "h4": "bold",
    "h5": "italic",
    "h6": "italic",
    "code": "yellow",
    "block_quote": "italic white",
    "list": "none",
    "item.bullet": "blue",
    "item.number": "blue",
    "hr": "white",
    "link": "blue",
    "link_url": "underline blue",
    "table.border": "white",
    "table.header": "bold",
}
_THEME = Theme({f"markdown.{name}": style for name, style in _STYLES.items()})
# Rich drops HTML, and with it anything like `List<int>`.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        self.text.justify = "left"
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Padding]:
        yield Padding.indent(Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True), 2)


class _Document(Markdown):
    elements = Markdown.elements | {"heading_open": _Heading, "fence": _Code, "code_block": _Code}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(plain(text))


def markdown(text: str, width: int) -> list[Line]:
    console = Console(width=max(width, 10), height=1, theme=_THEME, color_system="standard")
    rendered = console.render_lines(_Document(text), pad=False)
    # Entities have been decoded by now, so `span` also sees an escape that was spelled `&#27;`.
    return [tuple(span(part.text, _look(part.style)) for part in parts if part.text) or BLANK for parts in rendered]


@lru_cache(256)
def _look(style: Style | None) -> str:
    if not style:
        return ""
    words = [word for word in ("bold", "italic", "underline", "strike") if getattr(style, word)]
    if style.color and style.color.number is not None:
        words.append(_ROLES[style.color.number % 8])
    return " ".join([*words, "muted"] if style.dim else words)
