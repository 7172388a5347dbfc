"""What each part of the suite compares. Nothing is measured until a comparison is asked to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from driver import batch, jvm, millrace
from driver.comparison import MEBIBYTES, Column, Comparison
from driver.dataset import Auctions, Compressors, Dataset
from driver.paths import BENCHES, NEXMARK, REPOSITORY, WORKLOADS
from driver.results import Result
from driver.rules import RULE_SETS, RULES, rule_files

SEVEN = ("filter", "tumble", "slide", "lookup", "surge", "join", "pattern")
MANY_KEYS = 1_000_000
# The busiest of 10,000 devices sends 4% of the readings, and the join still gives fewer rows than it reads.
SKEW = 0.8
# For what is slow for each event.
SHORT_ROWS = 1_000_000
# Its rows are several times as wide as readings.
NEXMARK_ROWS = 2_000_000
MEMORY_CHECK_FACTOR = 10
TEXT_FORMATS = {"CSV": "csv", "JSON lines": "jsonl"}
LIBRARIES = ("duckdb", "polars", "pyarrow")


@dataclass(frozen=True)
class Settings:
    data: Dataset
    workloads: Sequence[str]
    pace: jvm.Pace

    @property
    def short_data(self) -> Dataset:
        return replace(self.data, rows=min(self.data.rows, SHORT_ROWS))

    def chosen(self, *names: str) -> list[str]:
        return [name for name in self.workloads if name in names]


def in_memory(data: Dataset) -> Column:
    return Column("millrace", lambda workload: millrace.workload_in_memory(workload, data), is_ours=True)


def against_jvms(data: Dataset, workloads: Sequence[str], pace: jvm.Pace, variant: str | None = None) -> Comparison:
    esper = Column("esper", partial(jvm.esper_workload, data=data, pace=pace))
    flink = Column("flink", partial(jvm.flink_workload, data=data, pace=pace))
    return Comparison(str(data), workloads, [esper, flink, in_memory(data)], variant=variant)


def streams(settings: Settings) -> list[Comparison]:
    return [against_jvms(settings.data, settings.workloads, settings.pace)]


def batches(settings: Settings) -> list[Comparison]:
    data = settings.data
    rivals = [Column(engine, partial(batch.in_memory, engine, data=data)) for engine in ("duckdb", "polars")]
    return [Comparison(str(data), settings.chosen(*SEVEN), [*rivals, in_memory(data)])]


def keys(settings: Settings) -> list[Comparison]:
    but_slide = [name for name in settings.workloads if name != "slide"]
    return [
        against_jvms(replace(settings.data, keys=MANY_KEYS, skew=0.0), but_slide, settings.pace, "a million keys"),
        against_jvms(replace(settings.data, skew=SKEW), settings.workloads, settings.pace, "skewed"),
    ]


def files(settings: Settings) -> list[Comparison]:
    data = settings.data

    def ours(workload: str) -> Result:
        return millrace.on_files(data, workload, *millrace.workload_arguments(workload, data))

    polars = Column("polars", partial(batch.on_files, "polars", data=data))
    return [Comparison(str(data), settings.chosen(*SEVEN), [polars, Column("millrace-file", ours, is_ours=True)])]


def filter_text(data: Dataset, threads: int, text: str) -> Result:
    readings = millrace.inputs(data, "readings", file_format=TEXT_FORMATS[text])
    return millrace.on_files(data, "filter", WORKLOADS / "filter.epl", *readings, threads=threads)


def reading(settings: Settings) -> list[Comparison]:
    data = settings.data

    def rival(engine: str, text: str) -> Result:
        return batch.on_files(engine, "filter", data, source=TEXT_FORMATS[text])

    rivals = [Column(engine, partial(rival, engine)) for engine in LIBRARIES]
    ours = Column("millrace-file", partial(filter_text, data, 1), is_ours=True)
    return [Comparison(f"{data}, through filter to an Arrow file", list(TEXT_FORMATS), [*rivals, ours])]


def writing(settings: Settings) -> list[Comparison]:
    data = settings.data

    def rival(engine: str, text: str) -> Result:
        return batch.on_files(engine, "copy", data, target=TEXT_FORMATS[text])

    def ours(text: str) -> Result:
        arguments = millrace.workload_arguments("copy", data, BENCHES / "formats" / "copy.epl")
        return millrace.on_files(data, "copy", *arguments, target=TEXT_FORMATS[text])

    columns = [Column(engine, partial(rival, engine)) for engine in LIBRARIES]
    columns.append(Column("millrace-file", ours, is_ours=True))
    return [Comparison(f"{data}, from an Arrow file", list(TEXT_FORMATS), columns)]


def interfaces(settings: Settings) -> list[Comparison]:
    data = settings.data

    def epl(workload: str) -> Result:
        return millrace.in_memory(data, workload, *millrace.workload_arguments(workload, data))

    def esp(workload: str) -> Result:
        model = WORKLOADS / "esp" / f"{workload}.xml"
        own_oracle = model.with_suffix(".sql")
        query = own_oracle if own_oracle.exists() else workload
        result = millrace.in_memory(data, query, *millrace.workload_arguments(workload, data, model))
        if own_oracle.exists() and not result.note:
            return replace(
                result, note="it gives a row for each reading, where EPL gives one for each device and batch"
            )
        return result

    def builder(workload: str) -> Result:
        return millrace.in_memory(data, workload, *millrace.workload_arguments(workload, data, workload), "--builder")

    columns = [
        Column("millrace", epl, "EPL"),
        Column("millrace", esp, "ESP XML", is_ours=True),
        Column("millrace", builder, "builder", is_ours=True),
    ]
    return [Comparison(str(data), settings.chosen(*SEVEN), columns)]


def threads(settings: Settings) -> list[Comparison]:
    one = Column("millrace-file", partial(filter_text, settings.data, 1), "one thread")
    two = Column("millrace-file", partial(filter_text, settings.data, 2), "two threads", is_ours=True)
    return [Comparison(f"{settings.data}, through filter to an Arrow file", list(TEXT_FORMATS), [one, two])]


def single_events(settings: Settings) -> list[Comparison]:
    data = settings.short_data

    def ours(workload: str) -> Result:
        return millrace.in_memory(data, workload, *millrace.workload_arguments(workload, data), "--batch-size=1")

    return [Comparison(str(data), ["filter"], [Column("millrace", ours, is_ours=True)])]


def rules(settings: Settings) -> list[Comparison]:
    data = settings.short_data

    def esper(name: str) -> Result:
        model, query = rule_files(name, data)
        return jvm.esper(model, data, query, settings.pace)

    def ours(name: str) -> Result:
        model, query = rule_files(name, data)
        return millrace.in_memory(data, query, *millrace.workload_arguments(name, data, model), "--all")

    columns = [Column("esper", esper), Column("millrace", ours, is_ours=True)]
    return [Comparison(f"{data}, {RULES:,} statements", list(RULE_SETS), columns)]


def nexmark(settings: Settings) -> list[Comparison]:
    data = Auctions(min(settings.data.rows, NEXMARK_ROWS), settings.data.seed)

    def ours(name: str) -> Result:
        inputs = millrace.inputs(data, "person", "auction", "bid")
        query = NEXMARK / "oracle" / f"{name}.sql"
        return millrace.in_memory(data, query, NEXMARK / f"{name}.epl", millrace.TIMED, *inputs)

    flink = Column("flink", partial(jvm.flink_nexmark, data=data, pace=settings.pace))
    names = sorted(model.stem for model in NEXMARK.glob("*.epl"))
    return [
        Comparison(f"{data.rows:,} events, seed {data.seed}", names, [flink, Column("millrace", ours, is_ours=True)])
    ]


def state(settings: Settings) -> list[Comparison]:
    data = settings.data
    esper = Column("esper", partial(jvm.esper_heap, data=data))
    ours = Column("millrace", partial(millrace.live_heap, data=data), is_ours=True)
    return [Comparison(f"{data}, live heap", settings.chosen("slide", "pattern"), [esper, ours], MEBIBYTES)]


def compressor(settings: Settings) -> list[Comparison]:
    data = Compressors(settings.short_data.rows, settings.data.seed)

    def ours(_row: str) -> Result:
        model, readings = REPOSITORY / "examples" / "compressor-surge" / "model.xml", data.folder() / "readings.csv"
        query = BENCHES / "compressor" / "surge.sql"
        return millrace.on_files(data, query, model, f"--input=Readings={readings}", result="Surge")

    caption = (
        f"{data.rows:,} readings, whole process. A SAS ESP user published 7,000 to 9,000 events/s "
        "for a larger model of this kind, on other hardware"
    )
    return [Comparison(caption, ["from CSV"], [Column("millrace-file", ours, is_ours=True)])]


def size(_settings: Settings) -> list[Comparison]:
    column = Column("millrace-file", lambda _row: millrace.stripped_size(), "millrace", is_ours=True)
    return [Comparison("The program", ["stripped"], [column], MEBIBYTES)]


def memory(settings: Settings) -> list[Comparison]:
    short, long = settings.data, replace(settings.data, rows=settings.data.rows * MEMORY_CHECK_FACTOR)
    columns = [
        Column("millrace-file", partial(millrace.peak_rss, data=data), f"{data.rows:,} rows", is_ours=data is long)
        for data in (short, long)
    ]
    return [Comparison("Peak RSS of `millrace run`", settings.workloads, columns, MEBIBYTES)]
