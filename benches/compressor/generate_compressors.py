"""Write `readings.csv` for `examples/compressor-surge`: compressors that report every second, and rarely surge."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

COMPRESSORS = 100
START = np.datetime64("2025-09-15T06:30:00")
SURGE_SHARE = 0.002


def readings(rows: int, seed: int) -> pa.Table:
    rng = np.random.default_rng([seed, 3])
    ids = np.arange(rows)
    second, compressor = np.divmod(ids, COMPRESSORS)
    seconds = np.datetime_as_string(START + np.arange(second[-1] + 1).astype("timedelta64[s]"), timezone="UTC")
    dip = np.where(rng.random(rows) < SURGE_SHARE, rng.uniform(0.05, 0.5, rows), 0)

    def signal(least: int, most: int, noise: float, sensitivity: float) -> pa.Array:
        level = rng.uniform(least, most, COMPRESSORS)[compressor]
        return pa.array((level * (1 - sensitivity * dip) + rng.normal(0, noise, rows)).astype(np.int32))

    return pa.table(
        {
            "id": ids,
            "ts": pa.array(seconds).take(second),
            "compressor": pa.array([f"C-{101 + n}" for n in range(COMPRESSORS)]).take(compressor),
            "pressure": signal(600, 1200, noise=4, sensitivity=0.4),
            "flow": signal(3000, 8000, noise=40, sensitivity=1),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, required=True, help="number of readings")
    parser.add_argument("--seed", type=int, default=1, help="random seed")
    parser.add_argument("--out", type=Path, required=True, help="folder to write into")
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(readings(args.rows, args.seed), args.out / "readings.csv", options)


if __name__ == "__main__":
    main()
