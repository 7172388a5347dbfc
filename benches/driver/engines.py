"""The engines that can be compared: their names in --engines, and in tables."""

ENGINES = {
    "esper": "Esper",
    "flink": "Flink",
    "duckdb": "DuckDB",
    "polars": "Polars",
    "pyarrow": "pyarrow",
    "millrace": "millrace",
    "millrace-file": "millrace run",
}
