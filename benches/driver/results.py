"""What an engine reports, and whether it is right."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from driver.process import BenchError


class Answer(NamedTuple):
    rows: int
    checksum: str

    def __str__(self) -> str:
        return f"{self.rows} rows with checksum {self.checksum}"


class Line(NamedTuple):
    """What every harness prints: a name, its figure, its answer and, if that is not to all of them, how many events."""

    name: str
    figure: float
    answer: Answer
    events: int | None


@dataclass(frozen=True)
class Figure:
    """Events a second, or bytes."""

    value: float
    note: str | None = None


@dataclass(frozen=True)
class Gap:
    """Why there is no figure. `n/a` is for what an engine cannot do, and is no fault of the run."""

    kind: Literal["wrong", "failed", "n/a"]
    note: str


Result = Figure | Gap


def parse(output: str, fields: str) -> tuple[str, ...]:
    """The groups of the first line that matches the pattern."""
    match = re.search(rf"^{fields}$", output, re.MULTILINE)
    if match is None:
        raise BenchError(f"no result line in {output[:200]!r}")
    return match.groups("")


def parse_line(output: str) -> Line:
    name, figure, rows, checksum, events = parse(output, r"(\S+) (-?[\d.]+) (\d+) ([0-9a-f]{16})(?: (\d+))?")
    return Line(name, float(figure), Answer(int(rows), checksum), int(events) if events else None)


def judge(line: Line, expected: Answer) -> Result:
    if line.answer != expected:
        return Gap("wrong", f"expected {expected}, got {line.answer}")
    return Figure(line.figure, None if expected.rows else "the answer is empty, so agreeing with it shows little")
