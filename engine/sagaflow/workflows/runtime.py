"""Gives a skill's `Run` its durable actions."""

import json
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from random import Random
from typing import Literal, TypeVar

from temporalio import workflow

from sagaflow.activities.records import Records
from sagaflow.domain.conversation import Json
from sagaflow.domain.errors import LimitExceeded
from sagaflow.domain.limits import MAX_AGENTS_PER_RUN, TOO_MANY_AGENTS
from sagaflow.domain.records import Finding
from sagaflow.domain.spec import AgentOutcome, AgentTask, Decision, Recovery, RunSpec, StepCall
from sagaflow.domain.text import duration, head_and_tail, one_line
from sagaflow.workflows.actions import run_agent, use_workspace
from sagaflow.workflows.calls import local
from sagaflow.workflows.desk import Desk
from sagaflow.workflows.saga import Saga

T = TypeVar("T")


class WorkflowRuntime:
    def __init__(self, spec: RunSpec, desk: Desk, saga: Saga) -> None:
        self.spec = spec
        self._run_id = spec.context.id
        self._desk = desk
        self._saga = saga

    @property
    def past_pivot(self) -> bool:
        return self._saga.pivot == "passed"

    async def step(self, call: StepCall, recovery: Recovery, pivot: bool) -> str:
        return await self._saga.step(call, recovery, pivot)

    async def scoped(self, work: Callable[[], Awaitable[T]]) -> T:
        return await self._saga.scoped(work)

    async def agent(self, task: AgentTask) -> AgentOutcome:
        agent_id = self.next_id("a")
        if self._desk.counters["a"] > MAX_AGENTS_PER_RUN:
            raise LimitExceeded(TOO_MANY_AGENTS)

        task.locks = self._saga.locking.names

        def start(scope: str) -> Awaitable[AgentOutcome]:
            return run_agent(self.spec.context, agent_id, task, scope)

        if not task.steps:
            return await self._saga.act(lambda: start(""))
        return await self._saga.act_with_effects(agent_id, start, lambda outcome: not outcome.error)

    async def workspace(self, method: str, arguments: Json) -> str:
        if method != "run_command":
            return await self._saga.act(lambda: use_workspace(self._desk, method, arguments))
        self._desk.note("tool", f"$ {one_line(arguments['command'])}")
        result = await self._saga.act(lambda: use_workspace(self._desk, method, arguments))
        ran = json.loads(result)
        how = "timed out" if ran["timed_out"] else f"exit {ran['exit_code']}"
        self._desk.note(
            "result", f"{how} after {duration(ran['seconds'])}\n{head_and_tail(ran['output'], 500)}".strip()
        )
        return result

    async def ask(self, kind: Literal["approval", "question"], reason: str, detail: str) -> Decision:
        return await self._saga.act(lambda: self._desk.ask(kind, reason, detail))

    def lock(self, names: list[str]) -> AbstractAsyncContextManager[None]:
        return self._saga.locking.block(names, self._saga.act)

    async def write_artifact(self, name: str, content: str) -> None:
        await self._saga.act(lambda: local(Records.write_artifact, self._run_id, name, content))

    async def add_finding(self, finding: Finding) -> None:
        await self._saga.act(lambda: local(Records.add_finding, self._run_id, self.next_id("finding"), finding))

    def note(self, kind: Literal["phase", "note"], text: str) -> None:
        self._desk.note(kind, text)

    def next_id(self, prefix: str) -> str:
        return f"{prefix}{self._desk.count(prefix)}"

    def time(self) -> float:
        return workflow.time()

    def random(self) -> Random:
        return workflow.random()
