"""Building and measuring millrace."""

import json
import os
import subprocess
from functools import cache, partial
from pathlib import Path

from driver.dataset import Dataset, Generated, Query
from driver.paths import REPOSITORY, TARGET, WORKLOADS, scratch
from driver.process import Argument, BenchError, least_seconds, run
from driver.results import Figure, Gap, Result, judge, parse, parse_line

CLI = TARGET / "release" / "millrace"
HARNESS = TARGET / "release" / "millrace-bench"
HEAP = TARGET / "release" / "millrace-heap"
TIMED = "--time=ts"


def build(*options: str) -> None:
    environment = {**os.environ, "CARGO_TARGET_DIR": str(TARGET)}
    if subprocess.run(["cargo", "build", "--release", *options], cwd=REPOSITORY, env=environment).returncode:
        raise BenchError("cargo build --release failed")


def inputs(data: Generated, *streams: str, file_format: str = "arrow") -> list[str]:
    return [f"--input={name}={data.folder(file_format) / name}.{file_format}" for name in streams]


def workload_arguments(workload: str, data: Dataset, model: Argument | None = None) -> list[Argument]:
    """The model is the workload's EPL, unless another is given."""
    streams = ("devices", "readings") if workload == "lookup" else ("readings",)
    return [model or WORKLOADS / f"{workload}.epl", TIMED, *inputs(data, *streams)]


def in_memory(data: Generated, query: Query, *arguments: Argument) -> Result:
    return judge(parse_line(run(HARNESS, *arguments, limit=data.time_limit).stdout), data.answer(query))


@cache
def workload_in_memory(workload: str, data: Dataset) -> Result:
    """Measured once, so that tables that share the figure agree."""
    return in_memory(data, workload, *workload_arguments(workload, data))


def on_files(
    data: Generated, query: Query, *arguments: Argument, result: str = "out", target: str = "arrow", threads: int = 1
) -> Result:
    """Times the whole process."""
    with scratch() as folder:
        output = Path(folder) / f"out.{target}"
        options = (f"--output={result}={output}", f"--threads={threads}")
        seconds = least_seconds(partial(run, CLI, "run", *arguments, *options, limit=data.time_limit), output)
        disagreement = data.disagreement(query, output)
    return Gap("wrong", disagreement) if disagreement else Figure(data.rows / seconds)


def live_heap(workload: str, data: Dataset) -> Result:
    """It prints no answer, so the same model's is checked apart."""
    checked = workload_in_memory(workload, data)
    if isinstance(checked, Gap):
        return checked
    (size,) = parse(run(HEAP, *workload_arguments(workload, data), limit=data.time_limit).stdout, r"\S+ (\d+)")
    return Figure(int(size), checked.note)


def peak_rss(workload: str, data: Dataset) -> Result:
    with scratch() as folder:
        stats = Path(folder) / "stats.json"
        options = ("--threads=1", f"--output=out={folder}/out.arrow", f"--stats={stats}")
        run(CLI, "run", *workload_arguments(workload, data), *options, limit=data.time_limit)
        return Figure(json.loads(stats.read_text())["peak_rss_bytes"])


def stripped_size() -> Result:
    """Strips a copy, so the figure does not depend on the release profile doing it."""
    with scratch() as folder:
        copy = Path(folder) / CLI.name
        run("strip", "-o", copy, CLI)
        return Figure(copy.stat().st_size)
