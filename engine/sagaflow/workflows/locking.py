"""The locks that a run holds, and which of them each of its branches is inside."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar

from sagaflow.activities.records import Records
from sagaflow.workflows.calls import idle, local
from sagaflow.workflows.desk import Desk

_inside: ContextVar[tuple[str, ...]] = ContextVar("tickets", default=())

Action = Callable[[], Awaitable[None]]


class Locking:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._held: dict[str, list[str]] = {}
        self._kept: list[str] = []
        """Tickets whose block failed. The whole run holds these until it ends."""

    @property
    def names(self) -> list[str]:
        """What this branch holds."""
        return sorted({name for ticket in _inside.get() for name in self._held.get(ticket, ())})

    @asynccontextmanager
    async def block(self, names: list[str], act: Callable[[Action], Awaitable[None]]) -> AsyncIterator[None]:
        ticket, within = self._desk.key("lock"), [*_inside.get(), *self._kept]
        await act(lambda: self._acquire(ticket, names, within))
        token = _inside.set((*_inside.get(), ticket))
        try:
            yield
        except BaseException:
            self._kept.append(ticket)
            raise
        finally:
            _inside.reset(token)
        await act(lambda: self._release(ticket))

    async def _acquire(self, ticket: str, names: list[str], within: list[str]) -> None:
        run_id = self._desk.run_id
        try:
            if not await local(Records.try_lock, run_id, ticket, names, within):
                self._desk.note("wait", f"Waiting for the lock {', '.join(names)}")
                await idle(Records.wait_for_lock, run_id, ticket, names, within)
                self._desk.note("resumed", f"Holding the lock {', '.join(names)}")
        except BaseException:
            await local(Records.unlock, run_id, ticket)
            raise
        self._held[ticket] = names

    async def _release(self, ticket: str) -> None:
        await local(Records.unlock, self._desk.run_id, ticket)
        del self._held[ticket]
