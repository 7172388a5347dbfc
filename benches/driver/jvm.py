"""Building and running the Esper and Flink harnesses."""

import math
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from driver.dataset import Auctions, Dataset, Generated, Query
from driver.paths import BASELINES, NEXMARK, WORKLOADS, cached, scratch
from driver.process import Argument, log, run
from driver.results import Gap, Result, judge, parse_line

COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
JVM_OPTIONS = ("-XX:+UseSerialGC", "-XX:+UseTransparentHugePages")
MIN_HEAP_GIB = 4
# Flink's joins in Nexmark keep every bid.
NEXMARK_HEAP_GIB = 8
# The harnesses hold the whole input, and the collector needs room beside it.
HEAP_BYTES_PER_ROW = 400


class Pace(NamedTuple):
    """In seconds: see `common/Replay.java`."""

    esper_warm: float
    flink_warm: float
    span: float


FULL = Pace(esper_warm=6, flink_warm=9, span=1.5)
QUICK = Pace(esper_warm=0, flink_warm=0, span=0.3)


def esper_jars() -> Path:
    pom = BASELINES / "esper" / "pom.xml"

    def fetch(out: Path) -> None:
        log("fetching Esper")
        # Maven works on a copy, so that it writes nothing into the clone.
        run("mvn", "--batch-mode", "--quiet", "--file", shutil.copy(pom, out), COPY_JARS, f"-DoutputDirectory={out}")

    return cached("jars/esper", [pom], fetch)


def flink_jars() -> Path:
    """The `lib` folder of Flink's distribution, which Apache also publishes on PyPI."""
    requirements = BASELINES / "flink" / "requirements.txt"

    def fetch(out: Path) -> None:
        log("fetching Flink")
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", out, "--requirement", requirements)

    return cached("jars/flink", [requirements], fetch) / "pyflink" / "lib"


JARS = {"esper": esper_jars, "flink": flink_jars}


def class_path(engine: str) -> str:
    """One per engine, because each brings its own copy of the Janino compiler."""
    jars = JARS[engine]() / "*"
    files = sorted(path for folder in ("common", engine) for path in (BASELINES / folder).glob("*.*"))

    def compile_into(out: Path) -> None:
        sources = (path for path in files if path.suffix == ".java")
        run("javac", "--release", 25, "-proc:none", "-cp", jars, "-d", out, *sources)

    return f"{cached(f'classes/{engine}', files, compile_into)}{os.pathsep}{jars}"


def java(engine: str, data: Generated, query: Query, *arguments: Argument, heap_gib: int = MIN_HEAP_GIB) -> Result:
    heap = max(heap_gib, math.ceil(data.rows * HEAP_BYTES_PER_ROW / 2**30))
    with scratch() as temporary:
        options = (f"-Xms{heap}g", f"-Xmx{heap}g", *JVM_OPTIONS, f"-Djava.io.tmpdir={temporary}")
        done = run("java", *options, "-cp", class_path(engine), *arguments, data.columns(), limit=data.time_limit)
    line = parse_line(done.stdout)
    return judge(line, data.answer(query, line.events))


def esper(model: Path, data: Dataset, query: Query, pace: Pace) -> Result:
    return java("esper", data, query, f"-Dwarm={pace.esper_warm}", f"-Dspan={pace.span}", "EsperBench", "time", model)


def esper_workload(workload: str, data: Dataset, pace: Pace) -> Result:
    tuned = BASELINES / "esper-tuned" / f"{workload}.epl"
    return esper(tuned if tuned.exists() else WORKLOADS / tuned.name, data, workload, pace)


def esper_heap(workload: str, data: Dataset) -> Result:
    return java(
        "esper", data, workload, "-XX:MarkSweepDeadRatio=0", "EsperBench", "heap", WORKLOADS / f"{workload}.epl"
    )


def flink_main(pace: Pace) -> list[str]:
    return [f"-Dwarm={pace.flink_warm}", f"-Dspan={pace.span}", "FlinkBench"]


def flink_workload(workload: str, data: Dataset, pace: Pace) -> Result:
    sql = BASELINES / "flink" / "workloads" / f"{workload}.sql"
    if not sql.exists():
        return Gap("n/a", "the suite has no Flink SQL for it")
    # Flink's frame takes in a few more readings, and that has an exact answer too.
    return java("flink", data, "slide-range" if workload == "slide" else workload, *flink_main(pace), "readings", sql)


def flink_nexmark(name: str, data: Auctions, pace: Pace) -> Result:
    if name == "q6":
        return Gap("n/a", "a bounded OVER window needs a time attribute, and the winning bids have none")
    query = NEXMARK / "oracle" / ("q4-final.sql" if name == "q4" else f"{name}.sql")
    arguments: list[Argument] = ["-Ddiscard=true", *flink_main(pace), "nexmark", NEXMARK / "flink" / f"{name}.sql"]
    return java("flink", data, query, *arguments, heap_gib=NEXMARK_HEAP_GIB)
