"""Keeps long activities alive with heartbeats, and keeps two attempts at one action apart."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from temporalio import activity

from sagaflow.domain.errors import SagaFlowError
from sagaflow.domain.records import Pulse
from sagaflow.domain.text import plain
from sagaflow.store import Store

T = TypeVar("T")

_BEAT_SECONDS = 0.15
# Small enough for a heartbeat never to become a blob.
_TAIL_BYTES = 1900


class Progress:
    """The output of an attempt. Any thread may add to it."""

    def __init__(self) -> None:
        self.output_at: float | None = None
        self.text = ""

    def add(self, text: str) -> None:
        self.output_at = time.time()
        self.text = (self.text + plain(text[-_TAIL_BYTES:])).encode()[-_TAIL_BYTES:].decode(errors="ignore")


class Attempts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: dict[tuple[str, str], tuple[asyncio.Task[Any], asyncio.Event]] = {}

    @asynccontextmanager
    async def only(
        self, run_id: str, key: str, quiet_seconds: float = 1, progress: Progress | None = None
    ) -> AsyncIterator[Progress]:
        """Like `alone`, and heartbeat meanwhile. A cancel arrives by heartbeat, so within `quiet_seconds`."""
        progress = progress or Progress()
        beating = asyncio.create_task(_beat(progress, quiet_seconds))
        try:
            async with self.alone(run_id, key):
                yield progress
        finally:
            beating.cancel()

    @asynccontextmanager
    async def alone(self, run_id: str, key: str) -> AsyncIterator[None]:
        """Stop any earlier attempt under this key, and let a later one stop this."""
        await self.stop(run_id, key)
        if self._store.runs.has_ended(run_id):
            raise SagaFlowError("The run has ended.")
        task, ended = asyncio.current_task(), asyncio.Event()
        assert task
        self._running[run_id, key] = task, ended
        try:
            yield
        finally:
            del self._running[run_id, key]
            ended.set()

    async def stop(self, run_id: str, key: str) -> None:
        while running := self._running.get((run_id, key)):
            running[0].cancel()
            await running[1].wait()

    async def stop_all(self, run_id: str) -> None:
        """When this returns, nothing of the run is at work in this worker, but for the caller."""
        me = asyncio.current_task()
        while keys := [key for (run, key), (task, _) in self._running.items() if run == run_id and task is not me]:
            await asyncio.gather(*(self.stop(run_id, key) for key in keys))


async def in_thread(work: Callable[[], T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Unlike `asyncio.to_thread`, a cancel waits until the thread has really stopped."""
    return await to_the_end(asyncio.ensure_future(asyncio.to_thread(work)), on_cancel)


async def to_the_end(future: "asyncio.Future[T]", on_cancel: Callable[[], object]) -> T:
    cancelled = False
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            cancelled = True
            on_cancel()
    if cancelled:
        _ = future.cancelled() or future.exception()  # marks it as seen
        raise asyncio.CancelledError
    return future.result()


async def _beat(progress: Progress, quiet_seconds: float) -> None:
    """Each heartbeat is a write on the server, so only new text is worth an early one."""
    beat_at, reported = time.monotonic(), ""
    while True:
        await asyncio.sleep(_BEAT_SECONDS if quiet_seconds <= 1 else quiet_seconds)
        if progress.text != reported or time.monotonic() - beat_at >= quiet_seconds:
            beat_at, reported = time.monotonic(), progress.text
            activity.heartbeat(Pulse(time.time(), progress.output_at, reported))
