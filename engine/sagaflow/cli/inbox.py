"""`inbox` and `dismiss`."""

import time

import click

from sagaflow.cli.output import confirm, json_option, open_client, print_json, print_table, tell
from sagaflow.domain.errors import UsageError


@click.command()
@click.option("--all", "read_too", is_flag=True, help="Those that were dismissed too.")
@click.option("--limit", type=click.IntRange(0), default=50, help="The most to show (default 50; 0 for all).")
@json_option
def inbox(read_too: bool, limit: int, as_json: bool) -> None:
    """List unread results and runs that need you, newest first."""
    entries = open_client().inbox(unread_only=not read_too, limit=limit + 1 if limit else -1)
    more, entries = limit and len(entries) > limit, entries[: limit or None]
    if as_json:
        print_json(entries)
    elif entries:
        rows = [
            [time.strftime("%m-%d %H:%M", time.localtime(each.at)), each.id, each.status, each.summary]
            for each in entries
        ]
        print_table(["TIME", "RUN", "STATUS", "SUMMARY"], rows)
    else:
        tell("Nothing is unread.")
    if more:
        tell(f"These are the newest {limit}. --limit 0 shows all.")


@click.command()
@click.argument("run", required=False)
@click.option("--all", "everything", is_flag=True, help="Dismiss every entry.")
@json_option
def dismiss(run: str | None, everything: bool, as_json: bool) -> None:
    """Mark a run's inbox entries as read."""
    if everything == (run is not None):
        raise UsageError("Give either a RUN or --all.")
    count = len(open_client().dismiss(run))
    confirm(as_json, f"Dismissed {count}.", dismissed=count)
