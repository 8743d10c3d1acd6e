"""The state of the daemon, as its locks and processes show it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class DaemonStatus:
    supervisor_pid: int | None = None
    worker_pid: int | None = None
    server_pid: int | None = None
    address: str | None = None
    ready: bool = False
    """The worker is connected and takes work."""
    problem: str = ""
    """The cause of a crash loop, where there is one."""


@dataclass(frozen=True, slots=True)
class Check:
    """One line of `sagaflow doctor`."""

    name: str
    ok: bool
    detail: str
    mend: str = ""
