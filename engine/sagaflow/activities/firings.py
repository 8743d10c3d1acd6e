"""Launches the run that a schedule is due for."""

import asyncio
import hashlib
import sys
import time

from temporalio import activity

from sagaflow.activities.host import Host


class Firings:
    def __init__(self, host: Host) -> None:
        self._host = host

    @activity.defn
    async def fire(self, schedule_id: str, due: float) -> None:
        store = self._host.store
        async with self._host.attempts.only(schedule_id, "fire"):
            schedule = store.schedules.find(schedule_id)
            # After a long sleep, the first of the missed firings stands for all of them.
            if schedule is None or schedule.paused or not schedule.last_at < due < time.time() + 60:
                return
            if any(run.id == schedule.last_run and not run.needs_person for run in store.runs.open()):
                return
            suffix = hashlib.sha256(f"{store.meta('host')} {schedule_id}".encode()).hexdigest()[:4]
            run_id = f"{schedule.skill}-{time.strftime('%Y%m%d-%H%M%S', time.localtime(due))}-{suffix}"
            # A launch imports the skill and copies the project, which is no work for the worker's own process.
            command = [sys.executable, "-P", "-m", "sagaflow.client.firing", schedule_id, run_id]
            process = await asyncio.create_subprocess_exec(*command, *map(str, store.paths))
            try:
                if await process.wait():
                    raise OSError(f"The launch of {run_id} ended with code {process.returncode}.")
            finally:
                if process.returncode is None:
                    process.kill()
