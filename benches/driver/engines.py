"""The engines that can be compared, by their names in --engines."""

from collections.abc import Callable
from typing import NamedTuple

from driver import baselines, millrace
from driver.dataset import Dataset
from driver.results import Answer, Result


class Engine(NamedTuple):
    title: str
    measure: Callable[[str, Dataset, Answer], Result]
    is_baseline: bool


ENGINES = {
    "esper": Engine("Esper", baselines.esper, is_baseline=True),
    "flink": Engine("Flink", baselines.flink, is_baseline=True),
    "millrace": Engine("millrace in memory", millrace.in_memory, is_baseline=False),
    "millrace-file": Engine("millrace file to file", millrace.file_to_file, is_baseline=False),
}
