"""The `sagaflow` command."""

import os
import sys


def main() -> None:
    if sys.argv[1:] == ["hook", "session-start"]:
        from sagaflow.delivery.briefing import session_start

        session_start()
        return
    from sagaflow.cli.app import app
    from sagaflow.domain.errors import SagaFlowError
    from sagaflow.domain.text import plain

    try:
        app(prog_name="sagaflow")
    except SagaFlowError as error:
        print(f"sagaflow: {plain(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except (UnicodeError, OverflowError) as error:
        print(f"sagaflow: an argument is not valid UTF-8 text, or is too large a number ({error})", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"sagaflow: {error}", file=sys.stderr)
        sys.exit(1)
    except SystemExit as done:
        # Tearing the interpreter down takes longer than many commands do.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(done.code if isinstance(done.code, int) else 0)
