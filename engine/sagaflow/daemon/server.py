"""The embedded server: the Temporal CLI's development server, on loopback, with a SQLite file."""

import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sagaflow.domain.errors import DaemonError
from sagaflow.domain.paths import Paths, write_atomically

_TUNING = (
    # Together these cut an activity's round trip from 89 ms to 16 ms.
    "history.transferProcessorMaxPollRPS=2000",
    "system.enableActivityEagerExecution=true",
    'history.timerProcessorMaxTimeShift="50ms"',
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
)


class Server:
    def __init__(self, paths: Paths) -> None:
        self._folder = paths.data / "temporal"
        self._database = self._folder / "temporal.db"
        self._version = self._folder / "version"
        self._port = self._folder / "port"
        self._in_use = self._folder / "in-use"

    def check_version(self, binary: Path, progress: Callable[[str], None]) -> None:
        """The server never migrates its database, so keep a copy from before another version touches it."""
        status = binary.stat()
        stamp = f"{binary} {status.st_size} {status.st_mtime_ns}"
        known_version, _, known_stamp = (
            self._version.read_text().partition("\n") if self._version.exists() else ("", "", "")
        )
        if stamp == known_stamp:
            return
        try:
            done = subprocess.run([binary, "--version"], capture_output=True, text=True, timeout=60, check=True)
        except (OSError, subprocess.SubprocessError) as error:
            raise DaemonError(f"{binary} does not run as the Temporal CLI: {error}") from None
        version = " ".join(done.stdout.split())
        if known_version not in ("", version) and self._database.exists():
            backup = self._folder / f"backup-{time.strftime('%Y%m%d-%H%M%S')}"
            shutil.copytree(self._folder, backup, ignore=shutil.ignore_patterns("backup-*"), dirs_exist_ok=True)
            progress(
                f"The Temporal server changed from `{known_version}` to `{version}`. Its database was backed up to "
                f"{backup}. If the new one cannot start, point SAGAFLOW_TEMPORAL_BIN at the old one."
            )
        write_atomically(self._version, f"{version}\n{stamp}".encode())

    def mark_in_use(self) -> None:
        """The worker calls this before it starts any run."""
        self._in_use.touch(0o600)

    def command(self, binary: str) -> tuple[list[str], str]:
        """How to start it, and the address that it will then have."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._in_use.exists():
            # The server makes its schema only in a new file, and may have been killed half-way.
            for file in self._folder.glob("temporal.db*"):
                file.unlink()
        port = self._choose_port()
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(port), "--log-level", "error"]
        options += ["--db-filename", str(self._database), "--sqlite-pragma", "journal_mode=WAL"]
        options += [word for value in _TUNING for word in ("--dynamic-config-value", value)]
        return [binary, "server", "start-dev", *options], f"127.0.0.1:{port}"

    def _choose_port(self) -> int:
        """The last one where it is free, so that the worker and open dashboards find the server again."""
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with suppress(OSError, ValueError):
                probe.bind(("127.0.0.1", port := int(self._port.read_text())))
                return port
            probe.bind(("127.0.0.1", 0))
            port = int(probe.getsockname()[1])
        write_atomically(self._port, str(port).encode())
        return port
