"""Actions that runs and agents both take: a step with its retries, a call on a workspace, and a child agent."""

import asyncio
from itertools import count
from typing import Literal

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from sagaflow.activities.messages import StepJob, StepOutcome, WorkspaceJob
from sagaflow.activities.project import Project
from sagaflow.activities.records import Records
from sagaflow.activities.steps import Steps
from sagaflow.domain.controls import workflow_id
from sagaflow.domain.conversation import Json
from sagaflow.domain.errors import SagaFlowError, WorkspaceError
from sagaflow.domain.spec import AgentOutcome, AgentTask, RunContext
from sagaflow.domain.text import duration, one_line
from sagaflow.workflows.agent_state import AgentState
from sagaflow.workflows.calls import TASK_TIMEOUT, local, remote, stop, stoppable, uninterrupted
from sagaflow.workflows.desk import Desk

NO_SANDBOX = "No sandbox works on this machine (`sagaflow doctor` says why). Run this command without one?"


async def drive_step(
    desk: Desk, job: StepJob, ask_on: tuple[Literal["failed", "refused", "conflict"], ...]
) -> StepOutcome:
    """Try a step until it ends for good. The endings in `ask_on` go to a person, who retries or skips it."""
    retry, tries = job.call.retry, 0
    for attempt in count(job.first_attempt):
        try:
            outcome = await remote(Steps.run_step, job, attempt)
        except SagaFlowError as error:
            outcome = StepOutcome(state="failed", text=str(error))
        tries += 1
        if outcome.state == "failed" and tries < retry.attempts:
            wait = retry.wait_after(tries)
            desk.note("retry", f"{job.name} failed; trying again in {duration(wait)}: {outcome.text}")
            await workflow.sleep(max(wait, 0.001))
        elif outcome.state not in ask_on:
            break
        else:
            what = "compensation" if job.undoes else "step"
            reason = (
                f"The {what} {job.name} cannot succeed: {one_line(outcome.text, 200)} (`resolve --retry` or `--skip`)"
            )
            reason += " If it surely had no effect, `cancel` compensates the rest." * (job.kind == "pivot")
            decision = await desk.ask("intervention", reason, f"{outcome.text}\n\n{job.call.arguments}", job.undoes)
            if decision.choice == "skip":
                return StepOutcome(state="skipped")
            tries = 0
    return outcome


async def compensate(desk: Desk, job: StepJob) -> None:
    desk.note("note", f"Compensating {job.call.name} with {job.name}")
    await drive_step(desk, job, ask_on=("failed", "refused", "conflict"))


async def use_workspace(desk: Desk, method: str, arguments: Json) -> str:
    job = WorkspaceJob(run=desk.run_id, key=desk.key("use"), method=method, arguments=arguments)
    if result := await remote(Project.use_workspace, job):
        return result
    if (await desk.ask("approval", NO_SANDBOX, arguments["command"])).choice != "approve":
        raise WorkspaceError(f"You declined to run `{one_line(arguments['command'])}` without a sandbox.")
    return await remote(Project.use_workspace, job.model_copy(update={"approved": True}))


async def run_agent(run: RunContext, agent_id: str, task: AgentTask, scope: str) -> AgentOutcome:
    starting = asyncio.create_task(
        workflow.start_child_workflow(
            "Agent",
            AgentState.begin(run, agent_id, task, scope, workflow.time()),
            id=workflow_id(run.id, agent_id),
            result_type=AgentOutcome,
            task_timeout=TASK_TIMEOUT,
        )
    )
    try:
        await uninterrupted(starting)
    except asyncio.CancelledError:
        await stop([starting.result()])
        raise
    try:
        outcome: AgentOutcome = await stoppable(starting.result())
    except ChildWorkflowError as error:
        cause = f"its workflow ended from outside: {error.cause}"
        await local(Records.lose_agent, run.id, agent_id, cause)
        return AgentOutcome(id=agent_id, error=cause)
    return outcome
