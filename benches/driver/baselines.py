"""Building and timing the Esper and Flink harnesses."""

import math
import os
import shutil
from dataclasses import replace
from pathlib import Path

from driver.dataset import Dataset
from driver.paths import BASELINES, WORKLOADS, cached
from driver.process import Argument, log, run
from driver.results import Answer, Result, judge, parse_line

COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
MIN_HEAP_GIB = 4
# The harnesses hold the whole input, and the collector needs room beside it.
HEAP_BYTES_PER_ROW = 400


def class_path(engine: str) -> str:
    """One per engine, because each brings its own copy of the Janino compiler."""
    pom = BASELINES / engine / "pom.xml"
    sources = sorted([*(BASELINES / "common").glob("*.java"), *(BASELINES / engine).glob("*.java")])

    def fetch(out: Path) -> None:
        log(f"fetching the jars of {engine}")
        # Maven works on a copy, so that it writes nothing into the clone.
        run("mvn", "--batch-mode", "--quiet", "--file", shutil.copy(pom, out), COPY_JARS, f"-DoutputDirectory={out}")

    jars = cached(f"jars/{engine}", [pom], fetch) / "*"

    def compile_into(out: Path) -> None:
        run("javac", "--release", 25, "-proc:none", "-cp", jars, "-d", out, *sources)

    return f"{cached(f'classes/{engine}', [pom, *sources], compile_into)}{os.pathsep}{jars}"


def java(engine: str, data: Dataset, *arguments: Argument) -> str:
    heap = max(MIN_HEAP_GIB, math.ceil(data.rows * HEAP_BYTES_PER_ROW / 2**30))
    options = (f"-Xms{heap}g", f"-Xmx{heap}g", "-XX:+UseSerialGC", "-cp", class_path(engine))
    return run("java", *options, *arguments, data.folder("csv")).stdout


def esper(workload: str, data: Dataset, expected: Answer) -> Result:
    tuned = BASELINES / "esper-tuned" / f"{workload}.epl"
    model = tuned if tuned.exists() else WORKLOADS / tuned.name
    return judge(java("esper", data, "EsperBench", model), workload, expected)


def flink(workload: str, data: Dataset, expected: Answer) -> Result:
    """Two jobs: the timed one loops over the input, so it has no answer to check."""
    output = java("flink", data, "FlinkBench", "check", workload)
    result = judge(output, workload, expected)
    if result.disagreement and workload == "slide":
        # The known difference has an exact answer too, so no other can hide behind it.
        known = data.answer("slide-range")
        if not judge(output, workload, known).disagreement:
            note = (
                f"Flink's slide has {known.rows:,} rows where the oracle has {expected.rows:,}. "
                "This is tolerated: its frame also takes in later readings of the same millisecond, "
                "and its output is exactly the oracle's for that frame."
            )
            result = replace(result, disagreement=None, note=note)
    (rate,) = parse_line(java("flink", data, "FlinkBench", "time", workload), workload, r"(\d+)")
    return replace(result, events_per_second=float(rate))
