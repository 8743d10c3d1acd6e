"""What each schedule launches. Temporal decides when."""

import json
from dataclasses import asdict

from sagaflow.domain.errors import UsageError
from sagaflow.domain.records import ScheduleInfo
from sagaflow.store.database import Database


class Schedules:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, schedule: ScheduleInfo) -> None:
        self._db.rows("INSERT OR REPLACE INTO schedules VALUES (?, ?)", schedule.id, json.dumps(asdict(schedule)))

    def all(self) -> list[ScheduleInfo]:
        rows = self._db.rows("SELECT record FROM schedules ORDER BY id")
        return [ScheduleInfo(**json.loads(record)) for (record,) in rows]

    def find(self, schedule_id: str) -> ScheduleInfo | None:
        return next((each for each in self.all() if each.id == schedule_id), None)

    def get(self, wanted: str) -> ScheduleInfo:
        """By its id, or by a prefix that only it has."""
        fitting = [each for each in self.all() if wanted and each.id.startswith(wanted)]
        if found := self.find(wanted) or (fitting[0] if len(fitting) == 1 else None):
            return found
        raise UsageError(f"{wanted!r} names no one schedule. `sagaflow schedule list` shows them.")

    def remove(self, schedule_id: str) -> None:
        self._db.rows("DELETE FROM schedules WHERE id = ?", schedule_id)
