"""Time DuckDB, Polars or pyarrow on one thread in a warm process, in each of the forms that it has for the job.

Prints the fastest form as `<form> <readings/s> <rows> <checksum>`. Needs `benches` and `workloads` on PYTHONPATH.
"""

import argparse
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

os.environ["POLARS_MAX_THREADS"] = "1"  # Read once, when Polars is imported.

import duckdb
import generate
import oracle
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json
from polars_queries import polars_queries

from driver.process import least_seconds

Forms = dict[str, Callable[[], object]]

# The oracle has the bucketed forms of these.
PLAIN_SQL = {
    "pattern": """
        select a.id as a_id, min(b.id) as b_id, a.device as device
        from readings a join readings b on a.device = b.device
        where a.kind = 1 and b.kind = 2 and b.id > a.id and b.ts < a.ts + 5000 and b.value > a.value
        group by a.id, a.device
    """,
    "join": """
        select a.id as a_id, b.id as b_id, a.device as device
        from readings a join readings b on a.device = b.device
        where a.kind = 1 and b.kind = 2 and b.ts > a.ts - 1000 and b.ts < a.ts + 1000
    """,
}
# Past this many pairs of one device's readings for each reading, the plain forms are hopeless.
MOST_PAIRS = 5000
FILTER_COLUMNS = ["id", "device", "value", "qty"]
# What millrace puts first in a JSON line, after `_time`.
JSON_LABELS = {"_stream": "out", "_op": "insert"}


@dataclass(frozen=True)
class Job:
    query: str
    readings: Path
    # With no output, the input is loaded beforehand and the answer stays in memory.
    output: Path | None

    @property
    def devices(self) -> Path:
        return self.readings.with_stem("devices")


def write_arrow(path: Path, batches: pa.RecordBatchReader) -> None:
    generate.write_arrow(path, batches.schema, batches)


def duckdb_forms(job: Job) -> Forms:
    db = duckdb.connect(config={"threads": 1})
    db.execute("set enable_progress_bar = false")
    if job.output is None:
        for path in (job.readings, job.devices):
            db.from_arrow(oracle.read_table(path)).create(path.stem)
        forms = {"bucketed" if job.query in PLAIN_SQL else "plain": oracle.QUERIES[job.query]}
        pairs = "select sum(n * n) / sum(n) from (select count(*) as n from readings group by device)"
        if job.query in PLAIN_SQL and db.sql(pairs).fetchall()[0][0] < MOST_PAIRS:
            forms["plain"] = PLAIN_SQL[job.query]
        return {form: partial(lambda sql: db.sql(sql).to_arrow_table(), sql) for form, sql in forms.items()}

    output, sql = job.output, oracle.QUERIES[job.query]
    empty = db.from_arrow(generate.READINGS.empty_table())
    typed = f"columns = {dict(zip(empty.columns, map(str, empty.types), strict=True))}, auto_detect = false"

    def run() -> None:
        match job.readings.suffix:
            case ".csv":
                readings = db.sql(f"from read_csv({quoted(job.readings)}, {typed}, header = true)")
            case ".jsonl":
                readings = db.sql(f"from read_json({quoted(job.readings)}, {typed}, format = 'newline_delimited')")
            case _:
                readings = db.from_arrow(oracle.read_table(job.readings))
        readings.create_view("readings")
        match output.suffix:
            case ".csv":
                db.execute(f"copy ({sql}) to {quoted(output)} (format csv)")
            case ".jsonl":
                labels = ", ".join(f"{quoted(text)} as {name}" for name, text in JSON_LABELS.items())
                db.execute(f"copy (select ts as _time, {labels}, * from ({sql})) to {quoted(output)} (format json)")
            case _:
                write_arrow(output, db.sql(sql).to_arrow_reader())

    return {"plain": run}


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def polars_forms(job: Job) -> Forms:
    engines: tuple[Literal["in-memory", "streaming"], ...] = ("in-memory", "streaming")
    if job.output is None:
        readings, devices = (pl.read_ipc(path).rechunk().lazy() for path in (job.readings, job.devices))
        loaded = polars_queries(readings, devices)[job.query]
        return {engine: partial(loaded.collect, engine=engine) for engine in engines}

    def scan(path: Path, schema: pa.Schema) -> pl.LazyFrame:
        types = pl.DataFrame(schema.empty_table()).schema
        match path.suffix:
            case ".csv":
                return pl.scan_csv(path, schema=types)
            case ".jsonl":
                return pl.scan_ndjson(path, schema=types)
            case _:
                return pl.scan_ipc(path)

    output = job.output
    query = polars_queries(scan(job.readings, generate.READINGS), scan(job.devices, generate.DEVICES))[job.query]
    if output.suffix == ".jsonl":
        labels = (pl.lit(text).alias(name) for name, text in JSON_LABELS.items())
        query = query.select(pl.col("ts").alias("_time"), *labels, pl.all())
    kind = {".arrow": "ipc", ".csv": "csv", ".jsonl": "ndjson"}[output.suffix]
    options = {"compression": "uncompressed"} if kind == "ipc" else {}
    return {
        "in-memory": lambda: getattr(query.collect(engine="in-memory"), f"write_{kind}")(output, **options),
        "streaming": lambda: getattr(query, f"sink_{kind}")(output, engine="streaming", **options),
    }


