from sagaflow import Result

from ..patterns import markdown as md
from ..patterns.check_report import checks_section, loop_sections, shortfall
from ..patterns.fixing import Loop
from ..patterns.guard import Guard
from ..patterns.requirements import Requirements, Reviewed, scope_notes, trace_section
from .crew import Job
from .models import Breakdown


def plan_document(breakdown: Breakdown) -> str:
    assignments = [
        md.section(
            f"{number}. {md.text(each.title)}",
            md.text(each.instructions),
            f"**Files:** {md.names(each.files)}" if each.files else "",
            md.labelled("After", ", ".join(map(str, each.depends_on))),
        )
        for number, each in enumerate(breakdown.assignments, 1)
    ]
    return md.document("# Plan", md.text(breakdown.approach), *assignments)


def not_started(missing: str) -> Result:
    summary = f"No work was done: no usable {missing} came back."
    return Result(summary, done=False, outcome="no-plan", report=f"# {summary}")


def conclude(guard: Guard, prd: Requirements, jobs: list[Job], loop: Loop, reviewed: Reviewed | None) -> Result:
    done = loop.ending == "passed"
    if done:
        met = md.count(len(prd.requirements), "requirement")
        outcome, summary = "verified", f"Done: the checks pass, and an independent review traced {met} to the code."
    else:
        outcome, summary = shortfall(loop)
    rows = [(job.number, md.text(job.assignment.title), _fate(job)) for job in jobs]
    report = md.document(
        f"# {md.text(summary)}",
        checks_section(guard.before, loop.verdict),
        trace_section(prd.requirements, reviewed),
        md.section("Assignments", md.table(["No.", "Assignment", "What became of it"], rows)),
        loop_sections(loop),
        md.section("The reviewer's other remarks", md.bullets(map(md.text, reviewed.remarks if reviewed else []))),
        md.section("Not covered", md.bullets(scope_notes(prd))),
    )
    return Result(summary, done=done, outcome=outcome, report=report)


def _fate(job: Job) -> str:
    if job.problem or not job.work:
        return f"**Not merged:** {md.text(job.problem)}"
    merged = f"Merged, with conflicts resolved in {md.names(job.conflicts)}." if job.conflicts else "Merged."
    return f"{merged} Its worker says: {md.text(f'{job.work.summary} {job.work.remaining}')}"
