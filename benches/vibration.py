"""Time millrace's signal functions against NumPy and SciPy on one core, and check that the answers agree.

Prints Markdown. Exits 1 if an answer is wrong, 2 if a step could not run.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from driver import millrace, report, scipy_chain
from driver.paths import BENCHES, scratch
from driver.process import BenchError, pin_to_one_core, run, seconds_of
from driver.scipy_chain import RATE, Doubles

OUTPUTS = {"bandpass": ["filtered"], "chain": ["frames", "diagnosis"]}
ROUNDS = 3
HEAP_BYTES = 31 << 20


def recording(channels: int, seconds: int) -> Doubles:
    """Noise and a tone, and on every other channel a knock for each ball that passes the outer race."""
    times = np.arange(seconds * RATE) / RATE
    samples = np.random.default_rng(1).normal(0, 0.05, (channels, len(times))) + 0.1 * np.sin(2 * np.pi * 30 * times)
    since_knock = times % (1 / 107.4)
    samples[::2] += np.exp(-1000 * since_knock) * np.sin(2 * np.pi * 3200 * since_knock)
    return np.asarray(samples)


def write(samples: Doubles, block: int, path: Path) -> int:
    """The channels take turns, with an array of `block` samples in a row, or one sample. Gives the rows."""
    turns = samples.reshape(len(samples), -1, block).transpose(1, 0, 2)
    values = pa.array(turns.ravel())
    if block > 1:
        values = pa.ListArray.from_arrays(np.arange(0, turns.size + 1, block), values)
    table = pa.table({"channel": np.tile(np.arange(len(samples), dtype=np.int32), len(turns)), "g": values})
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=max(len(samples), 65_536 // block))
    return len(table)


def agrees(model: str, folder: Path, samples: Doubles) -> bool:
    tables = [pa.ipc.open_file(folder / f"{name}.arrow").read_all().sort_by("channel") for name in OUTPUTS[model]]
    columns = {name: table[name].combine_chunks() for table in tables for name in table.column_names}
    expected = scipy_chain.chain(samples) if model == "chain" else {"g": scipy_chain.bandpass(samples).ravel()}
    actual = {name: column.flatten() if pa.types.is_list(column.type) else column for name, column in columns.items()}
    for answer in (actual, expected) if model == "chain" else ():
        answer["score"] = np.maximum(answer["score"], scipy_chain.THRESHOLD)
    return all(np.allclose(np.asarray(actual[name]), values, rtol=1e-6, atol=1e-9) for name, values in expected.items())


def measure(model: str, block: int, samples: Doubles, folder: Path) -> list[str]:
    source, path = folder / "accel.arrow", folder / f"{model}.epl"
    rows, text = write(samples, block, source), (BENCHES / "signals" / path.name).read_text()
    path.write_text(text.replace("@SAMPLE@", "double[]" if block > 1 else "double"))
    given = (path, f"--input=accel={source}")
    counted = [f"--count={name}" for name in OUTPUTS[model]]
    written = [f"--output={name}={folder / name}.arrow" for name in OUTPUTS[model]]
    baseline = partial(scipy_chain.chain if model == "chain" else scipy_chain.bandpass, samples)

    # They take turns, so that a slow spell of the machine moves a ratio less.
    theirs, in_memory, on_files = [], [], []
    for _ in range(ROUNDS):
        theirs += [seconds_of(baseline) for _ in range(5)]
        in_memory.append(rows / float(run(millrace.HARNESS, *given, *counted).stdout.split()[1]))
        on_files.append(seconds_of(partial(run, millrace.CLI, "run", *given, *written, "--threads=1")))
    scipy, memory, files = (samples.size / min(times) for times in (theirs, in_memory, on_files))
    figures = [report.figure(rate / 1e6) for rate in (scipy, memory, files)]
    form = f"arrays of {block}" if block > 1 else "a sample a row"
    verdict = "agrees" if agrees(model, folder, samples) else "WRONG"
    ratio = f"{report.figure(memory / scipy)}x"
    return [f"{model}, {form}", *figures[:2], ratio, figures[2], f"{files / RATE:,.0f}", verdict]


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run vibration", description=__doc__)
    parser.add_argument("--channels", type=int, default=16)
    parser.add_argument("--seconds", type=int, default=20, help="of signal, at 25.6 kHz")
    parser.add_argument("--block", type=int, default=2560, help="samples in an array")
    parser.add_argument("--no-build", action="store_true", help="use the binaries that are already built")
    args = parser.parse_args()
    if min(args.channels, args.seconds, args.block) <= 0 or args.seconds * RATE % args.block:
        parser.error("the options must be positive, and --block must divide the samples of a channel")
    try:
        if not args.no_build:
            millrace.build()
        pin_to_one_core()
        samples = recording(args.channels, args.seconds)
        # Once glibc has freed a block this large it keeps smaller ones, which nearly doubles NumPy's speed.
        np.ones(HEAP_BYTES // 8)
        with scratch() as folder:
            rows = [measure(model, block, samples, Path(folder)) for block in (args.block, 1) for model in OUTPUTS]
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"{args.channels} channels, {args.seconds} s at 25.6 kHz.\n")
    header = ["M samples/s", "SciPy", "millrace in memory", "to SciPy", "file to file", "channels", "answer"]
    print(report.table([header, *rows]))
    return 1 if any(row[-1] != "agrees" for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
