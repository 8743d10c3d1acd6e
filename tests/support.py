"""Helpers that tests and benchmarks share."""

import os
import shutil
import time
from pathlib import Path

from sagaflow.domain.paths import Paths

REPOSITORY = Path(__file__).parent.parent
PROGRAM_CACHE = Paths.under(REPOSITORY / ".cache")

_FOREIGN = (
    "ANTHROPIC_",
    "CLAUDE",
    "SAGAFLOW_",
    "TEMPORAL_",
    "XDG_",
    "DBUS_",
    "GIT_DIR",
    "NO_COLOR",
    "DISPLAY",
)


def isolate(home):
    """Point this process, and all that it starts, away from the user's own files, keys and `claude`."""
    for name in list(os.environ):
        if name.startswith(_FOREIGN) and name != "SAGAFLOW_TEMPORAL_BIN":
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["HOME"] = str(home)
    folders = os.environ["PATH"].split(os.pathsep)
    os.environ["PATH"] = os.pathsep.join(
        folder for folder in folders if folder in ("/usr/bin", "/bin") or not shutil.which("claude", path=folder)
    )


def until(condition, timeout=60, interval=0.02):
    """Return the condition's first true value, or fail."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(interval)
    return value
