"""The parts of a project's files that decide what a check runs: settings, make recipes, and the scripts they call."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
CHECK_WORDS = re.compile(
    r"(?<![a-z])(run|unit|py|doc|type|self)?(tests?|checks?|verify|repro(duce|duction)?|lint|smoke|spec|ci)(?![a-z])",
    re.I,
)
LINTERS = ("ruff", "mypy", "flake8", "pylint", "pyright", "black", "isort", "eslint", "prettier", "clippy", "tsc")

_TEST_TOOLS = ("pytest", "tox", "testenv", "nox", "coverage", "jest", "vitest", "mocha", "ava", "nyc", "c8")
_TEST_FILES = re.compile(
    r"\.?pytest\.(ini|toml)|tox\.toml|\.coveragerc|\.mocharc.*|\.rspec|\.nycrc.*|phpunit\.xml.*|nextest\.toml"
    r"|(jest|vitest|karma|playwright|cypress|ava)\.(conf|config|workspace)\..*"
)
_BUILD_FILES = re.compile(r"pom\.xml|.*\.gradle(\.kts)?|CMakeLists\.txt|Rakefile|[jJ]ustfile|vite\.config\..*|\.npmrc")
_BUILD_SWITCH = re.compile(
    r"skip|exclude|ignore_?fail|FailureIgnore|enabled|onlyIf|add_test|WILL_FAIL|DISABLED|script-shell|pytest|\btest:",
    re.I,
)
_HARMLESS_KEYS = ("markers", "pythonpath", "deps", "dependencies", "minversion")
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|ruby|perl|php|tsx|ts-node|deno|bun|lua")
_WRAPPER = re.compile(r"\w+=.*|-.*|[\d.]+[smh]?|env|time|timeout|exec|uv|poetry|pipenv|run|npx|!|if|then|do|\$\S+")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?!=)([^;]*);?(.*)")
_ASSIGNMENT = re.compile(r"(?:export |override )?([\w.]+) *[:+?!]*=")


def scripts_in(commands: str, directory: str) -> set[str]:
    """The files that shell text may execute, from the project's root. A file that is only an argument is not one."""
    found = set()
    for part in re.split(r"[;&|\n()]+", commands):
        words = [word.strip("'\"@") for word in re.findall(r"\"[^\"]*\"|'[^']*'|\S+", part)]
        if words[:1] == ["cd"] and words[1:]:
            directory = posixpath.join(directory, words[1])
            continue
        for before, word in zip(["", *words], words, strict=False):
            if before == "-m":
                module = posixpath.join(directory, word.replace(".", "/"))
                found |= {f"{module}.py", f"{module}/__main__.py"}
            elif _INTERPRETER.fullmatch(posixpath.basename(word)) or _WRAPPER.fullmatch(word):
                continue
            else:
                found.add(posixpath.join(directory, word))
            break
    return {posixpath.normpath(path) for path in found}


def called_by(path: str, text: str, commands: str) -> str:
    """The shell text that the commands run by way of this file."""
    name = posixpath.basename(path)
    if name in MAKEFILES:
        return "\n".join(_recipes(text, commands))
    if name == "package.json":
        with suppress(ValueError, AttributeError, TypeError):
            return "\n".join(_package_scripts(json.loads(text), commands).values())
    return text if name.endswith((".sh", ".bash")) or re.match(r"#!.*sh\b", text) else ""


def holds_settings(path: str, commands: str) -> bool:
    name = posixpath.basename(path)
    shared = (*MAKEFILES, "package.json", "pyproject.toml", "setup.cfg", "tox.ini", "Cargo.toml")
    return name in shared or bool(_BUILD_FILES.fullmatch(name)) or _is_all_settings(name, commands)


