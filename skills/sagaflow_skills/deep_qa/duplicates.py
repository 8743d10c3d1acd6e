"""Merges reports of one defect. An agent says which are the same, and only reports in one file can be."""

from collections import Counter

from sagaflow import Prompts, Run

from ..patterns.prompting import material, role
from .models import Duplicates, Finding

PROMPTS = Prompts(__file__)


async def without_duplicates(run: Run, found: list[Finding], known: list[Finding]) -> list[Finding]:
    """Those of `found` that are new. Another wording of a defect is noted on its first report."""
    distinct: dict[tuple[str, int, str], Finding] = {}
    for finding in [*known, *found]:
        distinct.setdefault((finding.file, finding.line, finding.title.lower()), finding)
    reports = dict(enumerate(distinct.values(), 1))
    unseen = {id(finding) for finding in found}
    new = {number: finding for number, finding in reports.items() if id(finding) in unseen}
    per_file = Counter(finding.file for finding in reports.values())
    crowded = {finding.file for finding in new.values() if per_file[finding.file] > 1}
    candidates = {number: finding for number, finding in reports.items() if finding.file in crowded}
    for group in await _groups(run, candidates) if candidates else []:
        firsts: dict[str, Finding] = {}
        for number in sorted(candidates.keys() & group):
            first = firsts.setdefault(reports[number].file, reports[number])
            if first is not reports[number] and number in new:
                again = new.pop(number)
                first.also_reported_as += [f"{again.title} (line {again.line})", *again.also_reported_as]
                del candidates[number]
    return list(new.values())


async def _groups(run: Run, reports: dict[int, Finding]) -> list[list[int]]:
    shown = {"file", "line", "quote", "title", "scenario"}
    listed = [{"number": number, **finding.model_dump(include=shown)} for number, finding in reports.items()]
    merger = await run.try_agent(
        "merger", material("reports", listed), output=Duplicates, system=role(PROMPTS("merger"))
    )
    return [group.numbers for group in merger.output.groups] if merger.output else []
