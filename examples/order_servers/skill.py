"""Three agents fill an order in a SQLite shop. If provisioning fails, the stock and the money come back."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sagaflow import PermanentError, Prompts, Run, Step, skill, step

PROMPTS = Prompts(__file__)


def book(ctx: Step, shop: Path, account: str, amount: int) -> None:
    """Change a balance once, however often the step runs: the key and the change are one row."""
    with closing(sqlite3.connect(shop)) as database, database:
        database.execute("INSERT OR IGNORE INTO ledger VALUES (?, ?, ?)", (ctx.idempotency_key, account, amount))
        if database.execute("SELECT sum(amount) FROM ledger WHERE account = ?", (account,)).fetchone()[0] < 0:
            raise PermanentError(f"There is not enough {account}.")


def reverse(ctx: Step, shop: Path) -> None:
    """Take back what the step booked, if it got that far."""
    with closing(sqlite3.connect(shop)) as database, database:
        database.execute(
            "INSERT OR IGNORE INTO ledger SELECT ?, account, -amount FROM ledger WHERE key = ?",
            (ctx.idempotency_key, ctx.step_key),
        )


@step
def reserve(ctx: Step, shop: Path, servers: int) -> None:
    """Take servers out of stock."""
    book(ctx, shop, "stock", -servers)


@reserve.undo
def release(ctx: Step, shop: Path, servers: int) -> None:
    reverse(ctx, shop)


@step
def charge(ctx: Step, shop: Path, dollars: int) -> None:
    """Charge the buyer."""
    book(ctx, shop, "money", -dollars)


@charge.undo
def refund(ctx: Step, shop: Path, dollars: int) -> None:
    reverse(ctx, shop)


@step
def install(ctx: Step, shop: Path, servers: int) -> None:
    """Put servers into the rack."""
    book(ctx, shop, "rack space", -servers)


@install.undo
def uninstall(ctx: Step, shop: Path, servers: int) -> None:
    reverse(ctx, shop)


@step(read_only=True)
def booked(ctx: Step, shop: Path) -> dict[str, int]:
    with closing(sqlite3.connect(shop)) as database:
        sql = "SELECT account, -sum(amount) FROM ledger WHERE instr(key, ?) = 1 GROUP BY account"
        return dict(database.execute(sql, (ctx.run_id,)).fetchall())


@skill("order-servers", recovery="backward")
async def order_servers(run: Run, shop: Path, servers: int = 2) -> str:
    team = [
        ("inventory", reserve, "stock", servers),
        ("finance", charge, "money", servers * 100),
        ("provisioning", install, "rack space", servers),
    ]
    async with run.lock(f"shop {shop}"):
        for role, tool, account, due in team:
            said = await run.agent(role, PROMPTS("clerk", role=role, servers=servers), tools=[tool.bind(shop=shop)])
            # Believe the database, not the agent.
            if (await run.do(booked, shop)).get(account) != due:
                raise PermanentError(f"The {role} agent did not do its part: {said}")
    return f"{servers} servers are ready."
