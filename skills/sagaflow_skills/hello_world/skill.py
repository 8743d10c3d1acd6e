from sagaflow import Prompts, Run, skill

PROMPTS = Prompts(__file__)


@skill("hello-world", recovery="forward")
async def hello_world(run: Run, name: str = "world") -> str:
    """Have one agent greet someone: the quickest proof that everything works."""
    return await run.agent("greeter", PROMPTS("greet", name=name), tier="fast")
