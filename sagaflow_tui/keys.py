"""Every action and its keys. The dispatch, the footer, the palette, the help and the docs all come from here."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Action(NamedTuple):
    id: str
    keys: str
    """Separated by spaces."""
    label: str
    help: str


GROUPS = {
    "Move": [
        Action("down", "j down", "down", "Move down"),
        Action("up", "k up", "up", "Move up"),
        Action("page_down", "pagedown space ctrl+d", "page", "Move down a page"),
        Action("page_up", "pageup ctrl+u", "page up", "Move up a page"),
        Action("top", "g home", "top", "Go to the top"),
        Action("bottom", "G end", "follow", "Go to the end, and follow a stream"),
        Action("open", "enter", "open", "Open what is selected"),
        Action("back", "escape", "back", "Go back, or clear the filter"),
        Action("next_pane", "tab", "pane", "Go to the next pane"),
        Action("previous_pane", "shift+tab", "pane", "Go to the previous pane"),
        Action("next_tab", "] l right", "tab", "Show the run's next tab"),
        Action("previous_tab", "[ h left", "tab", "Show the run's previous tab"),
    ],
    "Anywhere": [
        Action("runs", "1", "runs", "Show the runs"),
        Action("inbox", "2", "inbox", "Show the inbox"),
        Action("skills", "3", "skills", "Show the skills"),
        Action("schedules", "4", "schedules", "Show the schedules"),
        Action("health", "5", "health", "Show health and spend"),
        Action("problem", "!", "next problem", "Jump to the next thing that needs you"),
        Action("new", "n", "new", "Launch a skill"),
        Action("filter", "/", "filter", "Filter the list"),
        Action("copy", "y", "copy", "Copy what is selected"),
        Action("zoom", "z", "zoom", "Give the pane the whole screen"),
        Action("theme", "T", "theme", "Choose a theme"),
        Action("restart", "R", "restart", "Start or restart the daemon"),
        Action("palette", ": ctrl+p", "commands", "Open the command palette"),
        Action("help", "?", "help", "Show the keys"),
        Action("quit", "q ctrl+c", "quit", "Quit; runs go on"),
    ],
    "A run": [
        Action("answer", "a", "answer", "Answer what the run waits for"),
        Action("inspect", "i", "inspect", "Inspect the agent: why is it stuck?"),
        Action("retry", "r", "retry", "Retry the agent's call or command now"),
        Action("steer", "s", "steer", "Steer the agent or, from the list of runs, all of them"),
        Action("skip", "S", "skip", "Skip the agent"),
        Action("pause", "p", "pause", "Pause or resume the run or schedule"),
        Action("budget", "b", "budget", "Change the run's budget"),
        Action("cancel", "c", "cancel", "Cancel the run and compensate its steps"),
        Action("terminate", "X", "terminate", "Terminate the run with no compensation"),
        Action("apply", "A", "apply", "Apply the changes that an ended run kept"),
        Action("undo", "U", "undo", "Undo the changes that the run applied"),
        Action("again", "N", "again", "Launch again with the same inputs"),
        Action("edit", "e", "edit", "Open the finding, file or report in your editor"),
    ],
    "Inbox and schedules": [
        Action("go_to_run", "o", "go to run", "Go to the entry's run, or the schedule's last"),
        Action("dismiss", "d", "dismiss", "Dismiss the entry, or remove the schedule"),
        Action("dismiss_all", "D", "dismiss all", "Mark all entries as read"),
        Action("undismiss", "u", "undo", "Take the last dismissal back"),
        Action("show_read", "v", "show read", "Show or hide the entries that were read"),
        Action("trigger", "t", "run now", "Run the schedule now"),
    ],
}
ACTIONS = {action.id: action for group in GROUPS.values() for action in group}

_NAMES = "up|down|left|right|home|end|pageup|pagedown|enter|escape|tab|space|backspace|delete|insert|comma"
_KEY = re.compile(rf"((ctrl|alt|shift)\+)*({_NAMES}|f\d\d?|.)")
_SHORT = {"escape": "esc", "pagedown": "pgdn", "pageup": "pgup", "up": "↑", "down": "↓", "left": "←", "right": "→"}


class Keymap:
    def __init__(self, remapped: Mapping[str, str] | None = None) -> None:
        """A remapped action loses its own keys, and takes the new ones from any action that had them."""
        self.problems: list[str] = []
        chosen: dict[str, str] = {}
        for action, keys in (remapped or {}).items():
            for key in [each if len(each) == 1 else each.lower() for each in keys.replace(",", " ").split()] or [""]:
                if problem := _problem(action, key, chosen):
                    self.problems.append(f"dashboard.keys.{action}: {problem}")
                else:
                    chosen[key] = action
        kept = [action for action in ACTIONS.values() if action.id not in chosen.values()]
        self._actions = {key: action.id for action in kept for key in action.keys.split()} | chosen

    def action(self, key: str, character: str | None = None) -> str:
        return self._actions.get(key) or self._actions.get(character or "", "")

    def keys(self, action: str) -> list[str]:
        return [_SHORT.get(key, key) for key, bound in self._actions.items() if bound == action]

    def __getitem__(self, action: str) -> str:
        """The key to show for an action. One that has none left is still in the palette."""
        return next(iter(self.keys(action)), f":{action}")


def _problem(action: str, key: str, chosen: Mapping[str, str]) -> str:
    if action not in ACTIONS:
        return "there is no such action. The help lists their ids."
    if not _KEY.fullmatch(key):
        return f"{key!r} is not a key. Write it like x, ctrl+x, f2 or pagedown."
    return f"{key} is already given to {chosen[key]}." if chosen.get(key, action) != action else ""


def key_table() -> str:
    """For the manual."""
    keymap, rows = Keymap(), ["| Keys | Action | Id |", "|---|---|---|"]
    for name, group in GROUPS.items():
        rows.append(f"| **{name}** | | |")
        for action in group:
            rows.append(f"| {' '.join(f'`{key}`' for key in keymap.keys(action.id))} | {action.help} | `{action.id}` |")
    return "\n".join(rows)


if __name__ == "__main__":
    print(key_table())
