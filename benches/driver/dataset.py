"""Generated input, and the oracle's view of it."""

import sys
from dataclasses import dataclass
from pathlib import Path

from driver.paths import BENCHES, WORKLOADS, cached
from driver.process import log, run
from driver.results import Answer, parse_line

GENERATE = WORKLOADS / "generate.py"
ORACLE = WORKLOADS / "oracle.py"


@dataclass(frozen=True)
class Dataset:
    rows: int
    keys: int
    skew: float
    seed: int

    def folder(self, file_format: str) -> Path:
        """The folder with `readings` and `devices` in this format, generated on first use."""

        def generate(out: Path) -> None:
            log(f"generating {self.rows:,} readings as {file_format}")
            settings = ("--rows", self.rows, "--keys", self.keys, "--skew", self.skew, "--seed", self.seed)
            run(sys.executable, GENERATE, *settings, "--format", file_format, "--out", out)

        name = f"data/rows{self.rows}-keys{self.keys}-skew{self.skew}-seed{self.seed}-{file_format}"
        # Another numpy may draw other numbers, and both formats must hold the same ones.
        return cached(name, [GENERATE, BENCHES / "requirements.txt"], generate)

    def answer(self, query: str) -> Answer:
        output = run(sys.executable, ORACLE, query, "--data", self.folder("arrow")).stdout
        rows, checksum = parse_line(output, query, r"(\d+) ([0-9a-f]{16})")
        return Answer(int(rows), checksum)

    def disagreement(self, workload: str, output: Path) -> str | None:
        """What the oracle finds wrong with an output file, if anything."""
        options = ("--data", self.folder("arrow"), "--check", output, "--allow-empty")
        done = run(sys.executable, ORACLE, workload, *options, statuses=(0, 1))
        return done.stderr.strip().removeprefix(f"{output}: ") if done.returncode else None
