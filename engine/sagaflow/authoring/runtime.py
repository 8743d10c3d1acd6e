"""What `Run` needs from the workflow that hosts it."""

import random
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Literal, Protocol, TypeVar

from sagaflow.domain.conversation import Json
from sagaflow.domain.records import Finding
from sagaflow.domain.spec import AgentOutcome, AgentTask, Decision, Recovery, RunSpec, StepCall

T = TypeVar("T")


class Runtime(Protocol):
    spec: RunSpec

    @property
    def past_pivot(self) -> bool: ...

    async def step(self, call: StepCall, recovery: Recovery, pivot: bool) -> str:
        """Returns the result as JSON."""

    async def scoped(self, work: Callable[[], Awaitable[T]]) -> T:
        """If the work fails, stop all that it started and compensate all that it did, then raise."""

    async def agent(self, task: AgentTask) -> AgentOutcome: ...

    async def workspace(self, method: str, arguments: Json) -> str:
        """Call a method of the run's Workspaces. Returns the result as JSON."""

    async def ask(self, kind: Literal["approval", "question"], reason: str, detail: str) -> Decision: ...

    def lock(self, names: list[str]) -> AbstractAsyncContextManager[None]: ...

    async def write_artifact(self, name: str, content: str) -> None: ...

    async def add_finding(self, finding: Finding) -> None: ...

    def note(self, kind: Literal["phase", "note"], text: str) -> None: ...

    def next_id(self, prefix: str) -> str: ...

    def time(self) -> float: ...

    def random(self) -> random.Random: ...
