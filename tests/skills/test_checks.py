import pytest

from sagaflow import CommandResult
from sagaflow_skills.patterns import runner_output
from sagaflow_skills.patterns.checks import Check, Checked, find_checks


class Project(dict):
    """Its Python has no pytest."""

    async def read(self, path):
        return self.get(path)

    async def run(self, command, timeout):
        return CommandResult(command, 0, "python3 -m unittest\n", 0)


@pytest.mark.parametrize(
    ("files", "directory", "found"),
    [
        ({"Makefile": "all:\ncheck: all\n", "go.mod": ""}, ".", [(".", "make check"), (".", "go test ./...")]),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}'}, ".", []),
        ({"web/package.json": '{"scripts": {"test": "jest"}}', "Cargo.toml": ""}, "web/src", [("web", "npm test")]),
        ({"tests/test_a.py": ""}, "tests", [(".", "python3 -m unittest discover -s tests")]),
        ({"tests/test_a.py": "", "tests/__init__.py": ""}, ".", [(".", "python3 -m unittest")]),
        ({"contest.py": ""}, ".", []),
    ],
)
async def test_the_nearest_project_gives_its_own_check(files, directory, found):
    checks = await find_checks(Project(files), files, directory, 60)
    assert [(check.directory, check.command) for check in checks] == found


@pytest.mark.parametrize(
    ("output", "count", "failed"),
    [
        (
            "FAILED t.py::test_a[1] - assert 0\n\x1b[31m1 failed\x1b[0m, 2 passed, 1 skipped in 0.1s",
            3,
            ["t.py::test_a[1]"],
        ),
        (
            "FAIL: test_a (t.T.test_a)\nRan 3 tests in 0.0s\n\nFAILED (failures=1, skipped=1)",
            2,
            ["test_a (t.T.test_a)"],
        ),
        (
            "test t::a ... FAILED\ntest result: FAILED. 1 passed; 1 failed; 4 ignored\ntest result: ok. 2 passed",
            4,
            ["t::a"],
        ),
        ("not ok 1 - adds up\n# tests 3\n# pass 1\n# fail 1\n# skipped 1", 2, ["adds up"]),
        ("  \u2715 adds (3 ms)\nTests:       1 failed, 1 skipped, 5 passed, 7 total", 6, ["adds"]),
        ("--- FAIL: TestAdd (0.00s)\nFAIL", None, ["TestAdd"]),
    ],
)
def test_the_common_runners_are_understood(output, count, failed):
    assert (runner_output.tests_run(output), runner_output.failed_tests(output)) == (count, failed)


@pytest.mark.parametrize(
    ("code", "output", "passed", "really_failed"),
    [
        (0, "Ran 0 tests in 0.000s\n\nOK", False, False),
        (0, "3 skipped in 0.01s", False, False),
        (5, "no tests ran in 0.01s", False, False),
        (1, "/usr/bin/python3: No module named pytest", False, False),
        (2, "make: pytest: No such file or directory\nmake: *** [Makefile:2: test] Error 127", False, False),
        (2, "E   ModuleNotFoundError: No module named 'calc'\n1 error in 0.1s", False, True),
        (0, "", True, False),
    ],
)
def test_a_command_that_tests_nothing_neither_passes_nor_reproduces(code, output, passed, really_failed):
    checked = Checked(Check("check"), CommandResult("check", code, output, 0))
    assert (checked.passed, checked.really_failed) == (passed, really_failed)
