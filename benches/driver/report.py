"""Results as Markdown."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from driver.engines import ENGINES
from driver.results import Result


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Cells are padded so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    padded = (
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        for row in (rows[0], rule, *rows[1:])
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def figure(value: float) -> str:
    """Three significant digits, which is more than the noise allows."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def millions(result: Result) -> float | None:
    """A wrong answer earns no rate."""
    return None if result.disagreement else result.events_per_second / 1e6


def rate(result: Result) -> str:
    value = millions(result)
    return "wrong" if value is None else f"{figure(value)} M events/s"


def column(title: str, values: Sequence[float | None], unit: str, missing: str) -> list[str]:
    """Ends with the geometric mean, unless a gap would make it a mean of other workloads than its neighbours'."""
    known = [value for value in values if value is not None]
    mean = figure(geometric_mean(known)) + unit if len(known) == len(values) else "-"
    return [title, *(missing if value is None else figure(value) + unit for value in values), mean]


def throughput(workloads: Sequence[str], results: Mapping[str, Sequence[Result]]) -> str:
    """`results` has, for each engine, one result per workload."""
    rates = {name: [millions(result) for result in row] for name, row in results.items()}
    baselines = [row for name, row in rates.items() if ENGINES[name].is_baseline]
    faster = [max(filter(None, rivals), default=None) for rivals in zip(*baselines, strict=True)]
    columns = [["M events/s", *workloads, "geometric mean"]]
    for name, row in rates.items():
        columns.append(column(ENGINES[name].title, row, "", "wrong"))
        if baselines and not ENGINES[name].is_baseline:
            ratios = [ours / theirs if ours and theirs else None for ours, theirs in zip(row, faster, strict=True)]
            columns.append(column("to faster baseline", ratios, "x", "-"))
    return table(list(zip(*columns, strict=True)))


def memory(sizes: tuple[int, int], peaks: Mapping[str, tuple[int, int]]) -> str:
    """`peaks` has, for each workload, the peak RSS in bytes at each of the two sizes."""
    rows = [["peak RSS, MiB", *(f"{size:,} rows" for size in sizes), "growth"]]
    for workload, (small, large) in peaks.items():
        rows.append([workload, figure(small / 2**20), figure(large / 2**20), f"{figure(large / small)}x"])
    return table(rows)
