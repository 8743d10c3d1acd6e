"""How workflow code calls activities, and waits for things that must not be left half stopped."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from sagaflow.domain import errors

P = ParamSpec("P")
T = TypeVar("T")

# A workflow task that a killed worker held is lost for this long.
TASK_TIMEOUT = timedelta(seconds=5)

# Only a lost worker and a passing fault of this machine get here, so there is no limit.
_RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=50), maximum_interval=timedelta(seconds=10))
_HEARTBEAT_TIMEOUT = timedelta(seconds=20)


async def local(method: Callable[Concatenate[Any, P], Awaitable[T]], /, *args: P.args, **_: P.kwargs) -> T:
    """A quick activity in this worker. It is never cut short."""
    handle = workflow.start_local_activity(
        method, args=args, start_to_close_timeout=timedelta(minutes=5), retry_policy=_RETRY
    )
    return await _with_own_errors(uninterrupted(handle))  # type: ignore[no-any-return]


async def remote(method: Callable[Concatenate[Any, P], Awaitable[T]], /, *args: P.args, **_: P.kwargs) -> T:
    """An activity that may be long. If this is cancelled, it waits until the activity has really stopped."""
    return await on_queue("", method, *args)


async def committed(method: Callable[Concatenate[Any, P], Awaitable[T]], /, *args: P.args, **_: P.kwargs) -> T:
    """A quick activity that is never cut short, and that runs only once Temporal has recorded what led to it.

    A local one may run for a workflow task that a crash then erases. A gate must not open or close on such grounds.
    """
    return await uninterrupted(on_queue("", method, *args))


async def on_queue(queue: str, method: Callable[..., Awaitable[T]], *args: Any) -> T:
    return await _start(method, args, queue, workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED)  # type: ignore[no-any-return]


async def idle(method: Callable[Concatenate[Any, P], Awaitable[None]], /, *args: P.args, **_: P.kwargs) -> None:
    """An activity that only waits, so that a cancel need not wait for it."""
    await _start(method, args, "", workflow.ActivityCancellationType.TRY_CANCEL)


async def stoppable(work: Awaitable[T]) -> T:
    """If this is cancelled, cancel the work, and wait for its end before passing the cancel on."""
    task = asyncio.ensure_future(work)
    try:
        await workflow.wait([task])
    except asyncio.CancelledError:
        await stop([task])
        raise
    return task.result()


async def uninterrupted(work: Awaitable[T]) -> T:
    """If this is cancelled, let the work finish before passing the cancel on."""
    task = asyncio.ensure_future(work)
    if await _outwait([task]):
        raise asyncio.CancelledError
    return task.result()


async def stop(tasks: Iterable["asyncio.Future[Any]"]) -> None:
    unfinished = [task for task in tasks if not task.done()]
    for task in unfinished:
        task.cancel()
    await _outwait(unfinished)


async def together(*work: Coroutine[Any, Any, T]) -> list[T]:
    """Like `asyncio.gather`, but nothing is left running after an error or a cancel."""
    if len(work) == 1:
        return [await work[0]]
    tasks = [asyncio.create_task(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await stop(tasks)


async def _outwait(tasks: list["asyncio.Future[Any]"]) -> bool:
    """Returns whether the caller was cancelled meanwhile."""
    cancelled = False
    for task in tasks:
        while not task.done():
            try:
                await workflow.wait([task])
            except asyncio.CancelledError:
                cancelled = True
        if not task.cancelled():
            task.exception()  # marks it as seen
    return cancelled


async def _start(method: Any, args: Any, queue: str, cancellation: workflow.ActivityCancellationType) -> Any:
    handle = workflow.start_activity(
        method,
        args=args,
        task_queue=queue or None,
        start_to_close_timeout=timedelta(days=365),
        heartbeat_timeout=_HEARTBEAT_TIMEOUT,
        retry_policy=_RETRY,
        cancellation_type=cancellation,
    )
    return await _with_own_errors(stoppable(handle))


async def _with_own_errors(work: Awaitable[Any]) -> Any:
    try:
        return await work
    except ActivityError as error:
        failure: BaseException = error.cause or error
    except ApplicationError as error:
        failure = error
    kind = getattr(errors, getattr(failure, "type", None) or "", errors.SagaFlowError)
    raise kind(getattr(failure, "message", str(failure)))
