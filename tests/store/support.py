from sagaflow.domain.records import Status
from sagaflow.store.report import write_result


def add_run(store, run_id, project="/project", summary=None, report=""):
    """With a summary, the run has ended."""
    store.runs.add(run_id, skill="demo", title="", project=project, budget_usd=10, endpoint="", spec="", request="{}")
    if summary is not None:
        write_result(store, run_id, Status.DONE, "", "", summary, report)
        store.close_run(run_id, Status.DONE, "")
        store.runs.mark_tidied(run_id)
