"""Makes a new skill from the template."""

from pathlib import Path

from sagaflow.authoring.skills import SKILL_NAME
from sagaflow.domain.errors import UsageError

_TEMPLATE = Path(__file__).with_name("scaffold")


def scaffold(name: str, parent: Path) -> Path:
    if not SKILL_NAME.fullmatch(name):
        raise UsageError(f"{name!r} cannot name a skill. Use up to 64 letters, digits, dots and dashes.")
    folder = parent.absolute() / name
    if folder.exists():
        raise UsageError(f"{folder} is already there.")
    for template in _TEMPLATE.rglob("*.txt"):
        # pytest refuses two test files of one name, and a user may have several skills.
        relative = str(template.relative_to(_TEMPLATE).with_suffix(""))
        file = folder / relative.replace("test_skill", "test_" + name.replace("-", "_").replace(".", "_"))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(template.read_text().replace("SKILL_NAME", name))
    return folder
