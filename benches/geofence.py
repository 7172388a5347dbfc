"""Time millrace's geofence against Shapely on one core, and as the fences grow in number and change.

Prints Markdown. Exits 1 if an answer is wrong, 2 if a step could not run.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import shapely
from numpy.typing import NDArray

from driver import millrace, report
from driver.paths import BENCHES, scratch
from driver.process import BenchError, pin_to_one_core, run, seconds_of

Array = NDArray[Any]
ROUNDS = 3
# By then millrace has built its grid.
FIRST = 200_000
FEW, MANY, CHANGES = 1_000, 100_000, 100_000
RNG = np.random.default_rng(1)


def write(path: Path, **columns: Array) -> str:
    table = pa.table(columns)
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=65_536)
    return f"--input={path.stem}={path}"


def write_zones(folder: Path, zones: Array, **more: Array) -> str:
    columns = {"id": np.arange(len(zones)), "shape": shapely.to_wkt(zones, rounding_precision=-1)}
    return write(folder / "zones.arrow", **(columns | more))


def blobs(count: int) -> Array:
    """Polygons of 16 corners, which cover about a third of one square degree however many they are."""
    angles, size = np.linspace(0, 2 * np.pi, 16, endpoint=False), 0.45 / np.sqrt(count)
    rim = size * RNG.uniform(0.5, 1, (count, 16, 1)) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return np.asarray(shapely.polygons(RNG.uniform(0, 1, (count, 1, 2)) + rim))


def seconds_in_memory(model: str, events: int, *options: str) -> float:
    done = run(millrace.HARNESS, BENCHES / "places" / model, "--count=located", *options)
    return events / float(done.stdout.split()[1])


def shapely_hits(tree: shapely.STRtree, points: Array, xy: Array) -> Array:
    """Its fastest way that takes points as they come: boxes first, then prepared polygons."""
    rows, zones = tree.query(points)
    return np.asarray(zones[shapely.intersects_xy(tree.geometries[zones], xy[rows, 0], xy[rows, 1])])


def compare(title: str, zones: Array, xy: Array, folder: Path) -> tuple[list[str], float]:
    """A row of the report, and millrace's seconds for one lookup."""
    fences, model, out = write_zones(folder, zones), BENCHES / "places/locate.epl", folder / "located.arrow"
    first = write(folder / "positions.arrow", lon=xy[:FIRST, 0], lat=xy[:FIRST, 1])
    loading = seconds_in_memory(model.name, len(zones) + FIRST, fences, first)
    positions = write(folder / "positions.arrow", lon=xy[:, 0], lat=xy[:, 1])
    shapely.prepare(zones)
    tree, points = shapely.STRtree(zones), shapely.points(xy)
    on_files = partial(run, millrace.CLI, "run", model, fences, positions, f"--output=located={out}", "--threads=1")

    # They take turns, so that a slow spell of the machine moves a ratio less.
    theirs, memory, files = [], [], []
    for _ in range(ROUNDS):
        theirs.append(seconds_of(partial(shapely_hits, tree, points, xy)))
        later = seconds_in_memory(model.name, len(zones) + len(xy), fences, positions) - loading
        memory.append(later * len(xy) / (len(xy) - FIRST))
        files.append(seconds_of(on_files))
    found = pa.ipc.open_file(out).read_all()["fence"].drop_null().to_numpy()
    is_right = np.array_equal(np.sort(found), np.sort(shapely_hits(tree, points, xy)))
    rates = [report.figure(len(xy) / min(times) / 1e6) for times in (theirs, memory, files)]
    ratio, verdict = f"{report.figure(min(theirs) / min(memory))}x", "agrees" if is_right else "WRONG"
    return [title, *rates[:2], ratio, rates[2], report.figure(loading * 1e3), verdict], min(memory) / len(xy)


def seconds_for_a_change(zones: Array, xy: Array, folder: Path) -> float:
    """Each change moves a fence far away, between two positions."""
    positions = write(folder / "positions.arrow", ts=np.arange(len(xy)) + 1, lon=xy[:, 0], lat=xy[:, 1])
    seconds = []
    for count in (0, CHANGES):
        times = np.r_[np.zeros(len(zones), int), np.linspace(1, len(xy), count, dtype=int)]
        ids = np.r_[np.arange(len(zones)), RNG.integers(0, len(zones), count)]
        fences = write_zones(folder, np.r_[zones, RNG.choice(zones, count)], ts=times, id=ids)
        seconds.append(seconds_in_memory("change.epl", len(ids) + len(xy), "--time=ts", fences, positions))
    return (seconds[1] - seconds[0]) / CHANGES


def real_case(zones: Path, trips: Path, count: int) -> tuple[Array, Array]:
    """The pick-ups are drawn at random and moved by about 10 m, so that no point comes twice."""
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in json.loads(zones.read_text())["features"]]
    table = pyarrow.csv.read_csv(trips)
    xy = np.stack([table["pickup_lon"].to_numpy(), table["pickup_lat"].to_numpy()], axis=1)
    return np.array(shapes), RNG.choice(xy, count) + RNG.normal(0, 1e-4, (count, 2))


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run geofence", description=__doc__)
    parser.add_argument("--points", type=int, default=4_000_000)
    parser.add_argument("--zones", type=Path, help="a GeoJSON file of polygons")
    parser.add_argument("--trips", type=Path, help="a CSV file with pickup_lon and pickup_lat")
    parser.add_argument("--no-build", action="store_true", help="use the binaries that are already built")
    args = parser.parse_args()
    if args.points < 2 * FIRST or (args.zones is None) != (args.trips is None):
        parser.error(f"--points must be {2 * FIRST} or more, and --zones and --trips go together")
    try:
        if not args.no_build:
            millrace.build()
        pin_to_one_core()
        xy, many = RNG.uniform(0, 1, (args.points, 2)), blobs(MANY)
        cases = [(f"{FEW:,} fences", blobs(FEW), xy), (f"{MANY:,} fences", many, xy)]
        cases += [(args.zones.stem, *real_case(args.zones, args.trips, args.points))] if args.zones else []
        with scratch() as folder:
            rows, lookups = zip(*(compare(*case, Path(folder)) for case in cases), strict=True)
            change = seconds_for_a_change(many, xy, Path(folder))
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    header = ["M points/s", "Shapely", "millrace in memory", "to Shapely", "file to file", "loading, ms", "answer"]
    print(f"{args.points:,} points.\n\n{report.table([header, *rows])}\n")
    print(f"A lookup among {MANY:,} fences takes {report.figure(lookups[1] / lookups[0])}x as long as among {FEW:,}.")
    print(f"Changing one of {MANY:,} fences takes {change * 1e6:.1f} µs.")
    return 1 if any(row[-1] != "agrees" for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
