"""The `sagaflow-tui` command."""

import argparse
import asyncio
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from sagaflow import __version__
from sagaflow.domain.errors import SagaFlowError, UsageError
from sagaflow.domain.text import one_line

if TYPE_CHECKING:
    from sagaflow_tui.app import Dashboard


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. `sagaflow-tui --help` shows the options.")


def run() -> NoReturn:
    try:
        with ExitStack() as cleanup:
            code = _open(_parse(), cleanup)
    except (SagaFlowError, OSError) as error:
        print(f"sagaflow-tui: {one_line(str(error), 1000)}", file=sys.stderr)
        code = getattr(error, "exit_code", 1)
    except KeyboardInterrupt:
        code = 130
    sys.stdout.flush()
    # The feed's threads may be inside a call to Temporal, which the interpreter's own exit would trip over.
    os._exit(code)


def _parse() -> argparse.Namespace:
    parser = _Parser(prog="sagaflow-tui", description="Launch, watch and mend SagaFlow's runs. Press ? for the keys.")
    first = parser.add_mutually_exclusive_group()
    first.add_argument("run", nargs="?", metavar="RUN", help="the run to show: its id, or the start of it")
    first.add_argument("--demo", action="store_true", help="try it on a sample project, with scripted replies")
    parser.add_argument("--theme", metavar="NAME", help="dark, light, high-contrast, or one of your own")
    parser.add_argument("--no-mouse", action="store_true", help="leave the mouse to the terminal")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser.parse_args()


def _open(options: argparse.Namespace, cleanup: ExitStack) -> int:
    from sagaflow.client import Client
    from sagaflow_tui.app import Dashboard
    from sagaflow_tui.theming import Themes

    client = Client(progress=lambda text: app.tell(text))
    themes = Themes(client.paths.config, options.theme)
    run_id = client.run(options.run).id if options.run else ""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError("It needs a terminal. In a script, use `sagaflow list` and `sagaflow show`.")
    if options.demo:
        from sagaflow_tui.demo import Demo

        app = cleanup.enter_context(Demo()).dashboard(themes)
    else:
        try:
            app = Dashboard(client, Path.cwd(), themes=themes, run=run_id)
        except FileNotFoundError:
            raise UsageError("The current folder no longer exists.") from None
    app.call_next(_leave_on_signals, app)
    app.run(mouse=not options.no_mouse)
    # A launch or an apply that is under way must not be cut short.
    for job in list(app.jobs):
        job.join()
    return app.return_code or 0


def _leave_on_signals(app: "Dashboard") -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, app.exit)
