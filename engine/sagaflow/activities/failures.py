"""Decides, in one place, which errors of an activity Temporal should retry."""

import asyncio
import errno
import logging
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from sagaflow.domain.errors import SagaFlowError, StoreError

_LASTING = (errno.E2BIG, errno.EILSEQ, errno.EINVAL, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.ENOTDIR)


class ActivityGuard(Interceptor):
    def __init__(self) -> None:
        self.running: set[tuple[str | None, str]] = set()
        """The workflow id and activity id of each activity that this process is running."""

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Guarded(next, self.running)


class _Guarded(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, running: set[tuple[str | None, str]]) -> None:
        super().__init__(next)
        self._running = running

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info = activity.info()
        self._running.add((info.workflow_id, info.activity_id))
        try:
            return await super().execute_activity(input)
        except asyncio.CancelledError:
            if activity.is_cancelled():
                raise
            raise _expected(
                "It was stopped, for a later attempt or because its run ended.", "Stopped", retry=True
            ) from None
        except (OSError, StoreError) as error:
            if getattr(error, "errno", None) in _LASTING:
                raise _expected(str(error), "SagaFlowError", retry=False) from None
            # A full disk or an unreachable store passes, and must not cost the run its work.
            logging.warning("%s of %s will be retried: %s", info.activity_type, info.workflow_id, error)
            raise _expected(str(error), type(error).__name__, retry=True) from None
        except SagaFlowError as error:
            raise _expected(str(error), type(error).__name__, retry=False) from None
        except Exception as error:
            logging.exception("%s of %s failed", info.activity_type, info.workflow_id)
            message = f"Internal error in {info.activity_type} (see the worker's log): {error!r}"
            raise ApplicationError(message, non_retryable=True) from None
        finally:
            self._running.discard((info.workflow_id, info.activity_id))


def _expected(message: str, kind: str, *, retry: bool) -> ApplicationError:
    """Temporal logs no traceback for these."""
    return ApplicationError(message, type=kind, non_retryable=not retry, category=ApplicationErrorCategory.BENIGN)
