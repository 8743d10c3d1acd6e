"""Acts out a saga that is given as data. Each effect is a line in a ledger.

A node is a step's name, a list (a sequence), or one of {"parallel": [...]}, {"nested": node}, {"savepoint": node},
{"try": node}, {"gather": [...]}, {"timeout": [how, node]}, {"hurried": name},
{"lock": [names, node]}, {"pivot": name}, {"bare": name}, {"approve": text} and {"ask": text}.
Files beside the ledger steer an action: NAME.refuse, NAME.conflict, NAME.break, NAME.once, NAME.hang and NAME.exit.
"""

import asyncio
import contextlib
import json
import os
import time
from pathlib import Path

from pydantic import BaseModel

from sagaflow import PermanentError, Retry, Run, SagaFlowError, Step, VersionConflict, skill, step

QUICK = Retry(attempts=2, first_wait=0.01)


class Plan(BaseModel):
    plan: str
    ledger: Path


def act(ctx, ledger, name):
    def marked(suffix):
        return ledger.with_name(f"{name}.{suffix}").exists()

    if marked("once"):
        ledger.with_name(f"{name}.once").unlink()
        raise PermanentError(f"{name} was refused once")
    if marked("refuse"):
        raise PermanentError(f"{name} was refused")
    if marked("conflict"):
        raise VersionConflict(f"{name} is out of date")
    if marked("exit"):
        os._exit(7)
    line = f"{name} {ctx.idempotency_key} {ctx.result}\n"
    with ledger.open("a+") as file:
        file.seek(0)
        if line not in file.read():
            file.write(line)
    if marked("break"):
        raise RuntimeError(f"{name} broke on <caf\udce9>")
    while marked("hang") and not (ctx.stopping.is_set() and not marked("deaf")):
        ledger.with_name(f"{name}.pid").write_text(str(os.getpid()))
        time.sleep(0.01)


@step(retry=QUICK)
def effect(ctx: Step, ledger: Path, name: str) -> str:
    act(ctx, ledger, name)
    return f"receipt-{name}"


@effect.undo
async def take_back(ctx: Step, ledger: Path, name: str) -> None:
    act(ctx, ledger, f"-{name}")


@step(retry=QUICK)
async def final(ctx: Step, ledger: Path, name: str) -> None:
    await asyncio.to_thread(act, ctx, ledger, name)


@step(retry=QUICK, timeout=1)
def hurried(ctx: Step, ledger: Path, name: str) -> None:
    act(ctx, ledger, name)


@hurried.undo
def unhurry(ctx: Step, ledger: Path, name: str) -> None:
    act(ctx, ledger, f"-{name}")


async def perform(run: Run, plan, node):
    match node:
        case str():
            await run.do(effect, plan.ledger, node)
        case list():
            for each in node:
                await perform(run, plan, each)
        case {"parallel": branches}:
            await run.parallel(*(perform(run, plan, each) for each in branches))
        case {"gather": branches}:
            await asyncio.gather(*(perform(run, plan, each) for each in branches))
        case {"nested": inner}:
            await run.call(backward, Plan(plan=json.dumps(inner), ledger=plan.ledger))
        case {"savepoint": inner}:
            await run.savepoint(lambda: perform(run, plan, inner), tries=2)
        case {"try": inner}:
            try:
                await perform(run, plan, inner)
            except SagaFlowError as error:
                run.log(f"caught {type(error).__name__}")
        case {"timeout": [how, inner]}:
            with contextlib.suppress(TimeoutError):
                if how == "wait_for":
                    await asyncio.wait_for(perform(run, plan, inner), 2)
                else:
                    async with asyncio.timeout(2):
                        await perform(run, plan, inner)
        case {"lock": [names, inner]}:
            async with run.lock(*names):
                await perform(run, plan, inner)
        case {"pivot": name}:
            await run.pivot(final, plan.ledger, name)
        case {"bare": name}:
            await run.do(final, plan.ledger, name)
        case {"hurried": name}:
            await run.do(hurried, plan.ledger, name)
        case {"approve": question}:
            if not await run.approve(question, "the details"):
                raise PermanentError("It was not approved.")
        case {"ask": question}:
            await run.do(effect, plan.ledger, await run.ask(question))
        case _:
            raise KeyError(node)


@skill("backward", recovery="backward")
async def backward(run: Run, plan: Plan) -> str:
    await perform(run, plan, json.loads(plan.plan))
    return "All done."
