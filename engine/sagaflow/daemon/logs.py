"""The daemon's log files. Its processes append to them directly, so that one can outlive the supervisor."""

import os
import shutil
from pathlib import Path
from typing import BinaryIO

from sagaflow.domain.paths import Paths
from sagaflow.domain.text import plain

NAMES = ("supervisor", "server", "worker")
_LARGEST_BYTES = 5_000_000


def log_file(paths: Paths, name: str) -> Path:
    return paths.logs / f"{name}.log"


def open_log(paths: Paths, name: str) -> BinaryIO:
    paths.logs.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.fdopen(os.open(log_file(paths, name), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab")


def tail(paths: Paths, name: str, size: int = 64_000) -> str:
    try:
        with log_file(paths, name).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return plain(file.read().decode(errors="replace"))
    except FileNotFoundError:
        return ""


def rotate(paths: Paths) -> None:
    for file in (log_file(paths, name) for name in NAMES):
        if file.exists() and file.stat().st_size > _LARGEST_BYTES:
            shutil.copy(file, f"{file}.1")
            os.truncate(file, 0)
