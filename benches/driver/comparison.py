"""A table of measurements, in which one that fails leaves a gap and spoils no other."""

import time
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from driver.engines import ENGINES
from driver.process import BenchError, log
from driver.results import Figure, Gap, Result


class Unit(NamedTuple):
    name: str
    size: float


RATE = Unit("M events/s", 1e6)
MEBIBYTES = Unit("MiB", 2**20)


@dataclass(frozen=True)
class Column:
    engine: str
    # Takes the name of a row.
    measure: Callable[[str], Result]
    label: str | None = None
    # Ours are compared with the highest figure among the others.
    is_ours: bool = False

    @property
    def title(self) -> str:
        return self.label or ENGINES[self.engine]


@dataclass
class Comparison:
    caption: str
    rows: Sequence[str]
    columns: Sequence[Column]
    unit: Unit = RATE
    # Tells the comparisons of one part apart.
    variant: str | None = None
    # By row and column title.
    results: dict[tuple[str, str], Result] = field(default_factory=dict)

    def measure(self, engines: Collection[str]) -> None:
        """Engines take turns within a row, so that a slow spell of the machine moves a ratio less."""
        for row in self.rows:
            for column in self.columns:
                if column.engine in engines:
                    start = time.monotonic()
                    self.results[row, column.title] = result = attempt(column, row)
                    shown = f"{result.value:,.0f}" if isinstance(result, Figure) else f"{result.kind}: {result.note}"
                    log(f"  {row}, {column.title}: {shown} ({time.monotonic() - start:.0f} s)")

    def value(self, row: str, title: str) -> float | None:
        result = self.results.get((row, title))
        return result.value if isinstance(result, Figure) else None

    def ours(self) -> list[Column]:
        return [column for column in self.columns if column.is_ours]

    def rivals(self) -> list[Column]:
        return [column for column in self.columns if not column.is_ours]

    def ratio(self, row: str, column: Column) -> float | None:
        ours = self.value(row, column.title)
        best = max(filter(None, (self.value(row, rival.title) for rival in self.rivals())), default=None)
        return ours / best if ours and best else None

    def is_whole(self) -> bool:
        """Whether every engine gave each figure that it can give."""
        return len(self.results) == len(self.rows) * len(self.columns) and not any(faults([self]))


def attempt(column: Column, row: str) -> Result:
    try:
        return column.measure(row)
    except Exception as error:
        log(str(error) if isinstance(error, BenchError) else traceback.format_exc())
        return Gap("failed", str(error).partition("\n")[0] or repr(error))


def faults(comparisons: Iterable[Comparison]) -> Iterator[Gap]:
    for comparison in comparisons:
        yield from (gap for gap in comparison.results.values() if isinstance(gap, Gap) and gap.kind != "n/a")
