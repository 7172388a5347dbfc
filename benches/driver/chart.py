"""The workloads' rates as a dot plot. It has no background, and colours that show on light and dark pages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from driver.comparison import RATE, Comparison

INK = "#7d8590"
# Marker, colour and size. Shapes tell the engines apart without colour, and the batch engines are hollow.
STYLES = {
    "Flink": ("v", "#c0679f", 7),
    "Esper": ("^", "#c58a00", 7),
    "DuckDB": ("s", "#1a9c74", 6),
    "Polars": ("D", "#9273d9", 6),
    "millrace": ("o", "#2f81f7", 10),
}
HOLLOW = {"DuckDB", "Polars"}
SETTINGS: dict[Any, object] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "millrace",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"), INK),
}


def draw(comparisons: Sequence[Comparison], path: Path) -> None:
    rates = {
        (row, title): rate / RATE.size
        for comparison in comparisons
        for row, title in comparison.results
        if (rate := comparison.value(row, title))
    }
    rows = list(dict.fromkeys(row for row, _ in rates))
    with matplotlib.rc_context(SETTINGS):
        figure = Figure(figsize=(7.5, 1.1 + 0.33 * len(rows)), layout="constrained")
        axes = figure.subplots()
        for title, (marker, colour, size) in STYLES.items():
            if points := [(rates[row, title], place) for place, row in enumerate(rows) if (row, title) in rates]:
                xs, ys = zip(*points, strict=True)
                fill = "none" if title in HOLLOW else colour
                axes.plot(xs, ys, marker, color=colour, mfc=fill, mew=1.4, markersize=size, label=title)
        axes.set(xscale="log", xlabel="Millions of events a second on one thread (log scale)")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_yticks(range(len(rows)), rows)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.tick_params(length=0)
        axes.grid(alpha=0.25)
        axes.set_frame_on(False)
        figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False, handletextpad=0.1)
        figure.savefig(path, transparent=True, metadata={"Date": None})
