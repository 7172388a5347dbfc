"""Score and time examples/tracking against the ByteTrack of the `trackers` package, on one core.

Each folder has MOTChallenge's det.txt and gt.txt. Prints Markdown. Exits 1 if any score is below ByteTrack's.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import supervision
from trackers import ByteTrackTracker
from trackeval.datasets._base_dataset import _BaseDataset
from trackeval.metrics import CLEAR, HOTA, Identity

from driver import millrace, report
from driver.paths import REPOSITORY, scratch
from driver.process import BenchError, pin_to_one_core, run, seconds_of

MODEL = REPOSITORY / "examples" / "tracking" / "model.epl"
# millrace is timed on the sequence over and over, since once takes less time than starting a process.
TIMED_FRAMES = 200_000


def scores(truth: Any, tracks: Any) -> list[float]:
    """MOTA, IDF1 and HOTA. Rows start with the frame, the id and the box."""
    truth_ids, track_ids = (np.unique(table[:, 1], return_inverse=True)[1] for table in (truth, tracks))
    frames = [
        (truth[:, 0] == n, tracks[:, 0] == n) for n in range(1, int(max(truth[:, 0].max(), tracks[:, 0].max())) + 1)
    ]
    data = {
        "num_timesteps": len(frames),
        "num_gt_ids": truth_ids.max() + 1,
        "num_tracker_ids": track_ids.max() + 1,
        "num_gt_dets": len(truth),
        "num_tracker_dets": len(tracks),
        "gt_ids": [truth_ids[real] for real, _ in frames],
        "tracker_ids": [track_ids[found] for _, found in frames],
        "similarity_scores": [_BaseDataset._calculate_box_ious(truth[a, 2:6], tracks[b, 2:6]) for a, b in frames],
    }
    clear, identity, hota = (metric({"PRINT_CONFIG": False}).eval_sequence(data) for metric in (CLEAR, Identity, HOTA))
    return [100 * clear["MOTA"], 100 * identity["IDF1"], 100 * hota["HOTA"].mean()]


def bytetrack(frames: list[Any], fps: float) -> list[Any]:
    tracker = ByteTrackTracker(frame_rate=fps)
    return [tracker.update(frame) for frame in frames]


def ours(boxes: Any, fps: float, folder: Path) -> float:
    """Writes tracks.csv, and gives the seconds of the whole process."""
    header = "frame,left,top,width,height,score"
    np.savetxt(folder / "in.csv", boxes[:, [0, 2, 3, 4, 5, 6]], "%.7g", ",", header=header, comments="")
    options = (f"--input=detections={folder}/in.csv", f"--output=tracks={folder}/tracks.csv", f"--set=FPS={fps}")
    return min(seconds_of(partial(run, millrace.CLI, "run", MODEL, "--threads=1", *options)) for _ in range(3))


def measure(sequence: Path, fps: float, folder: Path) -> tuple[list[str], bool]:
    boxes, truth = (np.loadtxt(sequence / name, delimiter=",") for name in ("det.txt", "gt.txt"))
    truth, count = truth[truth[:, 6] != 0], int(boxes[:, 0].max())
    parts = (boxes[boxes[:, 0] == number] for number in range(1, count + 1))
    frames = [
        supervision.Detections(np.hstack([part[:, 2:4], part[:, 2:4] + part[:, 4:6]]), confidence=part[:, 6])
        for part in parts
    ]
    found = [
        (n, *pair)
        for n, frame in enumerate(bytetrack(frames, fps), 1)
        for pair in zip(frame.tracker_id, frame.xyxy, strict=True)
    ]
    theirs = scores(
        truth, np.array([[n, track, *box[:2], *(box[2:] - box[:2])] for n, track, box in found if track >= 0])
    )
    ours(boxes, fps, folder)
    own = scores(truth, np.loadtxt(folder / "tracks.csv", delimiter=",", skiprows=1))

    turns = TIMED_FRAMES // count
    repeated = np.vstack([boxes + np.eye(boxes.shape[1])[0] * turn * count for turn in range(turns)])
    their_rate = count / min(seconds_of(partial(bytetrack, frames, fps)) for _ in range(3))
    rate = turns * count / ours(repeated, fps, folder)
    cells = [" / ".join(f"{score:.1f}" for score in three) for three in (theirs, own)]
    speeds = [f"{their_rate:,.0f}", f"{rate:,.0f}", f"{rate / their_rate:.0f}x"]
    return [sequence.name, *cells, *speeds], all(a >= b for a, b in zip(own, theirs, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run tracking", description=__doc__)
    parser.add_argument("sequences", nargs="+", metavar="FOLDER[:FPS]", help="25 frames a second unless it is given")
    parser.add_argument("--no-build", action="store_true", help="use the binaries that are already built")
    args = parser.parse_args()
    try:
        if not args.no_build:
            millrace.build()
        pin_to_one_core()
        with scratch() as folder:
            named = (sequence.partition(":") for sequence in args.sequences)
            results = [measure(Path(path), float(fps or 25), Path(folder)) for path, _, fps in named]
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    header = ["MOTA / IDF1 / HOTA", "ByteTrack", "millrace", "ByteTrack, frames/s", "millrace, CSV to CSV", "ratio"]
    print(report.table([header, *(row for row, _ in results)]))
    return 0 if all(is_as_good for _, is_as_good in results) else 1


if __name__ == "__main__":
    sys.exit(main())
