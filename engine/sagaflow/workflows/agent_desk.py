"""An agent's desk: it also keeps the agent's record, and lets a person cut the action in flight short."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from temporalio import workflow

from sagaflow.activities.records import Records
from sagaflow.domain.records import AgentRecord, Doing, HoldKind
from sagaflow.domain.spec import Decision
from sagaflow.domain.text import one_line
from sagaflow.workflows.agent_state import AgentState
from sagaflow.workflows.calls import idle, stop
from sagaflow.workflows.desk import Desk

T = TypeVar("T")


class Interrupted(Exception):
    """A person asked for a retry."""


class AgentDesk(Desk):
    def __init__(self, state: AgentState) -> None:
        super().__init__(state.run.id, state.record.id, state.counters)
        self.state = state
        self.in_flight: list[asyncio.Task[Any]] = []

    def update(self, **fields: Any) -> None:
        self.state.record = replace(self.state.record, **fields)

    def doing(self, doing: Doing, detail: str) -> None:
        self.update(doing=doing, detail=one_line(detail), since=workflow.time())

    async def save(self, agent: AgentRecord | None = None) -> bool:
        return await super().save(self.state.record)

    async def ask(self, kind: HoldKind, reason: str, detail: str = "", about_step: str = "") -> Decision:
        before = self.state.record
        self.doing("waiting", reason)
        decision = await super().ask(kind, reason, detail, about_step)
        self.doing(before.doing, before.detail)
        await self.save()
        return decision

    async def wait_while(self, reason: str, *kinds: HoldKind) -> None:
        self.update(stuck="")
        self.doing("waiting", reason)
        self.note("wait", reason)
        await self.save()
        await idle(Records.until_clear, self.run_id, self.key("wait"), list(kinds))
        self.note("resumed", "Going on.")

    async def interruptible(self, action: Callable[[], Coroutine[Any, Any, T]]) -> T:
        task = asyncio.create_task(action())
        self.in_flight.append(task)
        try:
            await workflow.wait([task])
        finally:
            await stop([task])
            self.in_flight.remove(task)
        if task.cancelled():
            raise Interrupted
        return task.result()
