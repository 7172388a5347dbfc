"""What an engine reports, and whether it is right."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from driver.process import BenchError


class Answer(NamedTuple):
    rows: int
    checksum: str

    def __str__(self) -> str:
        return f"{self.rows} rows with checksum {self.checksum}"


@dataclass(frozen=True)
class Result:
    events_per_second: float
    disagreement: str | None = None
    note: str | None = None


def parse_line(output: str, workload: str, fields: str) -> tuple[str, ...]:
    """The groups of the pattern `fields` in the line `<workload> <fields>`."""
    match = re.search(rf"^{re.escape(workload)} {fields}$", output, re.MULTILINE)
    if match is None:
        raise BenchError(f"no result line for {workload} in {output!r}")
    return match.groups()


def judge(output: str, workload: str, expected: Answer) -> Result:
    """Read the line that every in-memory harness prints: workload, events per second, rows, checksum."""
    rate, rows, checksum = parse_line(output, workload, r"(\d+(?:\.\d+)?) (\d+) ([0-9a-f]{16})")
    actual = Answer(int(rows), checksum)
    return Result(float(rate), None if actual == expected else f"expected {expected}, got {actual}")
