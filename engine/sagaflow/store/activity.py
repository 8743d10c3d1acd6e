"""What a run's agents did, and what they found."""

import json
from collections.abc import Iterable
from dataclasses import astuple, replace

from sagaflow.domain.records import AgentRecord, Event, Finding, Usage, as_fields
from sagaflow.domain.text import one_line, plain
from sagaflow.store.database import Database

_SEVERITIES = ("critical", "major", "minor")


class Activity:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put_agent(self, run_id: str, agent: AgentRecord) -> None:
        self._db.rows(
            "INSERT INTO agents VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET running = excluded.running, "
            "since = excluded.since, stuck = excluded.stuck, cost_usd = excluded.cost_usd, record = excluded.record",
            *(run_id, agent.id, agent.status == "running", agent.since, agent.stuck, agent.usage.cost_usd),
            json.dumps(agent, default=as_fields),
        )

    def agents(self, run_id: str) -> list[AgentRecord]:
        rows = self._db.rows("SELECT record, stuck FROM agents WHERE run = ? ORDER BY rowid", run_id)
        return [_agent(*row) for row in rows]

    def agent(self, run_id: str, agent_id: str) -> AgentRecord | None:
        rows = self._db.rows("SELECT record, stuck FROM agents WHERE run = ? AND id = ?", run_id, agent_id)
        return _agent(*rows[0]) if rows else None

    def running_agents(self, unchanged_since: float = float("inf")) -> list[tuple[str, AgentRecord]]:
        rows = self._db.rows("SELECT run, record, stuck FROM agents WHERE running AND since < ?", unchanged_since)
        return [(run_id, _agent(record, stuck)) for run_id, record, stuck in rows]

    def any_running(self, run_id: str) -> bool:
        return bool(self._db.value("SELECT agents_total > agents_ended FROM runs WHERE id = ?", run_id))

    def mark_stuck(self, run_id: str, agent: AgentRecord, why: str) -> None:
        """Does nothing if the agent has moved on since it was read."""
        self._db.rows(
            "UPDATE agents SET stuck = ? WHERE run = ? AND id = ? AND since = ? AND running",
            *(one_line(why), run_id, agent.id, agent.since),
        )

    def end_agents(self, run_id: str, at: float) -> None:
        for row in self._db.rows("SELECT record, '' FROM agents WHERE run = ? AND running", run_id):
            self.put_agent(run_id, replace(_agent(*row), status="cancelled", ended_at=at, doing="", detail=""))

    def add_events(self, run_id: str, events: Iterable[Event]) -> None:
        for event in events:
            self._db.rows(
                "INSERT OR IGNORE INTO events (run, agent, seq, at, kind, text) VALUES (?, ?, ?, ?, ?, ?)",
                *(run_id, event.agent, event.seq, event.at, event.kind, event.text),
            )

    def events(self, run_id: str, after: int = 0) -> tuple[list[Event], int]:
        """The events of the run and all its agents past the cursor, and the new cursor."""
        rows = self._db.rows(
            "SELECT number, agent, seq, at, kind, text FROM events WHERE run = ? AND number > ? ORDER BY number",
            *(run_id, after),
        )
        return [Event(*row[1:]) for row in rows], rows[-1][0] if rows else after

    def agent_events(self, run_id: str, agent_id: str, after_seq: int = 0) -> list[Event]:
        rows = self._db.rows(
            "SELECT agent, seq, at, kind, text FROM events WHERE run = ? AND agent = ? AND seq > ? ORDER BY seq",
            *(run_id, agent_id, after_seq),
        )
        return [Event(*row) for row in rows]

    def add_finding(self, run_id: str, key: str, finding: Finding) -> None:
        record = [plain(field) if isinstance(field, str) else field for field in astuple(finding)]
        self._db.rows("INSERT OR IGNORE INTO findings VALUES (?, ?, ?)", run_id, key, json.dumps(record))

    def findings(self, run_id: str) -> list[Finding]:
        rows = self._db.rows("SELECT record FROM findings WHERE run = ? ORDER BY rowid", run_id)
        found = [Finding(*json.loads(record)) for (record,) in rows]
        return sorted(found, key=lambda finding: _SEVERITIES.index(finding.severity))


def _agent(record: str, stuck: str) -> AgentRecord:
    fields = json.loads(record)
    return AgentRecord(**fields | {"usage": Usage(**fields["usage"]), "stuck": stuck})
