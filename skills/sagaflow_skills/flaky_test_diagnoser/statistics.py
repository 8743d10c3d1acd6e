"""A failure rate's confidence interval, and whether two rates differ."""

from math import comb, sqrt

_Z_95 = 1.959963984540054


def wilson_interval(failures: int, runs: int) -> tuple[float, float]:
    """The 95% interval, which stays sound at 0 failures and at few runs."""
    centre = failures + _Z_95**2 / 2
    spread = _Z_95 * sqrt(failures * (runs - failures) / runs + _Z_95**2 / 4)
    low, high = ((centre + side * spread) / (runs + _Z_95**2) for side in (-1, 1))
    return (low if failures else 0.0, high if failures < runs else 1.0)


def fisher_exact(failures: int, runs: int, other_failures: int, other_runs: int) -> float:
    """Two-sided: the chance, if both had one rate, of a split of the failures that is no likelier than this one."""
    total = failures + other_failures
    ways = [comb(runs, each) * comb(other_runs, total - each) for each in range(total + 1)]
    return sum(each for each in ways if each <= ways[failures]) / sum(ways)
