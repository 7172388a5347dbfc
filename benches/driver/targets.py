"""The parts of the suite by their names in --parts, and the target that each is held to."""

from collections.abc import Callable
from dataclasses import dataclass

from driver import parts
from driver.comparison import Comparison


@dataclass(frozen=True)
class Target:
    """Bounds on millrace's ratios to its best rival or, where it has none, on its own figures."""

    text: str
    each: float
    mean: float | None = None
    is_ceiling: bool = False


@dataclass(frozen=True)
class Part:
    what: str
    comparisons: Callable[[parts.Settings], list[Comparison]]
    target: Target | None = None


PARTS = {
    "streams": Part(
        "Seven workloads, one thread, events in memory",
        parts.streams,
        Target("each 10x the faster of Esper and Flink; geometric mean 20x", each=10, mean=20),
    ),
    "batch": Part(
        "The same against the faster of Polars and DuckDB, which see all the data at once",
        parts.batches,
        Target("none slower; geometric mean 2x", each=1, mean=2),
    ),
    "keys": Part(
        "With a million keys (but for slide, whose answer is then empty), and with skewed keys",
        parts.keys,
        Target("each 5x the faster of Esper and Flink", each=5),
    ),
    "files": Part(
        "`millrace run` from an Arrow file to an Arrow file",
        parts.files,
        Target("none slower than Polars doing the same; geometric mean 2x", each=1, mean=2),
    ),
    "read": Part(
        "From CSV and JSON lines, one thread",
        parts.reading,
        Target("2x the fastest of DuckDB, Polars and pyarrow doing the filter workload on that file", each=2),
    ),
    "write": Part("Writing CSV and JSON lines", parts.writing, Target("as fast as the fastest of them", each=1)),
    "interfaces": Part(
        "The workloads written as ESP XML, and with the builder",
        parts.interfaces,
        Target("within 20% of EPL", each=0.8),
    ),
    "threads": Part("Two threads, from CSV or JSON", parts.threads, Target("1.7x one thread", each=1.7)),
    "single": Part("Batches of one event", parts.single_events, Target("1 M events/s on filter", each=1)),
    "rules": Part("1,000 filter statements on one stream", parts.rules, Target("3x Esper", each=3)),
    "nexmark": Part(
        "Nexmark q0 to q8, as far as the language reaches", parts.nexmark, Target("5x Flink on each", each=5)
    ),
    "state": Part(
        "State",
        parts.state,
        Target("at most a quarter of Esper's live heap, on slide and pattern", each=0.25, is_ceiling=True),
    ),
    "compressor": Part("The compressor-surge model", parts.compressor),
    "size": Part("Size", parts.size),
    "memory": Part("Memory as the input grows", parts.memory),
}
