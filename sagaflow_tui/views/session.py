"""What all views share, and what they ask of the application around them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from sagaflow.client import Client
from sagaflow.domain.health import DaemonStatus
from sagaflow_tui.feed import Feed
from sagaflow_tui.keys import Keymap
from sagaflow_tui.views.dialogs import Dialog, Picker

if TYPE_CHECKING:
    from sagaflow.catalog.discovery import SkillInfo
    from sagaflow_tui.views.launch import LaunchForm

T = TypeVar("T")


class Shell(Protocol):
    def tell(self, text: str, *, trouble: bool = False) -> None: ...

    def work(self, job: Callable[[], T], then: Callable[[T], object]) -> None:
        """Do the job on a thread. If it fails, the person is told why."""

    def present(self, what: "Dialog | Picker | LaunchForm") -> None: ...

    def copy(self, text: str) -> None: ...

    def edit(self, file: Path, line: int | None = None) -> None: ...

    def ask_filter(self, current: str, placeholder: str) -> None: ...

    def choose_theme(self) -> None: ...

    def leave(self) -> None: ...


@dataclass
class Session:
    client: Client
    feed: Feed
    shell: Shell
    directory: Path
    clock: Callable[[], float]
    show_run: Callable[[str], None] = lambda _: None
    show_view: Callable[[str], None] = lambda _: None
    skills: "list[SkillInfo] | None" = None
    drafts: "dict[str, LaunchForm]" = field(default_factory=dict)
    """By skill, the forms that were closed without a launch."""
    keys: Keymap = field(default_factory=Keymap)
    daemon: DaemonStatus = field(default_factory=DaemonStatus)

    def control(self, job: Callable[[], object], done: str) -> None:
        self.shell.work(job, lambda _: self.shell.tell(done))
