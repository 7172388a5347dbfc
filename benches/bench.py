"""Hold millrace to its speed targets against other engines, and check every answer against an oracle.

Prints Markdown. Exits 1 if an answer is wrong, or else 2 if a step could not run.
"""

import argparse
import math
import shutil
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from driver import jvm, millrace, report
from driver.comparison import Comparison, faults
from driver.dataset import Dataset
from driver.engines import ENGINES
from driver.parts import SEVEN, Settings
from driver.paths import WORKLOADS
from driver.process import BenchError, log
from driver.targets import PARTS
from driver.verdict import Verdict, verdict

FULL_ROWS, QUICK_ROWS = 5_000_000, 1_000_000
CHARTED_PARTS = ("streams", "batch")


def list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return names

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)

    def add_list(option: str, choices: Collection[str], default: Collection[str]) -> None:
        parser.add_argument(option, type=list_of(choices), default=list(default), help=f"of {', '.join(choices)}")

    add_list("--parts", PARTS, [name for name in PARTS if name != "memory"])
    add_list("--workloads", sorted(model.stem for model in WORKLOADS.glob("*.epl")), SEVEN)
    add_list("--engines", ENGINES, ENGINES)
    parser.add_argument("--rows", type=int, help=f"number of readings (default: {FULL_ROWS})")
    parser.add_argument("--keys", type=int, default=10_000, help="number of devices (default: %(default)s)")
    parser.add_argument("--skew", type=float, default=0.0, help="Zipf exponent (default: 0, which is uniform)")
    parser.add_argument("--seed", type=int, default=1, help="random seed (default: %(default)s)")
    parser.add_argument("--quick", action="store_true", help=f"try things out: no warm-up, and {QUICK_ROWS} readings")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the parts streams and batch")
    parser.add_argument("--no-build", action="store_true", help="use the binaries that are already built")
    parser.add_argument("--memory-check", action="store_true", help="add the part memory")
    args = parser.parse_args()
    if args.rows is None:
        args.rows = QUICK_ROWS if args.quick else FULL_ROWS
    if args.memory_check:
        args.parts.append("memory")
    if min(args.rows, args.keys) <= 0 or args.seed < 0 or not 0 <= args.skew < math.inf:
        parser.error("--rows and --keys must be positive; --skew and --seed at least 0")
    if args.chart and not (args.chart.parent.is_dir() and set(CHARTED_PARTS) & set(args.parts)):
        parser.error("--chart needs a folder that exists, and the part streams or batch")
    return args


def prepare(engines: Collection[str], is_built: bool) -> None:
    """Build now, so that nothing is found missing after minutes of timing."""
    if not is_built and {"millrace", "millrace-file"} & set(engines):
        millrace.build()
    for engine, program in (("millrace", millrace.HARNESS), ("millrace-file", millrace.CLI)):
        if engine in engines and shutil.which(program) is None:
            raise BenchError(f"not found: {program}")
    for engine in jvm.JARS:
        if engine in engines:
            jvm.class_path(engine)


def section(name: str, comparisons: Sequence[Comparison]) -> str:
    details = [report.detail(comparison) for comparison in comparisons if comparison.results]
    return "\n\n".join([f"## {PARTS[name].what}", *details]) if details else ""


def summary(measured: Mapping[str, Sequence[Comparison]]) -> str:
    rows = [["What", "Target", "Measured", "Met"]]
    for name, part in PARTS.items():
        if part.target:
            outcome = verdict(part.target, measured[name]) if name in measured else Verdict("-", "not run")
            rows.append([part.what, part.target.text, *outcome])
    return report.table(rows, is_prose=True)


def benchmark(args: argparse.Namespace) -> int:
    data = Dataset(args.rows, args.keys, args.skew, args.seed)
    settings = Settings(data, args.workloads, jvm.QUICK if args.quick else jvm.FULL)
    parts = {name: part.comparisons(settings) for name, part in PARTS.items() if name in args.parts}
    comparisons = [comparison for part in parts.values() for comparison in part]
    prepare({column.engine for one in comparisons for column in one.columns} & set(args.engines), args.no_build)

    try:
        for name, part in parts.items():
            log(f"measuring {name}")
            start = time.monotonic()
            for comparison in part:
                comparison.measure(args.engines)
            log(f"\n{section(name, part)}\n\n{name} took {time.monotonic() - start:.0f} s\n")
    finally:  # Even Ctrl-C loses nothing that has been measured.
        warning = "These figures are from `--quick`, which is unfair to the JVMs." if args.quick else ""
        sections = (section(name, part) for name, part in parts.items())
        print("\n\n".join(filter(None, (summary(parts), warning, *sections))), flush=True)

    if args.chart:
        from driver import chart  # Matplotlib is slow to load.

        chart.draw([one for name in CHARTED_PARTS for one in parts.get(name, [])], args.chart)
    kinds = {gap.kind for gap in faults(comparisons)}
    return 1 if "wrong" in kinds else 2 if kinds else 0


def main() -> int:
    try:
        return benchmark(parse_arguments())
    except (BenchError, OSError) as error:
        log(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
