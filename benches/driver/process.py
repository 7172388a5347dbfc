"""Running other programs, and progress messages."""

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Container, Mapping
from pathlib import Path

Argument = str | int | float | Path

MOST_RUNS = 5
ENOUGH_SECONDS = 2.5


class BenchError(Exception):
    """A step could not run, and the first line says why. A wrong answer is a result, not an error."""


def log(message: str) -> None:
    """Progress goes to standard error, which leaves standard output to the report."""
    print(message, file=sys.stderr, flush=True)


def run(
    *command: Argument,
    statuses: Container[int] = (0,),
    limit: float | None = None,
    environment: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a command for at most `limit` seconds, showing what it printed only if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=limit,
            env={**os.environ, **(environment or {})},
        )
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise BenchError(f"not done in {limit:.0f} s\n{shlex.join(words)}") from error
    if done.returncode not in statuses:
        cause = next((line for line in done.stderr.splitlines() if re.search("(?i)error|exception", line)), "")
        summary = f"status {done.returncode} from {Path(words[0]).name}: {cause[:200]}".removesuffix(": ")
        raise BenchError(f"{summary}\n{shlex.join(words)}\n{done.stdout}{done.stderr}".rstrip())
    return done


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def least_seconds(work: Callable[[], object], output: Path | None = None) -> float:
    """The best of several runs, or of fewer if they are long. Deleting the last one's output is not timed."""
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS:
        if output:
            output.unlink(missing_ok=True)
        times.append(seconds_of(work))
    return min(times)


def pin_to_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
