"""The facade's handle on the daemon."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from sagaflow.daemon.status import daemon_status
from sagaflow.domain.health import DaemonStatus
from sagaflow.store import Store

if TYPE_CHECKING:
    from sagaflow.domain.settings import Settings


class Daemon:
    def __init__(self, store: Store, progress: Callable[[str], None]) -> None:
        self._store = store
        self._progress = progress

    def status(self) -> DaemonStatus:
        return daemon_status(self._store.paths)

    def settings(self) -> "Settings":
        from sagaflow.domain.settings import load_settings

        return load_settings(self._store.paths)

    def start(self) -> DaemonStatus:
        """Make sure that supervisor, server and worker are up, and hand them this process's credentials."""
        from sagaflow.daemon import control

        settings = self.settings()
        control.begin_start(self._store, settings, self._progress)
        self.share_credentials()
        return control.finish_start(self._store, settings, self._progress)

    def stop(self) -> None:
        from sagaflow.daemon import control

        control.stop(self._store)

    def restart(self) -> DaemonStatus:
        self.stop()
        return self.start()

    def become_worker(self) -> NoReturn:
        """Replace this process with a foreground worker that has this process's credentials."""
        from sagaflow.daemon import control

        self.share_credentials()
        control.become_worker(self._store, self.settings(), self._progress)

    def install_service(self) -> Path:
        """Have the daemon started at each login. Returns the file that does it."""
        from sagaflow.daemon import service

        self.share_credentials()
        return service.install(self._store.paths)

    def uninstall_service(self) -> bool:
        from sagaflow.daemon import service

        return service.uninstall()

    def revive(self) -> None:
        """Start the daemon if all of it has died, but not if it was stopped on purpose."""
        from sagaflow.daemon.processes import stop_marker

        if not self.status().supervisor_pid and not stop_marker(self._store.paths).exists():
            self.start()

    def share_credentials(self) -> None:
        """A run that waits for a key goes on once this has handed over a new one."""
        from sagaflow.daemon import doorbell
        from sagaflow.domain.credentials import Credentials, remember
        from sagaflow.store.access import release_mended

        credentials = Credentials.from_environment()
        for transport in filter(credentials.serve, ("api", "claude")):
            remember(self._store.paths, credentials, transport)
        if self._store.holds.on_credentials():
            release_mended(self._store)
            doorbell.ring(self._store.paths)

    def missing_credentials(self) -> str:
        """What to set, where a launch from here could reach no model; else empty."""
        from sagaflow.domain.credentials import Credentials, recall

        own, wanted = Credentials.from_environment(), self.settings().transport
        if wanted != "claude" and (own.has_key or recall(self._store.paths, own.endpoint("api")).has_key):
            return ""
        if wanted != "api" and own.claude_binary:
            return ""
        return "No model can be reached. Set ANTHROPIC_API_KEY, or install Claude Code and log in."

    def log(self, name: str) -> str:
        """The end of the log of the `supervisor`, the `server` or the `worker`."""
        from sagaflow.daemon import logs

        return logs.tail(self._store.paths, name)