def pyarrow_forms(job: Job) -> Forms:
    """It only filters text into an Arrow file, or copies an Arrow file to CSV."""
    pa.set_cpu_count(1)
    output = job.output
    assert output is not None
    if job.query == "copy":
        return {"plain": lambda: pyarrow.csv.write_csv(oracle.read_table(job.readings), output)}

    def read() -> pa.Table:
        if job.readings.suffix == ".csv":
            wanted = pyarrow.csv.ConvertOptions(column_types=generate.READINGS, include_columns=FILTER_COLUMNS)
            return pyarrow.csv.read_csv(job.readings, pyarrow.csv.ReadOptions(use_threads=False), None, wanted)
        schema = pa.schema(map(generate.READINGS.field, FILTER_COLUMNS))
        wanted = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        return pyarrow.json.read_json(job.readings, pyarrow.json.ReadOptions(use_threads=False), wanted)

    def run() -> None:
        value, qty = pc.field("value"), pc.field("qty")
        columns = {"id": pc.field("id"), "device": pc.field("device"), "amount": value * qty}
        scanner = pyarrow.dataset.dataset(read()).scanner(columns, (value >= 80) & (qty > 50), use_threads=False)
        write_arrow(output, scanner.to_reader())

    return {"plain": run}


ENGINES = {"duckdb": duckdb_forms, "polars": polars_forms, "pyarrow": pyarrow_forms}


def answer_of(job: Job, form: Callable[[], Any]) -> pa.Table:
    """What the form has written, or else what it gives when it runs once more."""
    if job.output is None:
        result = form()
        return result.to_arrow() if isinstance(result, pl.DataFrame) else result
    table = oracle.read_table(job.output)
    return oracle.conform(table, generate.READINGS) if job.query == "copy" else table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("query", help="a workload, or copy")
    parser.add_argument("readings", type=Path, help="a file from generate.py, with the devices beside it")
    parser.add_argument("--rows", type=int, required=True, help="how many readings it has")
    parser.add_argument("--output", type=Path, help="go from file to this file, and not from memory to memory")
    args = parser.parse_args()

    job = Job(args.query, args.readings, args.output)
    least, line = math.inf, ""
    for name, form in ENGINES[args.engine](job).items():
        seconds = least_seconds(form, job.output)
        if seconds < least:
            least, line = seconds, f"{name} {args.rows / seconds:.0f} {oracle.summary(answer_of(job, form))}"
    print(line)


if __name__ == "__main__":
    main()