def settings_of(path: str, text: str, commands: str) -> object:
    """What a file says about how the commands judge. Its other contents, such as dependencies, are left out."""
    name = posixpath.basename(path)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    tools = [*_TEST_TOOLS, *linters_in(commands)]
    try:
        if name in MAKEFILES:
            return _recipes(text, commands)
        if name == "package.json":
            package = json.loads(text or "{}")
            return _package_scripts(package, commands) | _chosen(package, tools)
        if name in ("pyproject.toml", "pytest.toml", ".pytest.toml"):
            table = tomllib.loads(text)
            return _chosen(table.get("tool", table), tools)
        if name == "Cargo.toml":
            return [line for line in lines if re.match(r"(auto|doc)?tests? *= *false|harness *=", line)]
        if name in ("setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini"):
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(text)
            return _chosen({section: dict(parser[section]) for section in parser.sections()}, tools)
    except (ValueError, AttributeError, TypeError, configparser.Error):
        return lines
    return lines if _is_all_settings(name, commands) else [line for line in lines if _BUILD_SWITCH.search(line)]


def linters_in(commands: str) -> list[str]:
    return [linter for linter in LINTERS if re.search(rf"\b{linter}\b", commands)]


def _is_all_settings(name: str, commands: str) -> bool:
    stems = tuple("tsconfig" if linter == "tsc" else linter for linter in linters_in(commands))
    is_linters = name.lstrip(".").startswith(stems) and bool(re.search(r"^\.|config|rc$|\.(toml|ini)$", name))
    return is_linters or bool(_TEST_FILES.fullmatch(name))


def _chosen(table: dict[str, Any], tools: list[str]) -> dict[str, Any]:
    def flat(value: Any, where: str) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, dict):
            yield where, value
            return
        for key, inner in value.items():
            if key not in _HARMLESS_KEYS:
                yield from flat(inner, f"{where}.{key}")

    names = [name for name in table if not set(re.split(r"[:.-]|Config", name)).isdisjoint(tools)]
    return {where: value for name in names for where, value in flat(table[name], name)}


def _package_scripts(package: dict[str, Any], commands: str) -> dict[str, str]:
    """Those that the commands name, with their hooks, and those that they name in turn."""
    if not re.search(r"\b(npm|yarn|pnpm|bun)\b", commands):
        return {}
    scripts, used = package.get("scripts", {}), {}
    pending = re.findall(r"[\w:.-]+", commands)
    while pending:
        word = pending.pop()
        for name in (word, f"pre{word}", f"post{word}"):
            if name in scripts and name not in used and "no test specified" not in scripts[name]:
                used[name] = scripts[name]
                pending += re.findall(r"[\w:.-]+", scripts[name])
    return dict(sorted(used.items()))


def _recipes(makefile: str, commands: str) -> list[str]:
    """The recipes of the goals that the commands name and of the checks that those need, with their variables."""
    calls = re.findall(r"\bg?make\b([^;&|\n]*)", commands)
    if not calls:
        return []
    lines = makefile.replace("\\\n", " ").splitlines()
    needs: dict[str, list[str]] = {}
    recipes: dict[str, list[str]] = {}
    targets: list[str] = []
    for line in lines:
        if not line.startswith("\t") and (rule := _RULE.match(line)) and not _ASSIGNMENT.match(line):
            targets, line = rule[1].split(), f"\t{rule[3]}"
            for target in targets:
                needs.setdefault(target, []).extend(rule[2].split())
        if line.startswith("\t") and line.strip():
            for target in targets:
                recipes.setdefault(target, []).append(line.strip())
    goals = [word for call in calls for word in call.split() if word in needs]
    goals = goals or [target for target in needs if not target.startswith(".")][:1]
    for goal in goals:
        goals += [each for each in needs[goal] if each in needs and each not in goals and CHECK_WORDS.search(each)]
    used = [line for goal in goals for line in recipes.get(goal, [])]
    variables = re.findall(r"\$[({](\w+)", "\n".join(used))
    programs = re.findall(r"^[@-]*\$[({](\w+)", "\n".join(used), re.M)
    watched = {"SHELL", ".SHELLFLAGS", "MAKEFLAGS", "PYTEST_ADDOPTS", *programs, *filter(CHECK_WORDS.search, variables)}
    assignments = [line for line in lines if (match := _ASSIGNMENT.match(line)) and match[1] in watched]
    return [*used, *assignments, *([".IGNORE"] if ".IGNORE" in needs else [])]
