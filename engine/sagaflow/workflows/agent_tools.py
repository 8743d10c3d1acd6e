"""Carries out the tool calls of one reply."""

import asyncio
import json
from itertools import groupby
from typing import Any

from pydantic import ValidationError

from sagaflow.activities.messages import ModelOutcome, StepJob, ToolCall, ToolDone, ToolJob
from sagaflow.activities.project import Project
from sagaflow.activities.records import Records
from sagaflow.activities.steps import Steps
from sagaflow.activities.tools import Tools
from sagaflow.authoring.references import resolve
from sagaflow.authoring.steps import StepFunction
from sagaflow.domain import tools
from sagaflow.domain.conversation import Json, tool_result
from sagaflow.domain.limits import MAX_AGENT_DEPTH, MAX_CALLS_PER_TURN, TOO_MANY_AGENTS
from sagaflow.domain.permissions import tool_name
from sagaflow.domain.project import EDIT_TOOLS, READ_TOOLS
from sagaflow.domain.records import Doing, StepKind
from sagaflow.domain.settings import explain
from sagaflow.domain.spec import StepTool
from sagaflow.domain.text import head_and_tail, one_line
from sagaflow.workflows.actions import NO_SANDBOX, compensate, drive_step, run_agent, use_workspace
from sagaflow.workflows.agent_desk import AgentDesk, Interrupted
from sagaflow.workflows.calls import local, remote, together

_LONGEST_RESULT = 100_000


