"""Whether a part's figures meet its target."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from driver.comparison import Comparison, faults
from driver.report import figure
from driver.targets import Target


class Score(NamedTuple):
    value: float
    unit: str
    where: str

    def __str__(self) -> str:
        return f"{figure(self.value)}{self.unit} ({self.where})"


class Verdict(NamedTuple):
    measured: str
    met: str


def scores(comparison: Comparison) -> Iterator[Score]:
    for row in comparison.rows:
        for column in comparison.ours():
            where = ", ".join(filter(None, (row, column.label, comparison.variant)))
            if ratio := comparison.ratio(row, column):
                yield Score(ratio, "x", where)
            elif not comparison.rivals() and (value := comparison.value(row, column.title)):
                yield Score(value / comparison.unit.size, f" {comparison.unit.name}", where)


def verdict(target: Target, comparisons: Sequence[Comparison]) -> Verdict:
    """A miss among the figures stands whatever is missing, but a target is met only with all of them."""
    known = sorted((score for comparison in comparisons for score in scores(comparison)), reverse=target.is_ceiling)
    if not known:
        return Verdict("-", "unknown")
    worst, best = known[0], known[-1]
    measured = f"{worst} to {best}" if len(known) > 1 else str(worst)
    is_missed = worst.value > target.each if target.is_ceiling else worst.value < target.each
    is_whole = all(comparison.is_whole() for comparison in comparisons)
    if target.mean:
        mean = geometric_mean(score.value for score in known)
        measured += f"; geometric mean {figure(mean)}x"
        is_missed |= is_whole and mean < target.mean
    if not is_whole:
        measured += "; with gaps" if any(faults(comparisons)) else "; not every engine ran"
    return Verdict(measured, "no" if is_missed else "yes" if is_whole else "unknown")
