from sagaflow import READ_TOOLS, Prompts, Result, Run, skill

from ..patterns import markdown as md
from ..patterns.panel import panel
from ..patterns.prompting import material, role
from ..patterns.quotes import Files
from . import report
from .models import Arguments, Draft, Fact, Plan, PlanReview

PROMPTS = Prompts(__file__)


@skill("deep-plan", recovery="forward", project=True)
async def deep_plan(run: Run, arguments: Arguments) -> Result:
    """Plan a change to the real code: a planner revises until an architect and a critic both approve.

    Its `data` is a `FinalPlan`, if there is any plan. It is done with the outcome `consensus`, and not done with
    `no-consensus`, `unreviewed`, `ungrounded` and `no-plan`.
    """
    files = Files(run, await run.workspace.files())
    has_code = await files.has_text()
    context = md.document(material("request-of-the-user", arguments.task), material("project-files", files.listing()))
    drafts: list[Draft] = []
    gaps: list[str] = []
    for number in range(1, arguments.max_iter + 1):
        run.phase(f"draft {number}/{arguments.max_iter}")
        if not (plan := await _plan(run, context, drafts)):
            gaps.append(f"The planner failed at draft {number}.")
            break
        drafts.append(draft := await _ground(plan, files, has_code))
        if not draft.faults:
            draft.reviews = await _review(run, context, drafts, files if has_code else None)
            if not draft.objections:
                break
    if drafts:
        await run.artifact("plan.md", report.plan_document(drafts[-1]))
        await run.artifact("decision.md", report.decision_record(arguments.task, drafts))
    return report.conclude(drafts, gaps)


async def _plan(run: Run, context: str, drafts: list[Draft]) -> Plan | None:
    prompt = "Write the plan."
    if drafts:
        last = drafts[-1]
        feedback = [material(f"review-by-{name}", review) for name, review in last.reviews.items()]
        faults = material("faults-found-by-the-engine", last.faults) if last.faults else ""
        prompt = md.document(material("last-draft", last.plan), *feedback, faults, PROMPTS("revise"))
    planner = await run.try_agent(
        "planner", prompt, output=Plan, system=role(PROMPTS("planner")), context=context, tools=READ_TOOLS, tier="deep"
    )
    return planner.output


async def _ground(plan: Plan, files: Files, has_code: bool) -> Draft:
    facts, faults = [], []
    for fact in plan.facts:
        if passage := await files.verify(fact):
            facts.append(Fact(**dict(passage), fact=fact.fact))
        else:
            faults.append(f"The quote for this fact is not in {fact.file}, or is too short to tell: {fact.fact}")
    if has_code and not plan.facts:
        faults.append("The plan quotes nothing of the project, so nothing shows that it fits the code.")
    return Draft(plan=plan.model_copy(update={"facts": facts}), faults=faults)


async def _review(run: Run, context: str, drafts: list[Draft], code: Files | None) -> dict[str, PlanReview]:
    """An approval counts only with a real quote of the code. Each reviewer sees its own earlier objections alone."""
    prompts = {}
    for name in report.REVIEWERS:
        earlier = [objection for draft in drafts for by, objection in draft.objections if by == name]
        prompts[name] = md.document(material("your-earlier-objections", earlier) if earlier else "", PROMPTS(name))
    reviewers = await panel(
        run,
        prompts,
        output=PlanReview,
        system=role(PROMPTS("reviewer")),
        context=md.document(context, material("plan", drafts[-1].plan)),
        tools=READ_TOOLS,
        tier="deep",
    )
    return {
        name: review
        for name, review in reviewers.answers.items()
        if review.objections or not code or any([await code.verify(passage) for passage in review.read])
    }
