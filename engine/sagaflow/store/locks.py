"""Named semantic locks between runs, granted in the order in which they were asked for."""

from collections.abc import Sequence
from typing import NamedTuple

from sagaflow.domain.errors import LockCycle
from sagaflow.domain.records import LockClaim
from sagaflow.store.database import Database


class _Claim(NamedTuple):
    number: int
    run: str
    ticket: str
    name: str
    held: int


class Locks:
    def __init__(self, database: Database) -> None:
        self._db = database

    def claim(self, run_id: str, ticket: str, names: Sequence[str]) -> list[str]:
        """Join the queue, or keep the place in it. Returns the runs ahead; with none, all the names are now held."""
        with self._db.transaction():
            for name in names:
                self._db.rows(
                    "INSERT INTO claims (run, ticket, name) SELECT ?1, ?2, ?3 "
                    "WHERE NOT EXISTS (SELECT 1 FROM claims WHERE run = ?1 AND ticket = ?2 AND name = ?3)",
                    *(run_id, ticket, name),
                )
            queues: dict[str, list[_Claim]] = {}
            for row in self._db.rows("SELECT number, run, ticket, name, held FROM claims ORDER BY number"):
                queues.setdefault(row[3], []).append(_Claim(*row))
            mine = [claim for name in names for claim in queues[name] if (claim.run, claim.ticket) == (run_id, ticket)]
            ahead = [other for claim in mine for other in _ahead(claim, queues)]
            if any(other.held and other.run in _waiting_for(run_id, queues, only_holders=True) for other in ahead):
                raise LockCycle(
                    f"Waiting for {', '.join(names)} would deadlock with another run. "
                    "Ask for all the locks in one call."
                )
            # One that is queued ahead, but itself waits for this run, must let it pass.
            behind_me = _waiting_for(run_id, queues, only_holders=False) if ahead else set()
            blockers = [other.run for other in ahead if other.held or other.run not in behind_me]
            if not blockers:
                self._db.rows("UPDATE claims SET held = 1 WHERE run = ? AND ticket = ?", run_id, ticket)
            return list(dict.fromkeys(blockers))

    def release(self, run_id: str, ticket: str | None = None) -> None:
        self._db.rows("DELETE FROM claims WHERE run = ?1 AND (?2 IS NULL OR ticket = ?2)", run_id, ticket)

    def around(self, run_id: str) -> list[LockClaim]:
        """Every claim, in queue order, on the names that this run holds or wants."""
        rows = self._db.rows(
            "SELECT name, run, max(held) FROM claims WHERE name IN (SELECT name FROM claims WHERE run = ?) "
            "GROUP BY name, run ORDER BY name, 3 DESC, min(number)",
            run_id,
        )
        return [LockClaim(name, run, bool(held)) for name, run, held in rows]


def _ahead(claim: _Claim, queues: dict[str, list[_Claim]]) -> list[_Claim]:
    queue = queues[claim.name]
    if any(other.held and other.run == claim.run for other in queue):
        return []
    return [other for other in queue if other.run != claim.run and (other.held or other.number < claim.number)]


def _waiting_for(run_id: str, queues: dict[str, list[_Claim]], *, only_holders: bool) -> set[str]:
    """The runs that cannot go on before this one does, directly or through others."""
    found: set[str] = set()
    frontier = [run_id]
    while frontier:
        blocker = frontier.pop()
        for queue in queues.values():
            for own in (claim for claim in queue if claim.run == blocker and (claim.held or not only_holders)):
                behind = {other.run for other in queue if not other.held and (own.held or other.number > own.number)}
                behind -= found | {run_id} | {other.run for other in queue if other.held}
                found |= behind
                frontier += behind
    return found
