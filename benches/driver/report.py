"""Results as Markdown."""

from collections.abc import Sequence
from statistics import geometric_mean

from driver.comparison import Comparison
from driver.results import Gap, Result

LEAST_ROWS_FOR_A_MEAN = 4


def table(rows: Sequence[Sequence[str]], is_prose: bool = False) -> str:
    """The first row is the header. Cells are padded so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad, end = (str.ljust, "-") if is_prose else (str.rjust, ":")
    rule = ["-" * widths[0], *("-" * (width - 1) + end for width in widths[1:])]
    padded = (
        [row[0].ljust(widths[0]), *map(pad, row[1:], widths[1:], strict=True)] for row in (rows[0], rule, *rows[1:])
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def figure(value: float) -> str:
    """Three significant digits, which is more than the noise allows."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def column(title: str, values: Sequence[float | str], unit: str = "") -> list[str]:
    """Ends with the geometric mean, unless a gap would make it a mean of other rows than its neighbours'."""
    known = [value for value in values if not isinstance(value, str)]
    mean = figure(geometric_mean(known)) + unit if len(known) == len(values) and min(known) > 0 else "-"
    return [title, *(value if isinstance(value, str) else figure(value) + unit for value in values), mean]


def detail(comparison: Comparison) -> str:
    """The figures, the ratio of each of ours to the best of the others, and what there is to say about any."""

    def cell(result: Result | None) -> float | str:
        if result is None:
            return "-"
        return result.kind if isinstance(result, Gap) else result.value / comparison.unit.size

    rows, results = comparison.rows, comparison.results
    columns = [[comparison.unit.name, *rows, "geometric mean"]]
    for one in comparison.columns:
        if (rows[0], one.title) in results:
            columns.append(column(one.title, [cell(results.get((row, one.title))) for row in rows]))
            ratios = [comparison.ratio(row, one) for row in rows]
            if one.is_ours and any(ratios):
                columns.append(column("ratio", [ratio or "-" for ratio in ratios], "x"))
    lines = list(zip(*columns, strict=True))
    if len(rows) < LEAST_ROWS_FOR_A_MEAN:
        lines.pop()
    notes = "\n".join(f"- {row}, {title}: {result.note}." for (row, title), result in results.items() if result.note)
    return "\n\n".join(filter(None, (f"{comparison.caption}.", table(lines), notes)))
