"""Apply and undo: the only code that writes to the user's project."""

import json
import stat
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sagaflow.domain.errors import ApplyConflict, WorkspaceError
from sagaflow.domain.paths import Paths
from sagaflow.domain.project import MAIN_WORKSPACE, FileChange, Snapshot
from sagaflow.workspace import ignoring
from sagaflow.workspace.files import lineage, printable, read_if_there, sizes
from sagaflow.workspace.journal import Journal, Plan, record_file
from sagaflow.workspace.layout import RunArea, journals_folder, project_lock
from sagaflow.workspace.ledger import Ledger
from sagaflow.workspace.merging import merge_versions
from sagaflow.workspace.objects import Difference, Index
from sagaflow.workspace.snapshot import is_too_wide
from sagaflow.workspace.survey import Survey


def apply_run(paths: Paths, run_id: str, snapshot: Snapshot, key: str) -> list[FileChange]:
    """Merge the run's changes into the project, or take an undo back. Returns what changed there; [] if applied."""
    return _switch(paths, run_id, snapshot, f"apply {key}", applied=True)


def undo_run(paths: Paths, run_id: str, snapshot: Snapshot, key: str) -> list[FileChange]:
    """Take back what the apply changed, and keep the user's own edits. Returns what changed; [] if not applied."""
    return _switch(paths, run_id, snapshot, f"undo {key}", applied=False)


def recover(paths: Paths) -> None:
    """Finish each interrupted apply or undo, or take it back where the user's files no longer allow it."""
    with project_lock(paths):
        _recover(paths)


def _recover(paths: Paths) -> None:
    for file in journals_folder(paths).glob("*.json"):
        plan = Plan(**json.loads(file.read_bytes()))
        # A project that is away, or cannot be written now, keeps its journal for a later try.
        if Path(plan.root).is_dir():
            with suppress(ApplyConflict, WorkspaceError, OSError):
                Journal(paths, plan).resume()


def _record(area: RunArea) -> dict[str, Any]:
    """The last apply or undo: the versions of the user's files before and after it, and the result of each key."""
    never = {"applied": False, "version": "", "results": {}, "permissions": {}, "folders": []}
    return never | dict(json.loads(read_if_there(record_file(area)) or "{}"))


def _switch(paths: Paths, run_id: str, snapshot: Snapshot, key: str, *, applied: bool) -> list[FileChange]:
    area = RunArea(paths, run_id, snapshot.root)
    with project_lock(paths):
        _recover(paths)
        version = Ledger(area, MAIN_WORKSPACE, snapshot.version).state().version
        last = _record(area)
        if key in last["results"]:
            return [FileChange(**change) for change in last["results"][key]]
        if not area.root.is_dir():
            raise WorkspaceError(f"{area.root} no longer exists. The run's patch is in {paths.run_folder(run_id)}.")
        if (journals_folder(paths) / f"{run_id}.json").exists():
            raise WorkspaceError(f"an interrupted apply cannot be finished. Check that {area.root} can be written.")
        if last["applied"] == applied:
            if applied and last["version"] != version:
                raise WorkspaceError("an earlier state of this run's work is applied. Undo that first.")
            return []
        reverses = not applied or last["version"] == version
        base, wanted = (last["after"], last["before"]) if reverses else (snapshot.version, version)
        with area.objects.in_use():
            try:
                present = _present(area, base, area.objects.differences(base, wanted))
            except OSError as error:
                raise WorkspaceError(f"nothing was changed, because a file cannot be read: {error}") from None
            merged, conflicts = merge_versions(paths, area.objects, base, present, wanted)
            if conflicts:
                raise ApplyConflict([printable(path) for path in conflicts])
            area.keep(present, merged)
        steps = area.objects.differences(present, merged)
        changes = [step.change for step in steps]
        permissions = _permissions(area.root, steps)
        folders = {folder for step in steps for folder in lineage(step.path)[:-1]}
        record = {
            "applied": applied,
            "version": version if applied else last["version"],
            "before": present,
            "after": merged,
            "results": last["results"] | {key: [asdict(change) for change in changes]},
            "permissions": permissions,
            "folders": sorted(folder for folder in folders if (area.root / folder).is_dir()),
        }
        inherited = _moved_permissions(steps, permissions) | last["permissions"]
        plan = Plan(run_id, snapshot.root, present, merged, record, inherited, last["folders"] if reverses else [])
        Journal(paths, plan).carry_out()
        return changes


def _present(area: RunArea, base: str, wanted: list[Difference]) -> str:
    """`base`, with the paths that are about to change as the user has them now, whether ignored or not."""
    touched = [step.path for step in wanted]
    found = sizes(area.root, touched)
    if any(step.old and step.path not in found for step in wanted) and not is_too_wide(area.root):
        # The user may have renamed it, so the merge needs their new files as well.
        with suppress(WorkspaceError):
            survey = Survey(area.objects, area.root)
            survey.add(".")
            new = sizes(area.root, survey.files.difference(area.objects.files(base)))
            ignoring.check_size(new, str(area.root))
            found |= new
    with area.objects.scratch() as scratch:
        index = Index(area.objects, scratch / "index", area.root)
        index.git("read-tree", base)
        index.set(dict.fromkeys(path for path in touched if path not in found))
        index.add(found)
        return index.version()


def _permissions(root: Path, steps: list[Difference]) -> dict[str, int]:
    """A version knows only whether a file is executable. A private file must come back private."""
    modes = {step.path: (root / step.path).lstat().st_mode for step in steps if step.old}
    return {path: stat.S_IMODE(mode) for path, mode in modes.items() if stat.S_ISREG(mode)}


def _moved_permissions(steps: list[Difference], permissions: dict[str, int]) -> dict[str, int]:
    deleted = {step.old: permissions[step.path] for step in steps if not step.new and step.path in permissions}
    return {step.path: deleted[step.new] for step in steps if step.new in deleted}
