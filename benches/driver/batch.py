"""Running DuckDB, Polars and pyarrow, each in a process of its own."""

import os
import sys
from pathlib import Path

from driver.dataset import Dataset
from driver.paths import BASELINES, BENCHES, WORKLOADS, scratch
from driver.process import Argument, run
from driver.results import Gap, Result, judge, parse_line

SCRIPT = BASELINES / "batch_bench.py"
ENVIRONMENT = {"PYTHONPATH": f"{BENCHES}{os.pathsep}{WORKLOADS}"}


def in_memory(engine: str, query: str, data: Dataset) -> Result:
    return measure(engine, query, data, "arrow")


def on_files(engine: str, query: str, data: Dataset, source: str = "arrow", target: str = "arrow") -> Result:
    if (engine, target) == ("pyarrow", "jsonl"):
        return Gap("n/a", "it has no JSON writer")
    with scratch() as folder:
        return measure(engine, query, data, source, f"--output={Path(folder) / 'out'}.{target}")


def measure(engine: str, query: str, data: Dataset, source: str, *options: str) -> Result:
    arguments: list[Argument] = [
        engine,
        query,
        data.folder(source) / f"readings.{source}",
        f"--rows={data.rows}",
        *options,
    ]
    done = run(sys.executable, "-B", SCRIPT, *arguments, limit=data.time_limit, environment=ENVIRONMENT)
    return judge(parse_line(done.stdout), data.answer(query))
