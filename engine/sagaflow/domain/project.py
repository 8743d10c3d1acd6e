"""The user's project as a run sees it. A version is the id of a git tree in SagaFlow's own object store."""

import os
from dataclasses import dataclass
from typing import Literal

MAIN_WORKSPACE = "main"
READ_TOOLS = ("Read", "Grep", "Glob")
EDIT_TOOLS = (*READ_TOOLS, "Write", "Edit", "Bash")

_CARRIED = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH")
_TOOLCHAIN = (
    "PYENV_ROOT",
    "PYENV_VERSION",
    "NVM_DIR",
    "JAVA_HOME",
    "GOPATH",
    "GOROOT",
    "CARGO_HOME",
    "RUSTUP_HOME",
)


@dataclass(frozen=True)
class Launcher:
    """Where a run was launched, and the part of that environment which finds tools and holds no secret."""

    directory: str
    environment: dict[str, str]

    @classmethod
    def at(cls, directory: str) -> "Launcher":
        return cls(directory, {name: os.environ[name] for name in _CARRIED + _TOOLCHAIN if name in os.environ})


@dataclass(frozen=True)
class Snapshot:
    root: str
    """The project's root folder."""
    version: str
    head: str = ""
    """The commit that was checked out; empty outside git and before the first commit."""
    borrowed: tuple[str, ...] = ()
    """Ignored dependencies and submodules, relative to the root. They are shown read-only, not copied."""
    included: tuple[str, ...] = ()
    """Ignored or borrowed paths that the user asked for. They are copied, and can be changed."""
    hidden: tuple[str, ...] = ()
    """What a borrowed submodule ignores, such as its own `.env`. Agents cannot read it."""


@dataclass(frozen=True)
class CommandResult:
    command: str
    exit_code: int
    output: str
    """Stdout and stderr together; the head and the tail where it is long."""
    seconds: float
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


@dataclass(frozen=True)
class ToolOutput:
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class FileChange:
    path: str
    kind: Literal["added", "modified", "deleted"]
