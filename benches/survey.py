"""Time every kind of operator, aggregate and example on awkward data, at one size and at ten times that.

Prints nanoseconds for each event, and marks what grows faster than its input or is far slower than its neighbours.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

from driver import millrace, report
from driver.paths import BENCHES, REPOSITORY, scratch
from driver.process import Argument, BenchError, log, pin_to_one_core, run

KEYS = 1000
FACTOR = 10
SECOND = np.timedelta64(1, "s")
# Caches alone can make a larger state this much slower.
GROWTH_LIMIT = 3
NEIGHBOUR_LIMIT = 10
# Each has the data that it reads, and the key that statements use.
CONDITIONS = {
    "plain": ("plain", "device"),
    "nulls": ("nulls", "device"),
    "long strings": ("long", "device"),
    "two keys": ("plain", "device, kind"),
}
SCHEMA = "create schema R(ts long, id long, device string, kind int, value double, qty int, seen timestamp)"


def readings(rows: int, variant: str) -> pa.Table:
    rng = np.random.default_rng(1)
    prefix = "site/hall/line/machine/sensor/" if variant == "long" else "d"
    names = pa.array([f"{prefix}{key:06d}" for key in range(KEYS)])

    def with_gaps(values: np.ndarray) -> pa.Array:
        return pa.array(values, mask=rng.random(rows) < (0.1 if variant == "nulls" else 0))

    ts = 1_700_000_000_000 + np.arange(rows)
    columns = {
        "ts": ts,
        "id": np.arange(rows),
        "device": names.take(with_gaps(rng.integers(0, KEYS, rows))),
        "kind": with_gaps(rng.integers(0, 4, rows, dtype=np.int32)),
        "value": with_gaps(np.round(rng.normal(50, 20, rows), 3)),
        "qty": with_gaps(rng.integers(1, 100, rows, dtype=np.int32)),
        "seen": pa.array(ts * 1000, pa.timestamp("us")),
    }
    return pa.table(columns)


def nanoseconds(folder: Path, *arguments: Argument) -> float:
    """For each event, by the run's own count and clock."""
    stats = folder / "stats.json"
    try:
        run(millrace.CLI, "run", *arguments, "--threads=1", "--stats", stats, statuses=(0, 3), limit=30)
    except BenchError as error:
        log(str(error))
        return float("inf")
    measured = json.loads(stats.read_text())
    return float(1e9 * measured["seconds"] / measured["events_in"]) if measured["events_in"] else float("inf")


def statements() -> Iterator[tuple[str, str, str]]:
    """The family, the name and the text of each."""
    family = ""
    for line in (BENCHES / "survey.txt").read_text().splitlines():
        if line.startswith("["):
            family = line.strip("[]")
        elif line and not line.startswith("#"):
            name, _, text = line.partition(": ")
            yield family, name, text


def time_statement(text: str, key: str, rows: int, data: Path) -> float:
    filled = text.replace("{key}", key).replace("{n}", str(rows // FACTOR))
    joined = " and ".join(f"a.{part} = b.{part}" for part in key.split(", "))
    *earlier, last = filled.replace("{same key}", joined).split("; ")
    model = data.with_name("model.epl")
    model.write_text(";\n".join([SCHEMA, *earlier, f"@name('out') {last}"]))
    options = ("--time=ts", f"--input=R={data}", "--output=out=/dev/null", "--format=out=arrow")
    return nanoseconds(data.parent, model, *options)


def repeat_events(path: Path, rows: int) -> None:
    """Repeats a file of events to about so many rows, with ids and times that go on. A table is left as it is."""
    header, *lines = (line.split(",") for line in path.read_text().splitlines())
    moved = {at: name in ("ts", "at") for at, name in enumerate(header) if name in ("id", "frame", "ts", "at")}
    if not moved:
        return
    columns = [np.array(column) for column in zip(*lines, strict=True)]
    turns = np.repeat(np.arange(rows // len(lines)), len(lines))
    for at, column in enumerate(columns):
        columns[at] = np.resize(column, len(turns))
        if moved.get(at):
            times = np.char.rstrip(columns[at], "Z").astype("datetime64[s]")
            columns[at] = np.datetime_as_string(times + turns * (np.ptp(times) + SECOND), timezone="UTC")
        elif at in moved:
            numbers = columns[at].astype(int)
            columns[at] = (numbers + turns * numbers.max()).astype(str)
    path.write_text("\n".join(map(",".join, [header, *zip(*columns, strict=True)])))


def time_example(example: Path, rows: int, folder: Path) -> float:
    """From CSV, with every result written."""
    copy = Path(shutil.copytree(example, folder / f"{example.name}-{rows}"))
    for path in copy.glob("*.csv"):
        repeat_events(path, rows)
    results = {path.name.split(".")[0] for path in copy.glob("expected/*.events.csv")} or {"Manifest"}
    outputs = (f"--output={name}={copy / name}.arrow" for name in results)
    return nanoseconds(folder, copy, f"--set=ESP_PROJECT_OUTPUT={copy}", "--fast", "--drain=0", *outputs)


def print_family(family: str, timed: dict[str, list[tuple[float, float]]]) -> None:
    usual = median(large for pairs in timed.values() for _, large in pairs)
    conditions = list(CONDITIONS)[: len(next(iter(timed.values())))]
    rows = [[family, *conditions, "growth", ""]]
    for name, pairs in timed.items():
        growth = max(large / small for small, large in pairs)
        faults = ["grows"] * (not growth <= GROWTH_LIMIT)
        faults += ["slow"] * any(large > NEIGHBOUR_LIMIT * usual for _, large in pairs)
        rows.append([name, *(report.figure(large) for _, large in pairs), f"{growth:.1f}x", ", ".join(faults)])
    print(report.table(rows), end="\n\n", flush=True)


def survey(rows: int, only: str, folder: Path) -> None:
    sizes, families = (rows, FACTOR * rows), dict[str, dict[str, list[tuple[float, float]]]]()
    for size in sizes:
        for variant in {variant for variant, _ in CONDITIONS.values()}:
            table = readings(size, variant)
            with pa.ipc.new_file(folder / f"{variant}-{size}.arrow", table.schema) as writer:
                writer.write_table(table, 65536)
    for family, name, text in statements():
        for variant, key in CONDITIONS.values() if only in f"{family} {name}" else ():
            small, large = (time_statement(text, key, size, folder / f"{variant}-{size}.arrow") for size in sizes)
            families.setdefault(family, {}).setdefault(name, []).append((small, large))
    for example in sorted({path.parent for path in REPOSITORY.glob("examples/*/*.csv")}):
        if only in f"examples {example.name}":
            small, large = (time_example(example, size // 2, folder) for size in sizes)
            families.setdefault("examples", {})[example.name] = [(small, large)]
    for family, timed in families.items():
        print_family(family, timed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run survey", description=__doc__)
    parser.add_argument("--rows", type=int, default=40_000, help="the smaller size")
    parser.add_argument("--only", default="", help="part of the name of a family or a statement")
    parser.add_argument("--no-build", action="store_true", help="use the binary that is already built")
    args = parser.parse_args()
    if not args.no_build:
        millrace.build()
    pin_to_one_core()
    with scratch() as folder:
        survey(args.rows, args.only, Path(folder))
    return 0


if __name__ == "__main__":
    sys.exit(main())
