"""Building and measuring millrace."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from driver.dataset import Dataset
from driver.paths import REPOSITORY, TARGET, WORKLOADS, scratch
from driver.process import Argument, BenchError, run
from driver.results import Answer, Result, judge

CLI = TARGET / "release" / "millrace"
HARNESS = TARGET / "release" / "millrace-bench"
RUNS = 3


class FileRun(NamedTuple):
    seconds: float
    peak_rss_bytes: int
    output: Path


def build(*options: str) -> None:
    environment = {**os.environ, "CARGO_TARGET_DIR": str(TARGET)}
    if subprocess.run(["cargo", "build", "--release", *options], cwd=REPOSITORY, env=environment).returncode:
        raise BenchError("cargo build --release failed")


def model_arguments(workload: str, data: Dataset) -> list[Argument]:
    arguments: list[Argument] = [WORKLOADS / f"{workload}.epl", "--time", "ts"]
    for name in ("devices", "readings") if workload == "lookup" else ("readings",):
        arguments += ["--input", f"{name}={data.folder('arrow') / name}.arrow"]
    return arguments


def in_memory(workload: str, data: Dataset, expected: Answer, batch_size: int | None = None) -> Result:
    options = () if batch_size is None else ("--batch-size", batch_size)
    return judge(run(HARNESS, *model_arguments(workload, data), *options).stdout, workload, expected)


def run_on_files(workload: str, data: Dataset, folder: Path) -> FileRun:
    output, stats_file = folder / "out.arrow", folder / "stats.json"
    for stale in (output, stats_file):
        stale.unlink(missing_ok=True)
    arguments = model_arguments(workload, data)  # May generate the data, so it stays outside the timing.
    start = time.perf_counter()
    run(CLI, "run", *arguments, "--threads", 1, "--output", f"out={output}", "--stats", stats_file)
    seconds = time.perf_counter() - start
    stats = json.loads(stats_file.read_text())
    if stats["events_in"] < data.rows:
        raise BenchError(f"millrace read only {stats['events_in']:,} of {data.rows:,} events in {workload}")
    return FileRun(seconds, stats["peak_rss_bytes"], output)


def file_to_file(workload: str, data: Dataset, _expected: Answer) -> Result:
    with scratch() as folder:
        runs = [run_on_files(workload, data, Path(folder)) for _ in range(RUNS)]
        return Result(data.rows / min(one.seconds for one in runs), data.disagreement(workload, runs[-1].output))


def peak_rss_bytes(workload: str, data: Dataset) -> int:
    with scratch() as folder:
        return run_on_files(workload, data, Path(folder)).peak_rss_bytes


def stripped_bytes() -> int:
    """Strips a copy, so the figure does not depend on the release profile doing it."""
    with scratch() as folder:
        copy = Path(folder) / CLI.name
        run("strip", "-o", copy, CLI)
        return copy.stat().st_size
