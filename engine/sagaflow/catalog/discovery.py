"""Where skills come from. Of two with one name, the one from the earlier source wins."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from sagaflow.authoring.skills import Skill
from sagaflow.catalog import frozen, python_skills
from sagaflow.domain.errors import SkillError, UsageError
from sagaflow.domain.paths import Paths

if TYPE_CHECKING:
    from sagaflow.catalog.skill_md import SkillFile


@dataclass(frozen=True)
class SkillInfo:
    name: str
    description: str
    source: str
    """`bundled`, a package's name, or the skill's folder."""
    recovery: str = ""
    schema: dict[str, Any] = field(default_factory=dict)
    """The JSON schema of its arguments. The first property is the main one."""
    error: str = ""
    """Why it cannot be loaded, with file and line."""


@dataclass(frozen=True)
class Found:
    name: str
    description: str
    source: str
    arguments: type[BaseModel]
    skill: Skill[Any]
    markdown: "SkillFile | None" = None

    @property
    def info(self) -> SkillInfo:
        return SkillInfo(
            self.name, self.description, self.source, self.skill.recovery, self.arguments.model_json_schema()
        )


@dataclass(frozen=True)
class _Candidate:
    likely_name: str
    source: str
    load: Callable[[], Found]


class Catalog:
    def __init__(self, paths: Paths, directory: Path) -> None:
        self._paths = paths
        self._directory = directory

    def find(self, wanted: str) -> Found:
        """`wanted` is a name or a folder. A bare word is a folder only where no skill has that name."""
        place = Path(os.path.normpath(self._directory / os.path.expanduser(wanted)))
        if "/" in wanted or wanted in (".", ".."):
            return self._from_folder(place)
        for candidate in self._candidates():
            if _key(candidate.likely_name) == _key(wanted):
                return candidate.load()
        known = [each for each in self._load_all() if isinstance(each, Found)]
        if found := next((each for each in known if _key(each.name) == _key(wanted)), None):
            return found
        if wanted and (_skill_md(place) or (place / "skill.py").is_file()):
            return self._from_folder(place)
        close = get_close_matches(wanted, [each.name for each in known], 1)
        hint = f"Did you mean {close[0]}?" if close else "`sagaflow skills` lists them."
        raise UsageError(f"There is no skill {wanted!r}. {hint}")

    def all(self) -> list[SkillInfo]:
        skills: dict[str, SkillInfo] = {}
        for each in self._load_all():
            skills.setdefault(_key(each.name), each.info if isinstance(each, Found) else each)
        return sorted(skills.values(), key=lambda info: info.name)

    def _load_all(self) -> Iterator[Found | SkillInfo]:
        for candidate in self._candidates():
            try:
                yield candidate.load()
            except (SkillError, OSError) as error:
                yield SkillInfo(candidate.likely_name, "", candidate.source, error=str(error))

    def _candidates(self) -> Iterator[_Candidate]:
        for folder in _folders(self._paths.user_skills):
            if _skill_md(folder) or (folder / "skill.py").is_file():
                yield _Candidate(folder.name, str(folder), partial(self._from_folder, folder))
        for folder in _folders(frozen.folder_of(frozen.BUNDLED)):
            if (folder / "skill.py").is_file():
                yield _Candidate(folder.name.replace("_", "-"), "bundled", partial(self._bundled, folder.name))
        # Python is never loaded from here: a project that was just cloned must not get its code run.
        personal, *of_project = self._claude_folders()
        for parent in (personal, *of_project):
            for folder in _folders(parent / "skills"):
                if file := _skill_md(folder):
                    project = None if parent == personal else of_project[-1].parent
                    yield _Candidate(folder.name, str(folder), partial(_from_markdown, file, project))
        from importlib.metadata import entry_points

        for entry in entry_points(group="sagaflow.skills"):
            package = entry.module.partition(".")[0]
            yield _Candidate(entry.name, package, partial(self._installed, package, entry.module, entry.attr or ""))

    def _claude_folders(self) -> list[Path]:
        personal = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        upwards = [self._directory, *self._directory.parents]
        top = next((index for index, folder in enumerate(upwards) if (folder / ".git").exists()), 0)
        return list(dict.fromkeys([personal, *(folder / ".claude" for folder in upwards[: top + 1])]))

    def _from_folder(self, place: Path) -> Found:
        folder = place.parent if place.is_file() and place.name.lower() in ("skill.py", "skill.md") else place
        if (folder / "skill.py").is_file() and place.name.lower() != "skill.md":
            return _from_python(python_skills.load_folder(self._paths, folder), str(folder))
        if file := _skill_md(folder):
            return _from_markdown(file)
        raise UsageError(f"{place} is not a folder with a skill.py or a SKILL.md in it.")

    def _bundled(self, folder_name: str) -> Found:
        return _from_python(python_skills.load_bundled(self._paths, folder_name), "bundled")

    def _installed(self, package: str, module: str, attribute: str) -> Found:
        return _from_python(python_skills.load_installed(self._paths, module, attribute), package)


def _from_python(skill: Skill[Any], source: str) -> Found:
    return Found(skill.name, skill.description, source, skill.arguments, skill)


def _from_markdown(file: Path, project: Path | None = None) -> Found:
    from sagaflow.catalog import markdown_skills
    from sagaflow.catalog.skill_md import read_skill_file

    real = file.resolve()
    if project and real.name.lower() != "skill.md" and not real.is_relative_to(project.resolve()):
        raise SkillError(f"{file}:1: it is a link to a file outside the project that is not a skill.")
    read = read_skill_file(file)
    arguments = markdown_skills.arguments_of(read)
    return Found(read.name, read.description, str(file.parent), arguments, markdown_skills.follow, read)


def _key(name: str) -> str:
    return name.lower().replace("_", "-")


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("[!.]*") if path.is_dir())


def _skill_md(folder: Path) -> Path | None:
    return min((file for file in folder.glob("[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]") if file.is_file()), default=None)
