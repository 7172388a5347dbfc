"""Time a model with and without a notification to a mail server that never answers, and watch its memory.

Prints Markdown. Exits 2 if a step could not run.
"""

import argparse
import json
import socket
import statistics
import sys
from pathlib import Path

from driver import millrace, report
from driver.dataset import Dataset
from driver.paths import WORKLOADS, scratch
from driver.process import BenchError, pin_to_one_core, run

ROUNDS = 15
RARE = "value >= 99.9 and qty > 50"
# Each case's condition, and the settings of its sink.
CASES = {
    "few rows alert": (RARE, ""),
    "few rows alert, throttled by device": (RARE, ", throttle='1 min'"),
    "few rows alert, no cap": (RARE, ", max_per_hour=0"),
    "a tenth of the rows alert": ("value >= 80 and qty > 50", ""),
}


def measure(model: Path, data: Dataset, folder: Path) -> tuple[float, int, int]:
    """Events a second, the peak RSS, and the rows that alert."""
    stats_file, readings = folder / "stats.json", data.folder("arrow") / "readings.arrow"
    options = ("--time=ts", "--threads=1", "--live", "--drain=0", f"--stats={stats_file}")
    run(
        millrace.CLI,
        "run",
        model,
        f"--input=readings={readings}",
        f"--output=out={folder}/out.arrow",
        *options,
        statuses=(0, 3),
    )
    stats = json.loads(stats_file.read_text())
    return stats["events_in"] / stats["seconds"], stats["peak_rss_bytes"], stats["events_out"]


def compare(condition: str, sink: str, data: Dataset, small: Dataset, folder: Path) -> list[str]:
    text = (WORKLOADS / "filter.epl").read_text().replace("value >= 80 and qty > 50", condition)
    plain, notifying = folder / "plain.epl", folder / "notifying.epl"
    plain.write_text(text)
    notifying.write_text(text.replace("@name('out')", f"@name('out') @sink({sink})"))
    turns = [(measure(plain, data, folder), measure(notifying, data, folder)) for _ in range(ROUNDS)]
    rates = [f"{statistics.median(turn[which][0] for turn in turns) / 1e6:.1f}" for which in (0, 1)]
    ratio = statistics.median(ours[0] / without[0] for without, ours in turns)
    peaks = " to ".join(f"{peak / 2**20:.1f}" for peak in (measure(notifying, small, folder)[1], turns[0][1][1]))
    return [f"{turns[0][1][2]:,}", *rates, f"{ratio:.1%}", peaks]


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run notify", description=__doc__)
    parser.add_argument("--rows", type=int, default=25_000_000)
    parser.add_argument("--no-build", action="store_true")
    arguments = parser.parse_args()
    data, small = (Dataset(rows, 10_000, 0.0, 1) for rows in (arguments.rows, arguments.rows // 5))
    rows = [["M events/s", "alerts", "without", "with", "share", "peak MiB, from a fifth of the rows to all"]]
    try:
        if not arguments.no_build:
            millrace.build()
        pin_to_one_core()
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as mute, scratch() as folder:
            sink = (
                f"type='email', to='shift@example.com', host='127.0.0.1:{mute.getsockname()[1]}', subject='{{device}}'"
            )
            for name, (condition, settings) in CASES.items():
                rows.append([name, *compare(condition, sink + settings, data, small, Path(folder))])
    except BenchError as error:
        print(error, file=sys.stderr)
        return 2
    print(report.table(rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
