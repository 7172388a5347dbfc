"""Time millrace, Esper and Flink on the same workloads, and check every answer against the oracle.

Prints Markdown. Exits 1 if an answer is wrong, 2 if a step could not run.
"""

import argparse
import math
import shutil
import sys
from collections.abc import Callable, Collection
from dataclasses import replace

from driver import millrace, report
from driver.dataset import Dataset
from driver.engines import ENGINES
from driver.paths import WORKLOADS
from driver.process import BenchError, log
from driver.results import Answer, Result

DEFAULT_WORKLOADS = "filter,tumble,slide,lookup,surge,join,pattern"
WITHOUT_FLINK = {"absence", "steps"}
MEMORY_CHECK_FACTOR = 10


def list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return names

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    workloads = list_of(sorted(model.stem for model in WORKLOADS.glob("*.epl")))
    parser.add_argument("--rows", type=int, default=5_000_000, help="number of readings")
    parser.add_argument("--keys", type=int, default=10_000, help="number of devices")
    parser.add_argument("--skew", type=float, default=0.0, help="Zipf exponent; 0 is uniform")
    parser.add_argument("--seed", type=int, default=1, help="random seed")
    parser.add_argument("--workloads", type=workloads, default=DEFAULT_WORKLOADS, help="comma-separated")
    parser.add_argument("--engines", type=list_of(ENGINES), default=",".join(ENGINES), help="comma-separated")
    parser.add_argument("--no-build", action="store_true", help="use the binaries that are already built")
    parser.add_argument("--memory-check", action="store_true", help="report peak RSS at --rows and ten times that")
    args = parser.parse_args()
    if min(args.rows, args.keys) <= 0 or args.seed < 0 or not 0 <= args.skew < math.inf:
        parser.error("--rows and --keys must be positive; --skew and --seed at least 0")
    if "flink" in args.engines and WITHOUT_FLINK.intersection(args.workloads):
        parser.error("Flink has no query for absence or steps; leave it out of --engines")
    return args


def prepare(args: argparse.Namespace) -> None:
    """Build, and look for every program now, so that none is found missing after minutes of timing."""
    programs = []
    if any(ENGINES[name].is_baseline for name in args.engines):
        programs += ["java", "javac", "mvn"]
    if uses_millrace(args):
        if not args.no_build:
            millrace.build()
        programs += ["strip", str(millrace.CLI)]
    if "millrace" in args.engines:
        programs.append(str(millrace.HARNESS))
    if missing := [program for program in programs if shutil.which(program) is None]:
        raise BenchError(f"not found: {', '.join(missing)}")


def uses_millrace(args: argparse.Namespace) -> bool:
    return args.memory_check or any(not ENGINES[name].is_baseline for name in args.engines)


def compare(engines: list[str], data: Dataset, answers: dict[str, Answer]) -> dict[str, Result]:
    """Print the table of rates, and return its results by label."""
    columns: dict[str, list[Result]] = {name: [] for name in ENGINES if name in engines}
    labelled = {}
    # Engines take turns within a workload, so that a slow spell of the machine moves a ratio less.
    for workload, answer in answers.items():
        for name, column in columns.items():
            label = f"{workload}, {ENGINES[name].title}"
            labelled[label] = result = ENGINES[name].measure(workload, data, answer)
            log(f"{label}: {result.disagreement or report.rate(result)}")
            column.append(result)

    print(f"{data.rows:,} readings, {data.keys:,} keys, skew {data.skew:g}, seed {data.seed}.\n")
    print(report.throughput(list(answers), columns), end="\n\n", flush=True)
    for result in labelled.values():
        if result.note:
            print(result.note, end="\n\n")
    for workload, answer in answers.items():
        if answer.rows == 0:
            print(f"The answer to {workload} is empty on this data, so agreeing with it shows little.\n")
    return labelled


def check_memory(workloads: list[str], data: Dataset) -> None:
    longer = replace(data, rows=data.rows * MEMORY_CHECK_FACTOR)
    peaks = {name: (millrace.peak_rss_bytes(name, data), millrace.peak_rss_bytes(name, longer)) for name in workloads}
    print(report.memory((data.rows, longer.rows), peaks), end="\n\n")


def benchmark(args: argparse.Namespace) -> int:
    prepare(args)
    data = Dataset(args.rows, args.keys, args.skew, args.seed)
    results = compare(args.engines, data, {workload: data.answer(workload) for workload in args.workloads})

    if uses_millrace(args):
        print(f"Stripped size of millrace: {report.figure(millrace.stripped_bytes() / 2**20)} MiB.\n")
    if "millrace" in args.engines:
        label = "filter, millrace in memory, batches of one event"
        results[label] = millrace.in_memory("filter", data, data.answer("filter"), batch_size=1)
        print(f"{label}: {report.rate(results[label])}.\n")
    if args.memory_check:
        check_memory(args.workloads, data)

    wrong = [f"- {label}: {result.disagreement}" for label, result in results.items() if result.disagreement]
    print("\n".join(["Disagreements with the oracle:\n", *wrong]) if wrong else "No answer is wrong.")
    return 1 if wrong else 0


def main() -> int:
    try:
        return benchmark(parse_arguments())
    except (BenchError, OSError) as error:
        log(f"error: {error}")
        return 2


if __name__ == "__main__":
    sys.exit(main())
