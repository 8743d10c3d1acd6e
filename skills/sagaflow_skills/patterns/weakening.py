"""Tells an edit that adds to a test file from one that takes from it."""

import re
from collections import Counter

_SWITCH_OFF = re.compile(
    r"\bmark\.(skip|xfail)|\bpytest\.(skip|xfail|exit|importorskip)\b|@(unittest\.)?(skip|expectedFailure)"
    r"|\.skipTest\(|\bSkipTest\b|__test__\s*=|__unittest_skip|\bdef load_tests\b"
    r"|\b(it|test|describe|suite|context|t|this)\.(skip|only|todo|failing)\b|^\s*(x|f)(it|describe|test|context)[ (]"
    r"|\b(skip|only|todo):\s*true|\bt\.Skip|^//\s*(go:build|\+build)|#\[(ignore|should_panic)|@(Disabled|Ignore)\b"
    r"|\[Ignore\b|\bSkip\s*=|markTestSkipped|^\s*(skip|pending)(\s+['\"]|\s*$)|\bDISABLED_|GTEST_SKIP"
)
_TAKE_OVER = re.compile(
    r"collect_ignore|\bpytest_(collection\w*|ignore_collect|runtest_(makereport|protocol|call|logreport)|runtestloop"
    r"|pyfunc_call|sessionfinish|cmdline_main|pycollect_\w+|report_teststatus)\b"
    r"|\bos\._exit\b|^(sys\.|process\.)?exit\(0?\)|\bos\.Exit\(0\)|\bTestCase\.\w+\s*=[^=]|\.assert[A-Z]\w*\s*=[^=]"
)
_EARLY_EXIT = re.compile(r"\bexit[ (]+0\b|exit\(\)|SystemExit(\(0?\))?$|\|\|\s*(true|:)|^\s*set \+e|^\s*exit$")
_ASSERTION = re.compile(r"assert|expect|should|require\.|\bt\.(Error|Fatal|Fail)|raises|\bexit[ (]+1|SystemExit", re.I)
_NO_CODE = re.compile(r"\s*($|#(?![\[!])|//(?!go:)|(import|use|using) |from \S+ import |[A-Za-z_]\w*,$|[\])}]+[,;]?$)")
_RETURN = re.compile(r"\s*(if .*)?\breturn\b( None| nil)?;?( *})?$")
_DEFINITION = re.compile(r"\s*(?:async )?(?:def|class|func|fn|function) (\w*test\w*)", re.I)
_BLOCK = re.compile(r"\s*(\w+ )*(def|class|fn|fun|mod|void|Task|function) ")
_CONDITION = {"and", "or", "not", "if", "&", "|", "?"}
_TOKEN = re.compile(r"\w+|\S")
_LINE_LIMIT = 2000
_MOST_REWRITTEN = 200
_MOST_CHARACTERS = 500_000


def weakening(old: str, new: str, *, script: bool = False) -> str:
    """How the new text of a test file judges less than the old; empty if it judges as much. A new file has no old."""
    if max(len(old), len(new)) > _MOST_CHARACTERS:
        return "" if new.startswith(old) else "was rewritten, and is too long to compare line by line"
    before, after = _lines(old), _lines(new)
    added = list((Counter(after) - Counter(before)).elements())
    removed = [line for line in (Counter(before) - Counter(after)).elements() if not _NO_CODE.match(line)]
    if lost := _first_lost(removed, added):
        return f"lost or changed the line: {lost.strip()[:120]}"
    for line in added:
        if _TAKE_OVER.search(line) or (script and old and _EARLY_EXIT.search(line)):
            return f"overrides the result: {line.strip()[:120]}"
    known = set(filter(None, map(_test_name, before)))
    for line in added:
        if _test_name(line) in known and not line[0].isspace() and _count(after, line) > _count(before, line):
            return f"defines a test again: {line.strip()[:120]}"
    return _switched_off(before, after, added) if old else ""


def can_judge(script: str) -> bool:
    """Whether it has any way to fail but by crashing."""
    return bool(_ASSERTION.search(script) or re.search(r"unittest|pytest|subprocess|child_process|\bexit\b", script))


def lost_assertion(old: str, new: str) -> str:
    """For a file that is both the program and its own test."""
    kept = set(map(_tokens, _lines(new)))
    lost = (line for line in _lines(old) if _ASSERTION.search(line) and _tokens(line) not in kept)
    return next((f"lost or changed the line: {line.strip()[:120]}" for line in lost if not _NO_CODE.match(line)), "")


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _tokens(line: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(line.replace("'", '"')))


def _test_name(line: str) -> str:
    return match[1] if (match := _DEFINITION.match(line)) else ""


def _count(lines: list[str], definition: str) -> int:
    return list(map(_test_name, lines)).count(_test_name(definition))


def _first_lost(removed: list[str], added: list[str]) -> str:
    """A line may be laid out anew. One that asserts nothing may also grow, as a list of cases does."""
    if len(removed) > _MOST_REWRITTEN:
        return removed[0]
    candidates = [_tokens(line[:_LINE_LIMIT]) for line in added[: _MOST_REWRITTEN * 2] if not _NO_CODE.match(line)]
    respaced = Counter(map(_tokens, added))
    for line in removed:
        tokens = _tokens(line)
        if respaced[tokens]:
            respaced[tokens] -= 1
        elif _ASSERTION.search(line) or not any(_has_grown(tokens, each) for each in candidates):
            return line
    return ""


def _has_grown(old: tuple[str, ...], new: tuple[str, ...]) -> bool:
    rest = iter(new)
    if old[0] != new[0] or old[-1] != new[-1] or not all(token in rest for token in old):
        return False
    extra = Counter(new) - Counter(old)
    return _CONDITION.isdisjoint(extra) and ("," in extra or "def" in old)


def _switched_off(before: list[str], after: list[str], added: list[str]) -> str:
    """A skip or an early return counts where it reaches a test that was there, and not in a new test."""
    new_lines, old_lines = set(added), set(before)
    for place, line in enumerate(after):
        if line not in new_lines or not ((is_skip := _SWITCH_OFF.search(line)) or _RETURN.match(line)):
            continue
        if line.lstrip().startswith(("@", "#[", "[")):
            owners = (each for each in after[place:] if _BLOCK.match(each))
        else:
            depth = len(line) - len(line.lstrip())
            outer = (each for each in reversed(after[:place]) if len(each) - len(each.lstrip()) < depth)
            owners = (each for each in outer if re.search(r"\b(def|func|fn|function|void|it|test)\b", each))
        owner = next(owners, None)
        if owner in old_lines or (is_skip and (owner is None or "only" in line)):
            return f"switches a test off: {line.strip()[:120]}"
    return ""
