"""millrace against DuckDB and pyarrow."""

import datetime
import decimal
import json
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import run


def write(table: pa.Table, path: Path, form: str) -> None:
    if form == "parquet":
        pq.write_table(table, path, compression="zstd", row_group_size=1000)
        return
    new = pa.ipc.new_stream if form == "stream" else pa.ipc.new_file
    options = pa.ipc.IpcWriteOptions(compression=form if form in ("lz4", "zstd") else None)
    with new(path, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=1000)


@pytest.mark.parametrize("form", ["file", "stream", "lz4", "zstd", "parquet"])
def test_reads_what_pyarrow_writes(tmp_path: Path, form: str) -> None:
    instant = datetime.datetime(2024, 3, 31, 8, tzinfo=datetime.UTC)
    table = pa.table(
        {
            "unused": pa.array([{"x": 1}, None]),
            "ID": pa.array([2**53 + 1, None], pa.uint64()),
            "name": pa.array(["é", None]).dictionary_encode(),
            "price": pa.array([decimal.Decimal("1.25"), None]),
            "ts": pa.array([instant, None], pa.timestamp("ns", "Europe/Berlin")),
            "xs": pa.array([[0.5, None], None], pa.list_(pa.float32())),
        }
    )
    file = "in.parquet" if form == "parquet" else "in.arrow"
    write(table, tmp_path / file, form)
    model = "create schema A(id long, name string, price double, ts timestamp, xs double[]); select * from A"
    rows = [
        list(json.loads(line).values())[3:] for line in run(tmp_path, model, f"--input=A={file}").stdout.splitlines()
    ]
    assert rows == [[2**53 + 1, "é", 1.25, "2024-03-31T08:00:00.000000Z", [0.5, None]], [None] * 5]


DAY = datetime.datetime(2024, 3, 31)
DAY_TEXT = "2024-03-31T00:00:00.000000Z"
INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
DECIMALS = [pa.decimal32(5, 2), pa.decimal64(12, 2), pa.decimal128(12, 6), pa.decimal256(50, 2)]
LISTS = [pa.list_(pa.int16()), pa.large_list(pa.int16()), pa.list_(pa.int16(), 2)]
ARROW_TYPES = [
    (pa.bool_(), True, "boolean", True),
    *[(integer, 100, "long", 100) for integer in INTEGERS],
    *[(double, 0.5, "double", 0.5) for double in (pa.float16(), pa.float32())],
    *[(exact, decimal.Decimal("-1.25"), "double", -1.25) for exact in DECIMALS],
    *[(pa.timestamp(unit), DAY, "timestamp", DAY_TEXT) for unit in ("s", "ms", "us", "ns")],
    *[(date, DAY.date(), "timestamp", DAY_TEXT) for date in (pa.date32(), pa.date64())],
    *[(text, "é" * 20, "string", "é" * 20) for text in (pa.string(), pa.large_string(), pa.string_view())],
    *[(blob, b"ab", "byte[]", "YWI=") for blob in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2))],
    *[(items, [1, 2], "int[]", [1, 2]) for items in LISTS],
    (pa.dictionary(pa.int8(), pa.string()), "a", "string", "a"),
]


@pytest.mark.parametrize(("arrow_type", "value", "field_type", "expected"), ARROW_TYPES, ids=str)
def test_reads_every_arrow_type(
    tmp_path: Path, arrow_type: pa.DataType, value: object, field_type: str, expected: object
) -> None:
    write(pa.table({"v": pa.array([value, None, value], arrow_type)}), tmp_path / "in.arrow", "file")
    lines = run(tmp_path, f"create schema A(v {field_type}); select * from A", "--input=A=in.arrow").stdout.splitlines()
    assert [json.loads(line)["v"] for line in lines] == [expected, None, expected]


