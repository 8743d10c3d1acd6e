"""Desktop notifications. They are a courtesy: one that fails or hangs affects nothing."""

import html
import json
import logging
import os
import subprocess
import sys
import threading

from sagaflow.domain.errors import SagaFlowError
from sagaflow.domain.settings import load_settings
from sagaflow.store import Store

_SESSION = ("PATH", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR")
_MOST_AT_ONCE = 3
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


def remember_desktop(store: Store) -> None:
    """The daemon may have been started from another login, so each launch says where the user is now."""
    session = {name: os.environ[name] for name in _SESSION if name in os.environ}
    # A launch over ssh has no desktop, and must not make us forget the one that there is.
    if (len(session) > 1 or not store.meta("desktop")) and json.dumps(session) != store.meta("desktop"):
        store.set_meta("desktop", json.dumps(session))


def announce(store: Store) -> None:
    """Notify of the inbox entries that are new, and return at once."""
    if entries := store.inbox.take_unannounced():
        notices = [(f"SagaFlow: {entry.skill} {entry.status}", entry.summary) for entry in entries]
        if len(notices) > _MOST_AT_ONCE:
            notices = [("SagaFlow", f"There is news of {len(entries)} runs in the inbox.")]
        threading.Thread(target=_send, args=(store, notices), daemon=True).start()


def command_for(title: str, text: str, platform: str = sys.platform) -> list[str]:
    if platform == "darwin":
        return ["osascript", *(word for line in _APPLESCRIPT for word in ("-e", line)), title, text]
    # notify-send reads backslash escapes in the body, and notification servers read markup.
    return ["notify-send", "--app-name=SagaFlow", "--", title, html.escape(text, quote=False).replace("\\", "\\\\")]


def _send(store: Store, notices: list[tuple[str, str]]) -> None:
    try:
        if load_settings(store.paths).notifications:
            environment = os.environ | json.loads(store.meta("desktop") or "{}") | {"LC_ALL": "C.UTF-8"}
            for notice in notices:
                quiet = subprocess.DEVNULL
                subprocess.run(
                    command_for(*notice), env=environment, stdin=quiet, stdout=quiet, stderr=quiet, timeout=10
                )
    except (OSError, subprocess.TimeoutExpired, SagaFlowError) as error:
        logging.debug("No notification was sent: %s", error)
