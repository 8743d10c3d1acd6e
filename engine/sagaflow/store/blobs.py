"""Conversations and large payloads. Each blob belongs to a group, which is a run's id or PAYLOADS."""

import time
from pathlib import Path
from typing import Protocol

from sagaflow.store.database import Database

PAYLOADS = "payloads"

_SCHEMA = """CREATE TABLE blobs (
    grouping TEXT NOT NULL, name TEXT NOT NULL, written_at REAL NOT NULL, content BLOB NOT NULL,
    UNIQUE (grouping, name)
);"""


class Blobs(Protocol):
    async def put(self, group: str, name: str, content: bytes) -> None: ...

    async def get(self, group: str, name: str) -> bytes | None: ...

    async def drop(self, group: str, before: float = float("inf")) -> None:
        """Delete the group's blobs that were last written before a time."""


class LocalBlobs:
    """In SQLite, where a durable write costs one sync and a file would cost two."""

    def __init__(self, file: Path) -> None:
        self._db = Database(file, lambda: _SCHEMA)

    async def put(self, group: str, name: str, content: bytes) -> None:
        self._db.rows("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?)", group, name, time.time(), content)

    async def get(self, group: str, name: str) -> bytes | None:
        content: bytes | None = self._db.value("SELECT content FROM blobs WHERE grouping = ? AND name = ?", group, name)
        return content

    async def drop(self, group: str, before: float = float("inf")) -> None:
        self._db.rows("DELETE FROM blobs WHERE grouping = ? AND written_at < ?", group, before)
        self._db.rows("PRAGMA incremental_vacuum")
