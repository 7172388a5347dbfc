"""Generated input, and the oracle's view of it."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar

from driver.paths import BASELINES, BENCHES, NEXMARK, WORKLOADS, cached
from driver.process import Argument, log, run
from driver.results import Answer, parse

ORACLE = WORKLOADS / "oracle.py"
EXPORT = BASELINES / "export_columns.py"
# Another numpy may draw other numbers, and all formats must hold the same ones.
REQUIREMENTS = BENCHES / "requirements.txt"

# The name of one of the oracle's own queries, or a file of SQL.
Query = str | Path


@dataclass(frozen=True)
class Generated:
    """What a script writes on first use. The fields are its options."""

    script: ClassVar[Path]
    own_format: ClassVar[str] = "arrow"
    rows: int

    def folder(self, file_format: str | None = None) -> Path:
        settings = asdict(self)
        if file_format not in (None, self.own_format):
            settings["format"] = file_format

        def generate(out: Path) -> None:
            options = [f"--{name}={value}" for name, value in settings.items()]
            log(f"{self.script.name} {' '.join(options)}")
            run(sys.executable, self.script, *options, "--out", out)

        name = "-".join([self.script.stem, *(f"{name}{value}" for name, value in settings.items())])
        return cached(f"data/{name}", [self.script, REQUIREMENTS], generate)

    def columns(self) -> Path:
        """The data as the Java harnesses read it."""
        source = self.folder()

        def export(out: Path) -> None:
            run(sys.executable, EXPORT, source, out)

        return cached(f"data/{source.name}-columns", [EXPORT], export)

    @property
    def time_limit(self) -> float:
        """The seconds that one measurement may take."""
        return 100 * max(1, self.rows / 5_000_000)

    def answer(self, query: Query, events: int | None = None) -> Answer:
        """To all of the events, or to the first ones."""
        events = events or self.rows

        def work_out(out: Path) -> None:
            (out / "answer").write_text(run(*self._oracle(query), "--first", events, limit=self.time_limit).stdout)

        sources = [ORACLE, query] if isinstance(query, Path) else [ORACLE]
        folder = cached(f"answers/{self.folder().name}/{Path(query).stem}-{events}", sources, work_out)
        rows, checksum = parse((folder / "answer").read_text(), r"\S+ (\d+) ([0-9a-f]{16})")
        return Answer(int(rows), checksum)

    def disagreement(self, query: Query, output: Path) -> str | None:
        """What the oracle finds wrong with an output file, if anything."""
        done = run(*self._oracle(query), "--check", output, "--allow-empty", statuses=(0, 1), limit=self.time_limit)
        return " ".join(done.stderr.removeprefix(f"{output}: ").split()) if done.returncode else None

    def _oracle(self, query: Query) -> list[Argument]:
        return [sys.executable, ORACLE, query, "--data", self.folder()]


@dataclass(frozen=True)
class Dataset(Generated):
    """`readings` and `devices`, in any format."""

    script = WORKLOADS / "generate.py"
    keys: int
    skew: float
    seed: int

    def __str__(self) -> str:
        return f"{self.rows:,} readings, {self.keys:,} keys, skew {self.skew:g}, seed {self.seed}"


@dataclass(frozen=True)
class Auctions(Generated):
    script = NEXMARK / "generate_auctions.py"
    seed: int


@dataclass(frozen=True)
class Compressors(Generated):
    script = BENCHES / "compressor" / "generate_compressors.py"
    own_format = "csv"
    seed: int
