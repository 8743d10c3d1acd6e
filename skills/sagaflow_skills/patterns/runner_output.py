"""What the output of the common test runners says: how many tests ran, which failed, and whether any started."""

import re

from sagaflow import CommandResult, plain

_LINE_LIMIT = 400

# Each summary line, and within it the numbers that add to, and that take from, the tests that really ran.
_SUMMARIES = [
    (re.compile(line), re.compile(ran), re.compile(left_out))
    for line, ran, left_out in [
        (r"Ran \d+ tests? in ", r"Ran (\d+)", "(?!)"),  # unittest
        (r"(OK|FAILED) \(", "(?!)", r"skipped=(\d+)"),
        (r"=* ?(\d+ \w+(, )?)+ in [\d.]+s|=* ?no tests ran", r"(\d+) (?:passed|failed|xpassed)", "(?!)"),  # pytest
        (r"test result: |\s*Tests:? +\d+ (passed|failed|skipped)", r"(\d+) (?:passed|failed)", "(?!)"),  # cargo, jest
        (r"[#\u2139] (pass|fail) \d+$", r"(\d+)", "(?!)"),  # node
        (r"\s*\d+ (passing|failing)\b", r"(\d+) (?:passing|failing)", "(?!)"),  # mocha
        (r"\d+ (examples?|tests?|runs?), .*failures?", r"^(\d+)", r"(\d+) (?:pending|skip)"),  # rspec, mix, minitest
        (r"(\[\w+\] )?Tests run: \d+.*Skipped: \d+$", r"run: (\d+)", r"Skipped: (\d+)"),  # maven
    ]
]
_FAILURE = re.compile(
    r"(?:FAILED|ERROR) (\S+::\S+)"  # pytest
    r"|(?:FAIL|ERROR): (\w+ \([\w.]+\))"  # unittest
    r"|\s*--- FAIL: (\S+)"  # go
    r"|test (\S+) \.\.\. FAILED"  # cargo
    r"|\s*not ok \d+ - (.+)"  # TAP
    r"|\s*[\u2715\u2716\u00d7\u25cf] (?!failing tests:|Console$)(.+?)(?: \(?[\d.]+ ?m?s\)?)?$"  # jest, vitest, node
    r"|rspec \S+ # (.+)"
)
_PASS = re.compile(r"\.\.\. ok$|\bPASSED\b|--- PASS: |^\s*ok \d+ - (?!.*# SKIP)|^\s*[\u2713\u2714] ")
_NOT_STARTED = re.compile(
    r"\S*python[\d.]*: (No module named|can't open file)"
    r"|ERROR: (file or directory not found|not found:|usage: )"
    r"|make(\[\d+\])?: \*\*\* (No rule to make target|No targets|.*Error 12[67]$)"
    r"|npm (ERR!|error) (Missing script|enoent)"
    r"|ImportError: Start directory is not importable"
)
_UNIMPORTED = re.compile(r"Failed to import test module: (?:\w+\.)*(\w+)$")
_NOISE = re.compile(r"0x[0-9a-f]+|\d+(\.\d+)? ?m?s\b|duration_ms:? [\d.]+|\d\d:\d\d:\d\d\S*|/tmp/\S+")


def lines_of(output: str) -> list[str]:
    return [line[:_LINE_LIMIT].rstrip() for line in plain(output).splitlines()]


def tests_run(output: str) -> int | None:
    """Skipped tests do not count. None where there is no summary that we know."""
    counts = [
        sum(map(int, ran.findall(line))) - sum(map(int, left_out.findall(line)))
        for line in lines_of(output)
        for summary, ran, left_out in _SUMMARIES
        if summary.match(line)
    ]
    return max(sum(counts), 0) if counts else None


def failed_tests(output: str) -> list[str]:
    matches = filter(None, map(_FAILURE.match, lines_of(output)))
    return sorted({name for match in matches for name in match.groups() if name})


def own_name(test: str) -> str:
    """A test's name without its file, class and parameters, however the runner or the user writes it."""
    name = re.sub(r" \([\w.]+\)$|\[.*\]$", "", test.strip()).rpartition("::")[2]
    if file := re.search(r"([\w-]+)(\.test|\.spec)?\.(py|[cm]?[jt]sx?|rb|go|rs)$", name):
        return file[1]
    return name if " " in name else name.rpartition(".")[2]


def mentions(text: str, test: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(own_name(test))}(?!\w)", text) is not None


def shows_passing(output: str, test: str) -> bool:
    return any(_PASS.search(line) and mentions(line, test) for line in lines_of(output))


def why_not_started(result: CommandResult) -> str:
    """Why a command says nothing about the code, whatever its exit code. Empty if it does say something."""
    if result.exit_code in (126, 127):
        return "was not found or cannot be run"
    lines = lines_of(result.output)
    if not result.ok and any(map(_NOT_STARTED.match, lines)):
        return "names something that was not found"
    if "unittest.loader._FailedTest" in result.output:
        modules = [match[1] for match in map(_UNIMPORTED.search, lines) if match]
        if all(re.search(rf"No module named '([\w.]+\.)?{module}'", result.output) for module in modules):
            return "names a test that was not found"
    # A suite that cannot be imported runs no test either, but that is a real failure.
    if tests_run(result.output) == 0 and (result.ok or result.exit_code == 5):
        return "ran no tests"
    return ""


def without_noise(output: str) -> str:
    """The output without what differs between two runs that went the same way."""
    return "\n".join(_NOISE.sub("", line) for line in lines_of(output)).strip()
