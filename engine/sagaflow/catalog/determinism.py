"""Finds code in a skill's body that would act differently when the run is replayed after a crash."""

import ast
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from sagaflow.domain.errors import SkillError

_MOVE = "Move it into a @step, and call that with `await run.do(...)`."
_ADVICE = {
    "time.sleep": "Use `await asyncio.sleep(...)`, which is durable.",
    "time.time* time.monotonic* time.perf_counter* datetime.*.now datetime.*.utcnow datetime.*.today": (
        "Use `run.now()`, or move it into a @step."
    ),
    "random.[a-z]* secrets.* uuid.uuid[147] os.urandom": "Use `run.random`, or move it into a @step.",
    "asyncio.wait asyncio.as_completed": "Its order varies. Use `run.parallel(...)`.",
    "open input os.environ os.environ.* os.getenv os.getcwd os.listdir os.walk os.scandir os.stat os.system os.popen "
    "os.remove os.unlink os.rename os.mkdir os.makedirs os.path.exists os.path.isfile os.path.isdir glob.*glob "
    "shutil.* tempfile.* subprocess.* socket.* sqlite3.connect urllib.request.* requests.* httpx.* aiohttp.* "
    "threading.* asyncio.to_thread asyncio.create_subprocess_* asyncio.open_connection pathlib.Path.cwd": _MOVE,
}
_FILE_METHODS = {
    *("read_text", "read_bytes", "write_text", "write_bytes", "exists", "is_file", "is_dir"),
    *("iterdir", "rglob", "mkdir", "unlink", "touch", "open"),
}

Function = ast.FunctionDef | ast.AsyncFunctionDef


def check_determinism(file: Path) -> None:
    """Read the skills of a file, the functions that take a Run, and the functions of the file that these use."""
    tree = ast.parse(file.read_bytes(), file)
    imported = dict(_imports(tree))
    helpers = {node.name: node for node in tree.body if isinstance(node, Function) and not node.decorator_list}
    pending = [node for node in ast.walk(tree) if isinstance(node, Function) and _is_replayed(node)]
    while pending:
        nodes = [node for statement in pending.pop().body for node in ast.walk(statement)]
        awaited = [node.value for node in nodes if isinstance(node, ast.Await)]
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in helpers:
                pending.append(helpers.pop(node.id))
            elif isinstance(node, ast.Call | ast.Subscript):
                used = node.func if isinstance(node, ast.Call) else node.value
                advice = _advice(ast.unparse(used), imported)
                if isinstance(used, ast.Attribute) and used.attr in _FILE_METHODS and node not in awaited:
                    advice = _MOVE
                if advice:
                    raise SkillError(
                        f"{file}:{node.lineno}: `{ast.unparse(used)}` is not deterministic, and a skill's body is "
                        f"replayed after a crash. {advice}"
                    )


def _imports(tree: ast.AST) -> Iterator[tuple[str, str]]:
    yield from (("open", "open"), ("input", "input"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names)


def _is_replayed(function: Function) -> bool:
    marks = [*function.decorator_list, *(each.annotation for each in function.args.args if each.annotation)]
    return any(ast.unparse(mark).partition("(")[0].split(".")[-1].strip("'") in ("skill", "Run") for mark in marks)


def _advice(used: str, imported: dict[str, str]) -> str:
    first, dot, rest = used.partition(".")
    if first not in imported:
        return ""
    name = imported[first] + dot + rest
    return next((text for names, text in _ADVICE.items() if any(fnmatchcase(name, each) for each in names.split())), "")
