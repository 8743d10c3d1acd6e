import shutil

from tests.chaos import jobs
from tests.chaos.harness import Chaos
from tests.engine.support import PLAN


def test_a_round_of_faults_breaks_no_guarantee(own_engine, tmp_path):
    chaos = Chaos(own_engine, tmp_path, seed=7)

    assert chaos.round(strikes=6) == []
    assert chaos.faults.total("process") >= 3


def test_the_harness_notices_a_compensation_that_does_nothing(own_engine, tmp_path):
    broken = shutil.copytree(PLAN, tmp_path / "broken")
    (broken / "skill.py").write_text((PLAN / "skill.py").read_text().replace('act(ctx, ledger, f"-{name}")', "pass"))

    class Careless(jobs.Saga):
        def prepare(self):
            _, *arguments = super().prepare()
            (self.folder / "f.refuse").touch()
            self.expected = "FAILED"
            return broken, *arguments

    (violation,) = Chaos(own_engine, tmp_path, seed=1, kinds=[Careless]).round(strikes=0)
    assert "a FAILED saga left ['a'" in violation
