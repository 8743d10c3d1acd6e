"""Puts the SessionStart hook into Claude Code's settings, and takes it out, leaving all else as it is."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sagaflow.domain.errors import SagaFlowError
from sagaflow.domain.paths import Paths, write_atomically
from sagaflow.store import Store

_OURS = re.compile(r"sagaflow(\.cli)?'? hook session-start")
_UNINSTALLED = "uninstalled"


def settings_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"


def install(store: Store) -> None:
    _edit(lambda _: _command(store.paths))
    store.set_meta("hook", _command(store.paths))


def uninstall(store: Store) -> None:
    _edit(lambda _: None)
    store.set_meta("hook", _UNINSTALLED)


def install_at_first_launch(store: Store, progress: Callable[[str], None]) -> None:
    """Later launches only follow SagaFlow to where it is now installed. A hook that the user removed stays removed."""
    command, known = _command(store.paths), store.meta("hook")
    if known in (command, _UNINSTALLED) or not settings_file().parent.is_dir():
        return
    try:
        # A hook that another root installed is left to that root.
        added = _edit(lambda present: command if present == (known or None) else present)
    except (SagaFlowError, OSError) as error:
        progress(f"The Claude Code hook was not installed: {error}")
        return
    store.set_meta("hook", command)
    if added and not known:
        progress(
            f"Added a hook to {settings_file()}, so that Claude Code tells you of results. "
            "`sagaflow hook uninstall` removes it."
        )


def _command(paths: Paths) -> str:
    root = f"SAGAFLOW_ROOT={shlex.quote(str(paths.config))} " if paths == Paths.under(paths.config) else ""
    return f"{root}{shlex.quote(sys.executable)} -P -m sagaflow.cli hook session-start 2>/dev/null || true"


def _edit(choose: Callable[[str | None], str | None]) -> bool:
    """`choose` maps our present command to the wanted one, with None for no hook. Returns whether the file changed."""
    file = settings_file().resolve()
    text, settings = _read(file)
    groups = settings.get("hooks", {}).get("SessionStart", [])
    ours = [hook for group in groups for hook in group.get("hooks", []) if _OURS.search(str(hook.get("command")))]
    wanted = choose(ours[0]["command"] if ours else None)
    if [hook["command"] for hook in ours] == ([wanted] if wanted else []):
        return False
    kept = []
    for group in groups:
        theirs = [hook for hook in group.get("hooks", []) if hook not in ours]
        if theirs == group.get("hooks", []):
            kept.append(group)
        elif theirs:
            kept.append(group | {"hooks": theirs})
    kept += [{"hooks": [{"type": "command", "command": wanted, "timeout": 5}]}] if wanted else []
    settings.setdefault("hooks", {})["SessionStart"] = kept
    if not kept:
        del settings["hooks"]["SessionStart"]
    if not settings["hooks"]:
        del settings["hooks"]
    indent = re.search(r"\n([ \t]+)", text)
    content = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    write_atomically(
        file, content.encode(errors="backslashreplace"), file.stat().st_mode & 0o777 if file.exists() else 0o600
    )
    return True


def _read(file: Path) -> tuple[str, dict[str, Any]]:
    try:
        text = file.read_text("utf-8-sig") if file.exists() else ""
        settings = json.loads(text) if text.strip() else {}
    except ValueError as error:
        raise SagaFlowError(f"{file} is not valid JSON ({error}), so it was left as it is.") from None
    try:
        groups = settings.get("hooks", {}).get("SessionStart", [])
        fits = isinstance(groups, list) and all(
            isinstance(hook, dict) for group in groups for hook in group.get("hooks", [])
        )
    except (AttributeError, TypeError):
        fits = False
    if not fits:
        raise SagaFlowError(
            f"The hooks in {file} do not have the form that Claude Code reads, so it was left as it is."
        )
    return text, settings
