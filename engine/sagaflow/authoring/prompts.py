"""Prompts as Markdown files beside the code that uses them."""

import re
from pathlib import Path

from sagaflow.domain.errors import SkillError

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class Prompts:
    """`PROMPTS = Prompts(__file__)` at the top of a module reads the `prompts/*.md` beside it."""

    def __init__(self, beside: str) -> None:
        self._templates = {
            file.stem: file.read_text("utf-8-sig").strip() for file in Path(beside).with_name("prompts").glob("*.md")
        }

    def __call__(self, name: str, /, **values: object) -> str:
        """Fill each `{{placeholder}}` of prompts/NAME.md. What is filled in is never searched for more."""
        if name not in self._templates:
            raise SkillError(f"There is no prompts/{name}.md.")
        template = self._templates[name]
        if odd := sorted(set(_PLACEHOLDER.findall(template)) ^ values.keys()):
            raise SkillError(f"The placeholders of prompts/{name}.md and the values given differ in: {', '.join(odd)}.")
        return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), template)
