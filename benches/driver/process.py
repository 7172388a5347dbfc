"""Running other programs, and progress messages."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Container
from pathlib import Path

Argument = str | int | float | Path


class BenchError(Exception):
    """A step could not run. A wrong answer is a result, not an error."""


def log(message: str) -> None:
    """Progress goes to standard error, which leaves standard output to the report."""
    print(message, file=sys.stderr, flush=True)


def run(*command: Argument, statuses: Container[int] = (0,)) -> subprocess.CompletedProcess[str]:
    """Run a command, showing what it printed only if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode not in statuses:
        raise BenchError(f"status {done.returncode} from {shlex.join(words)}\n{done.stdout}{done.stderr}".rstrip())
    return done


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def pin_to_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
