"""The dashboard's themes: one TOML file each, bundled here or added by the user."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

_BUNDLED = Path(__file__).parent
_COLOR = re.compile(r"#[0-9a-fA-F]{6}")


@dataclass(frozen=True)
class Palette:
    dark: bool
    colors: dict[str, str]


def load_themes(user_folder: Path) -> tuple[dict[str, Palette], list[str]]:
    """The themes by name, and a message for each of the user's files that cannot be used."""
    bundled = {file.stem: Palette(**tomllib.loads(file.read_text())) for file in sorted(_BUNDLED.glob("*.toml"))}
    themes, problems = dict(bundled), []
    for file in sorted(user_folder.glob("[!.]*.[Tt][Oo][Mm][Ll]")):
        try:
            themes[file.stem.lower()] = _read(file, bundled)
        except UnicodeDecodeError:
            problems.append(f"{file} is not UTF-8 text. Save it as UTF-8.")
        except (OSError, ValueError) as error:
            problems.append(f"{file}: {error}")
    return themes, problems


def _read(file: Path, bundled: dict[str, Palette]) -> Palette:
    """Colours that it leaves out come from the bundled dark or light theme."""
    written = tomllib.loads(file.read_text("utf-8-sig"))
    dark, colors = written.pop("dark", True), written.pop("colors", {})
    if written or not isinstance(dark, bool) or not isinstance(colors, dict):
        found = f", not {next(iter(written))}" if written else ""
        raise ValueError(f"a theme holds `dark = true` or `false` and a [colors] table{found}")
    base = bundled["dark" if dark else "light"].colors
    for name, color in colors.items():
        if name not in base:
            raise ValueError(f"colors.{name}: there is no such colour. There are: {', '.join(base)}")
        if not isinstance(color, str) or not _COLOR.fullmatch(color):
            raise ValueError(f'colors.{name}: write it like "#7aa2f7", not {color!r}')
    return Palette(dark, base | colors)
