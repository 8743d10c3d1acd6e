from sagaflow import Prompts, Result, Run, skill

from ..patterns import markdown as md
from ..patterns.prompting import material, role
from ..patterns.quotes import Files
from . import report
from .fieldwork import Fieldwork
from .models import Arguments, Recollection, Synthesis

PROMPTS = Prompts(__file__)

_LITTLE_IS_NEW = 0.2


@skill("deep-research", recovery="forward", project="if-named", web=True)
async def deep_research(run: Run, arguments: Arguments) -> Result:
    """Research a question in parallel directions, and answer it from sources that were really retrieved."""
    question = material("request-of-the-user", arguments.seed)
    files = Files(run, await run.workspace.files(arguments.path)) if arguments.path else None
    if files and not await files.has_text():
        return Result(
            f"Nothing was researched: there is no text to read in {arguments.path}.", False, "nothing-to-read"
        )
    if not run.has_web and not files:
        recalled = await run.try_agent("writer", question, output=Recollection, system=role(PROMPTS("recall")))
        return report.from_memory(arguments.seed, recalled.output)
    work = Fieldwork(run, arguments.seed, files)
    for number in range(1, arguments.max_rounds + 1):
        run.phase(f"round {number}/{arguments.max_rounds}")
        directions = await work.choose_directions(arguments.max_directions)
        if not directions or await work.follow(directions) <= _LITTLE_IS_NEW * len(work.evidence):
            break
    else:
        work.gaps.append("The last round allowed still brought much that was new.")
    synthesis = None
    if work.evidence:
        run.phase("write")
        await run.artifact("evidence.md", report.all_evidence(work.evidence))
        prompt = md.document(question, material("evidence", work.evidence), "Write the answer.")
        writer = await run.try_agent("writer", prompt, output=Synthesis, system=role(PROMPTS("writer")), tier="deep")
        synthesis = writer.output
    return report.conclude(arguments.seed, work, synthesis, has_web=run.has_web)
