"""The saga: which actions may start, which must stop, and which are compensated.

Every action runs in a scope, which is a path such as `/scope1/a3/`. A step's intent is logged with its scope before
it starts, so to unwind a scope is to compensate, last first, what the log holds under that path.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Literal, TypeVar

from temporalio import workflow

from sagaflow.activities.messages import StepJob, StepOutcome
from sagaflow.activities.records import Records
from sagaflow.activities.steps import Steps
from sagaflow.domain.errors import LimitExceeded, LockCycle, PermanentError, SkillError, StepFailed, VersionConflict
from sagaflow.domain.limits import MAX_RUN_HISTORY_BYTES, MAX_RUN_HISTORY_EVENTS
from sagaflow.domain.records import StepKind
from sagaflow.domain.spec import Recovery, StepCall
from sagaflow.workflows.actions import compensate, drive_step
from sagaflow.workflows.calls import local, stop, stoppable, uninterrupted
from sagaflow.workflows.desk import Desk
from sagaflow.workflows.locking import Locking

T = TypeVar("T")

ROOT = "/"
# Temporal refuses a workflow with 2,000 pending activities or children, and would retry that for ever.
_MOST_AT_ONCE = 400
_PIVOT_IS_ALONE = "The pivot must not run beside other work. Let the branches end first."
_scope: ContextVar[str] = ContextVar("scope", default=ROOT)
_in_pivot: ContextVar[bool] = ContextVar("in_pivot", default=False)


class Saga:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.recovery: Recovery = "forward"
        self.pivot: Literal["ahead", "in flight", "passed"] = "ahead"
        self.locking = Locking(desk)
        self.paused = False
        self.stopping = False
        self._at_work: dict[asyncio.Future[Any], str] = {}
        self._closed_scopes: list[str] = []
        # Scopes that may be half done. If the skill catches the error and goes on, they are compensated first.
        self._in_doubt: dict[str, asyncio.Task[Any] | None] = {}
        self._unwinding = asyncio.Lock()
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)
        self._crossing: asyncio.Task[Any] | None = None
        self._has_steps = False

    async def act(self, action: Callable[[], Awaitable[T]]) -> T:
        """Run one action of the skill, so that it can be found and stopped."""
        scope, info = _scope.get(), workflow.info()
        if self.paused:
            await workflow.wait_condition(lambda: not self.paused)
        self._stop_if_halted(scope)
        await self.settle(lambda _, owner: owner is None or owner is asyncio.current_task() or owner.done())
        self._stop_if_halted(scope)
        if self.pivot == "in flight" and not _in_pivot.get():
            raise SkillError(_PIVOT_IS_ALONE)
        too_long = info.get_current_history_length() > MAX_RUN_HISTORY_EVENTS
        if too_long or info.get_current_history_size() > MAX_RUN_HISTORY_BYTES:
            raise LimitExceeded("The run has taken more actions than one run may (about 3,000). Split the work.")

        async def in_its_turn() -> T:
            async with self._places:
                return await action()

        task = asyncio.create_task(in_its_turn())
        self._at_work[task] = scope
        try:
            return await stoppable(task)
        finally:
            del self._at_work[task]

    async def act_with_effects(
        self, name: str, action: Callable[[str], Awaitable[T]], succeeded: Callable[[T], bool]
    ) -> T:
        """Like `act`, for an action that may log steps under the scope that it is given."""
        scope, in_doubt = f"{_scope.get()}{name}/", True
        self._has_steps = True
        try:
            result = await self.act(lambda: action(scope))
            in_doubt = not succeeded(result)
            return result
        finally:
            if in_doubt:
                self._in_doubt[scope] = asyncio.current_task()

    async def step(self, call: StepCall, recovery: Recovery, pivot: bool) -> str:
        kind = self._kind(call, recovery, pivot)
        key = self._desk.key("step")

        def drive(scope: str) -> Awaitable[StepOutcome]:
            self._desk.note("note", f"Step {call.name}")
            job = StepJob(
                run=self._desk.run_id,
                key=key,
                call=call,
                kind=kind,
                actor="skill",
                scope=scope,
                locks=self.locking.names,
            )
            if self.pivot == "passed" or (recovery == "forward" and not pivot):
                return drive_step(self._desk, job, ask_on=("failed", "refused"))
            # Only a person can find out whether a pivot that never reported took effect.
            return drive_step(self._desk, job, ask_on=("failed",) if pivot else ())

        def perform() -> Awaitable[StepOutcome]:
            return self.act_with_effects(key, drive, lambda outcome: outcome.state != "failed")

        outcome = await (self.cross(perform, lambda end: end.state in ("done", "skipped")) if pivot else perform())
        if outcome.state == "failed":
            raise StepFailed(f"The step {call.name} failed {call.retry.attempts} times: {outcome.text}")
        if outcome.state in ("refused", "conflict"):
            raise (VersionConflict if outcome.state == "conflict" else PermanentError)(
                outcome.text or f"{call.name} refused"
            )
        return outcome.text

    async def cross(self, attempt: Callable[[], Awaitable[T]], succeeded: Callable[[T], bool]) -> T:
        """Try the point of no return. It cannot be cancelled while its outcome is open."""
        await self.settle(lambda *_: True)
        await workflow.wait_condition(lambda: not self.paused)
        if self.stopping:
            raise asyncio.CancelledError
        if not all(task.done() for task in self._at_work) or self.pivot == "in flight":
            raise SkillError(_PIVOT_IS_ALONE)
        before, self.pivot = self.pivot, "in flight" if self.pivot == "ahead" else self.pivot

        async def try_it() -> T:
            _in_pivot.set(True)
            passed = False
            try:
                result = await attempt()
                passed = succeeded(result)
                return result
            finally:
                self.pivot = "passed" if passed else before

        crossing = asyncio.create_task(try_it())
        self._crossing = crossing
        return await uninterrupted(crossing)

    def give_up_pivot(self) -> None:
        """On a person's word that a pivot which never reported had no effect."""
        if self._crossing:
            self._crossing.cancel()

    async def scoped(self, work: Callable[[], Awaitable[T]]) -> T:
        scope = f"{_scope.get()}scope{self._desk.count('scope')}/"
        token = _scope.set(scope)
        try:
            result = await work()
        except Exception:
            await uninterrupted(self.unwind(scope))
            raise
        except asyncio.CancelledError:
            # The skill's own timeout, perhaps, after which it may go on.
            await uninterrupted(self.halt(scope))
            if self.pivot == "ahead":
                self._in_doubt[scope] = asyncio.current_task()
            raise
        finally:
            _scope.reset(token)
        await self.settle(lambda doubted, _: doubted.startswith(scope))
        return result

    async def settle(self, chosen: Callable[[str, "asyncio.Task[Any] | None"], bool]) -> None:
        """Compensate those of the actions in doubt that the skill has gone on from."""
        for scope in reversed([scope for scope, owner in self._in_doubt.items() if chosen(scope, owner)]):
            if not self.stopping and scope in self._in_doubt:
                del self._in_doubt[scope]
                await uninterrupted(self._compensate(scope, even_past_pivot=True))

    async def halt(self, scope: str) -> None:
        """When this returns, nothing under the scope is running, and nothing more can start there."""
        if self.pivot == "in flight":
            await workflow.wait_condition(lambda: self.pivot != "in flight")
        self._closed_scopes.append(scope)
        await stop([task for task, where in self._at_work.items() if where.startswith(scope)])

    async def unwind(self, scope: str) -> None:
        await self.halt(scope)
        # Once the whole run is stopping, one pass over the root keeps the order.
        if scope == ROOT or not self.stopping:
            await self._compensate(scope)

    def assume_steps(self) -> None:
        """For a run that takes over from an earlier workflow, whose steps only the log knows."""
        self._has_steps = True

    async def _compensate(self, scope: str, even_past_pivot: bool = False) -> None:
        if not self._has_steps or (self.pivot == "passed" and not even_past_pivot):
            return
        async with self._unwinding:
            run_id = self._desk.run_id
            if jobs := await local(Steps.to_compensate, run_id, scope):
                await local(Records.set_compensating, run_id, True, False)
                for job in jobs:
                    await self._compensate_under_its_locks(job)
                if not self.stopping:
                    await local(Records.set_compensating, run_id, False, False)

    async def _compensate_under_its_locks(self, job: StepJob) -> None:
        if job.locks:
            try:
                async with self.locking.block(job.locks, lambda action: action()):
                    await compensate(self._desk, job)
                return
            except LockCycle:
                self._desk.note("note", f"{job.name} runs without its locks, since waiting for them would deadlock.")
        await compensate(self._desk, job)

    def _stop_if_halted(self, scope: str) -> None:
        if self.stopping or any(scope.startswith(closed) for closed in self._closed_scopes):
            raise asyncio.CancelledError

    def _kind(self, call: StepCall, recovery: Recovery, pivot: bool) -> StepKind:
        if pivot:
            if self.pivot != "ahead":
                raise SkillError(f"{call.name} would be a second pivot. A run has one point of no return.")
            return "pivot"
        if call.read_only:
            return "read"
        if self.pivot == "passed":
            return "retryable"
        if call.compensation:
            return "compensable"
        if "backward" in (recovery, self.recovery):
            raise SkillError(
                f"The step {call.name} comes before the pivot of a backward saga, and has no compensation. "
                f"Give it one with @{call.name}.undo, or declare it with @step(read_only=True)."
            )
        return "retryable"