class Toolbox:
    def __init__(self, desk: AgentDesk) -> None:
        self._desk = desk
        self._state = desk.state
        self._task = desk.state.task
        self._steps = {tool.declaration["name"]: tool for tool in self._task.steps}
        granted = set(map(tool_name, self._task.tools))
        if desk.agent_id.count(".") + 1 >= MAX_AGENT_DEPTH:
            granted.discard("Agent")
        self.built_in = [name for name in tools.BUILT_IN_TOOLS if name in granted]
        self._edits = any(name in EDIT_TOOLS and name not in READ_TOOLS for name in self.built_in)
        self._children: dict[str, str] = {}

    async def run(self, reply: ModelOutcome) -> list[Json]:
        """Calls run in the model's order. Neighbours that only read, and neighbours that start agents, run at once."""
        results: list[Json] = []
        allowed, excess = reply.calls[:MAX_CALLS_PER_TURN], reply.calls[MAX_CALLS_PER_TURN:]
        for kind, grouped in groupby(allowed, lambda call: _company(call.name) or call.id):
            calls = list(grouped)
            if kind == "Agent" and not await local(Records.has_room, self._desk.run_id, len(calls)):
                results += [tool_result(call.id, f"Not run. {TOO_MANY_AGENTS}", is_error=True) for call in calls]
                continue
            for call in calls:
                self._desk.note("tool", call.summary)
            doing: Doing = "agents" if kind == "Agent" else "tool"
            detail = calls[0].summary + (f" and {len(calls) - 1} more" if calls[1:] else "")
            self._desk.doing(doing, detail)
            on_project = calls[0].name in EDIT_TOOLS and calls[0].name in self.built_in  # these save as they start
            while not on_project and await self._desk.save():
                await self._desk.wait_while("The run is paused.", "pause")
                self._desk.doing(doing, detail)
            if kind == "Agent" and "Agent" in self.built_in:
                await self._name_children(calls)
            results += await together(*(self._call(call, reply) for call in calls))
        too_many = f"Not run: one turn may make at most {MAX_CALLS_PER_TURN} calls."
        return results + [tool_result(call.id, too_many, is_error=True) for call in excess]

    async def _name_children(self, calls: list[ToolCall]) -> None:
        self._children = {call.id: f"{self._desk.agent_id}.{self._desk.count('child')}" for call in calls}
        if self._edits:
            forks = {"name": self._task.workspace, "new": list(self._children.values())}
            await use_workspace(self._desk, "fork_each", forks)

    async def _call(self, call: ToolCall, reply: ModelOutcome) -> Json:
        try:
            if call.name in self._steps:
                done = await self._step(call, self._steps[call.name], reply.text)
            elif call.name not in self.built_in:
                known = ", ".join([*self.built_in, *self._steps]) or "none"
                done = _done(call, f"There is no tool {call.name}. Your tools: {known}.", is_error=True)
            elif call.name == "Agent":
                done = await self._delegate(call)
            else:
                done = await self._on_project(call, reply.head)
        except _BadCall as error:
            done = _done(call, f"Bad arguments: {error}", is_error=True)
        self._desk.note("error" if done.is_error else "result", done.preview)
        return done.block

    async def _on_project(self, call: ToolCall, reply: str) -> ToolDone:
        job = ToolJob(
            run=self._desk.run_id,
            key=self._desk.key("tool"),
            workspace=self._task.workspace,
            reply=reply,
            call_id=call.id,
            rules=self._task.tools,
            readable=self._task.readable,
        )
        while True:
            try:
                done = await self._desk.interruptible(lambda: self._attempt(job))
            except Interrupted:
                self._desk.doing("tool", call.summary)
                continue
            if done.unfinished == "paused":
                await self._desk.wait_while("The run is paused.", "pause")
                self._desk.doing("tool", call.summary)
                continue
            if not done.unsandboxed:
                return done
            decision = await self._desk.ask("approval", NO_SANDBOX, done.unsandboxed)
            if decision.choice != "approve":
                return _done(call, f"The user declined this command. {decision.text}", is_error=True)
            job.approved = True

    async def _attempt(self, job: ToolJob) -> ToolDone:
        try:
            done = await local(Tools.start_tool, self._desk.take_update(self._state.record), job)
            return await remote(Tools.finish_tool, job) if done.unfinished == "running" else done
        except asyncio.CancelledError:
            await local(Tools.stop_tool, job)  # the cancel may have come between the two
            raise

    async def _step(self, call: ToolCall, tool: StepTool, said: str) -> ToolDone:
        step: StepFunction[..., Any] = resolve(tool.target)
        try:
            step_call = step.call_by_agent(call.arguments, tool.bound, one_line(said))
        except ValidationError as error:
            raise _BadCall(explain(error)) from None
        if step.needs_approval:
            question = f"May {self._task.name} call {step.name}? {one_line(step_call.why, 200)}"
            decision = await self._desk.ask("approval", question, step_call.arguments)
            if decision.choice != "approve":
                return _done(call, f"The user declined this call. {decision.text}", is_error=True)
        kind: StepKind = "read" if step.read_only else "compensable" if step.compensation else "irreversible"
        key = self._desk.key("step")
        scope = f"{self._state.scope}{key}/"
        job = StepJob(
            run=self._desk.run_id,
            key=key,
            call=step_call,
            kind=kind,
            actor=self._desk.agent_id,
            scope=scope,
            locks=self._task.locks,
        )
        outcome = await drive_step(self._desk, job, ask_on=())
        if outcome.state == "failed":
            # It may be half done, and the agent will go on as if it had not happened.
            await self._take_back(scope)
        lead = {"done": "", "refused": "Refused: ", "conflict": "Version conflict; read it again, then retry: "}
        return _done(call, lead.get(outcome.state, "Failed: ") + outcome.text, is_error=outcome.state != "done")

    async def _take_back(self, scope: str) -> None:
        for job in await local(Steps.to_compensate, self._desk.run_id, scope):
            await compensate(self._desk, job)

    async def _delegate(self, call: ToolCall) -> ToolDone:
        try:
            wanted = tools.Agent.model_validate({"description": "agent"} | call.arguments)
        except ValidationError as error:
            raise _BadCall(explain(error)) from None
        desk, own = self._desk, self._task.workspace
        child, edits = self._children[call.id], self._edits
        changes = {"name": one_line(wanted.description, 80), "prompt": wanted.prompt, "output": ""}
        task = self._task.model_copy(update=changes | {"workspace": child if edits else own})
        scope = f"{self._state.scope}{child}/"
        outcome = await run_agent(self._state.run, child, task, scope)
        self._state.sources += outcome.sources
        if outcome.error:
            if task.steps:
                await self._take_back(scope)
            return _done(call, f"The agent failed, and none of its edits were merged: {outcome.error}", is_error=True)
        # Most sub-agents only read, and this check costs a fraction of a merge.
        changed = edits and await local(Project.has_own_work, desk.run_id, child)
        if changed and (conflicts := json.loads(await use_workspace(desk, "merge", {"name": own, "source": child}))):
            lost = f"None of its edits were merged, since they conflict with others in: {', '.join(conflicts)}"
            patch = json.loads(await use_workspace(desk, "diff", {"name": child}))
            return _done(
                call, f"{outcome.text}\n\n{lost}\nIts copy differs from the original thus:\n{patch}", is_error=True
            )
        return _done(call, outcome.text)


class _BadCall(Exception):
    pass


def _company(tool: str) -> str:
    return "read" if tool in READ_TOOLS else tool if tool == "Agent" else ""


def _done(call: ToolCall, text: str, is_error: bool = False) -> ToolDone:
    block = tool_result(call.id, head_and_tail(text.strip(), _LONGEST_RESULT), is_error)
    return ToolDone(block=block, preview=head_and_tail(text, 500), is_error=is_error)