def test_reads_long_batches_a_few_rows_at_a_time(tmp_path: Path) -> None:
    rng, rows = np.random.default_rng(1), 30_001

    def column(values: object, arrow_type: pa.DataType) -> pa.Array:
        return pa.array(values, mask=rng.random(rows) < 0.1).cast(arrow_type)

    texts = ["é" * length for length in rng.integers(0, 20, rows)]
    table = pa.table(
        {
            "n": column(rng.integers(-99, 99, rows), pa.int8()),
            "v": column(rng.random(rows), pa.float64()),
            "s": column(texts, pa.string()),
            "large": column(texts, pa.large_string()),
            "ts": column(rng.integers(0, 2**40, rows), pa.timestamp("ms", "UTC")),
        }
    )
    with pa.ipc.new_file(tmp_path / "in.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=20_003)
    model = "create schema A(n int, v double, s string, large string, ts timestamp); @name('out') select * from A"
    for size in (4096, 8195):
        run(tmp_path, model, "--input=A=in.arrow", "--output=out=out.arrow", f"--batch-size={size}")
        assert pa.ipc.open_file(tmp_path / "out.arrow").read_all().cast(table.schema) == table

    whole = (tmp_path / "in.arrow").read_bytes()
    validity = table["v"].chunk(0).buffers()[0].to_pybytes()[:64]
    (tmp_path / "in.arrow").write_bytes(whole.replace(validity, bytes(64), 1))
    assert "null_count" in run(tmp_path, model, "--input=A=in.arrow", status=1).stderr
    (tmp_path / "in.arrow").write_bytes(whole.replace("éééé".encode(), b"\xff" * 8, 1))
    assert "in.arrow: the file is damaged" in run(tmp_path, model, "--input=A=in.arrow", status=1).stderr


def test_reads_a_dictionary_that_is_longer_than_its_rows(tmp_path: Path) -> None:
    column = pa.DictionaryArray.from_arrays([70, None, 3], [str(number) for number in range(100)])
    write(pa.table({"v": column}), tmp_path / "in.arrow", "file")
    lines = run(tmp_path, "create schema A(v int); select * from A", "--input=A=in.arrow").stdout.splitlines()
    assert [json.loads(line)["v"] for line in lines] == [70, None, 3]


@pytest.mark.parametrize("form", ["zstd", "parquet"])
def test_a_block_past_the_limit_is_refused(tmp_path: Path, form: str) -> None:
    file = "in.parquet" if form == "parquet" else "in.arrow"
    write(pa.table({"s": ["x" * 2_000_000]}), tmp_path / file, form)
    options = (f"--input=A={file}", "--limit=block=1MiB")
    done = run(tmp_path, "create schema A(s string); select s from A", *options, status=2 if form == "parquet" else 1)
    assert "--limit block" in done.stderr


QUERIES = [
    (
        "select id, k, v * n as x from A(v > 0.3 or n is null) where k like 'key 1%'",
        "select id, k, v * n from a where (v > 0.3 or n is null) and k like 'key 1%'",
    ),
    (
        "select k, count(distinct n) as c, sum(n) as s, median(v) as m, stddev(v) as d, correl(v, n) as r"
        " from A#time_batch(1 sec, 0L) group by k having count(*) > 0",
        "select k, count(distinct n), sum(n), median(v), stddev_samp(v),"
        " nullif(corr(v, n), 'NaN') from a group by k, ts // 1000",
    ),
    (
        "select id, avg(v) as mean, max(n) as top from A#time(500 msec) group by k",
        "select id, avg(v) over w, max(n) over w from a window w as (partition by k order by ts range 499 preceding)",
    ),
    (
        "select id, prev(2, k) as p, prev(1, v) as q from A#groupwin(n)#length(3)",
        "select id, lag(k, 2) over w, lag(v) over w from a window w as (partition by n order by id)",
    ),
    (
        "select id, prev(40, k) as p, prevtail(20, id) as q from A#groupwin(n)#length(50)",
        "select id, lag(k, 40) over w, nth_value(id, 21) over w from a"
        " window w as (partition by n order by id rows 49 preceding)",
    ),
    (
        "select x.id as a, y.id as b from A(n = 1)#time(2 sec) x, A(n = 2)#time(2 sec) y where x.k = y.k and x.v < y.v",
        "select x.id, y.id from a x join a y using (k) where x.n = 1 and y.n = 2 and abs(x.ts - y.ts) < 2000"
        " and x.v < y.v",
    ),
]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(("epl", "sql"), QUERIES)
def test_agrees_with_duckdb(tmp_path: Path, suffix: str, epl: str, sql: str) -> None:
    rng, rows = np.random.default_rng(1), 20_000
    columns = {
        "id": np.arange(rows),
        "ts": rng.integers(1, 4, rows).cumsum(),
        "k": [f'key {key}, "quoted"' for key in rng.integers(0, 50, rows)],
        "v": pa.array(rng.normal(size=rows), mask=rng.random(rows) < 0.05),
        "n": pa.array(rng.integers(0, 9, rows), mask=rng.random(rows) < 0.05),
    }
    database = duckdb.connect()
    database.register("a", pa.table(columns))
    database.execute(f"copy a to '{tmp_path}/in.{suffix}'")
    model = f"create schema A(id long, ts long, k string, v double, n int); @name('out') {epl}"
    run(tmp_path, model, f"--input=A=in.{suffix}", "--time=ts", f"--output=out=out.{suffix}")

    fields = "columns('^[^_].*')"
    actual = database.execute(f"select {fields} from '{tmp_path}/out.{suffix}' order by all").fetchall()
    expected = database.execute(f"select * from ({sql}) order by all").fetchall()
    assert len(actual) == len(expected) > 100
    assert all(row == pytest.approx(other) for row, other in zip(actual, expected, strict=True))
