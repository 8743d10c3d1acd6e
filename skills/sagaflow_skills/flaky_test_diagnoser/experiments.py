"""Runs an experiment, and decides whether it moved the failure rate beyond chance."""

from dataclasses import dataclass, replace

from sagaflow import Run

from .models import MOST_EXPERIMENT_RUNS, ROUNDS, Experiment
from .statistics import fisher_exact
from .trials import Baseline, Series, repeat

ALPHA = 0.05


@dataclass(frozen=True)
class Outcome:
    experiment: Experiment
    series: Series
    p: float = 1
    """Corrected for the number of experiments."""
    flaw: str = ""
    """Why it shows nothing."""

    @property
    def is_cause(self) -> bool:
        return self.p < ALPHA


async def conduct(run: Run, baseline: Baseline, experiment: Experiment, in_round: int) -> Outcome:
    usual = baseline.series
    check = replace(usual.trials[0].checked.check, command=experiment.command)
    series = await repeat(run, check, min(len(usual.trials), MOST_EXPERIMENT_RUNS), baseline.read)
    void = series.having("void")
    if rewritten := sorted(series.rewritten - usual.rewritten):
        return Outcome(experiment, series, flaw=f"it edited {', '.join(rewritten[:3])}")
    if len(void) >= series.runs:
        return Outcome(experiment, series, flaw=void[0].reason)
    # A void run might have gone either way, so each is taken to have gone the way that shows the least.
    p = max(
        fisher_exact(series.failures + extra, len(series.trials), usual.failures, usual.runs)
        for extra in range(len(void) + 1)
    )
    # Bonferroni: each round that may be held gets an equal share of the risk, and divides it among its experiments.
    return Outcome(experiment, series, min(p * in_round * ROUNDS, 1))
