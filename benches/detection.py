"""Time FastestDet from JPEG files to boxes on one core: Python with ONNX Runtime and OpenCV, and both of our runtimes.

Prints Markdown. Exits 1 if the boxes differ, 2 if a step could not run.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from driver import millrace, report
from driver.paths import scratch
from driver.process import BenchError, pin_to_one_core, run, seconds_of

SIZES = ((640, 480), (1280, 720), (1920, 1080))
SIDE, LEAST_SCORE, MOST_OVERLAP = 352, 0.65, 0.45
ROUNDS, BUILTIN_ROUNDS = 5, 2
QUERY = """create schema frames(file string, image image);
select file, class, score from detect(frames, model='{model}', runtime='{runtime}');"""


def detect(session: Any, path: Path) -> list[tuple[int, float]]:
    picture: Any = cv2.imread(str(path))
    blob = cv2.dnn.blobFromImage(picture, 1 / 255, (SIDE, SIDE))
    cells = session.run(None, {session.get_inputs()[0].name: blob})[0][0]
    all_scores = cells[0] ** 0.6 * cells[5:].max(axis=0) ** 0.4
    rows, columns = np.nonzero(all_scores > LEAST_SCORE)
    found, scores, scale = cells[:, rows, columns], all_scores[rows, columns], np.array(picture.shape[1::-1])
    centres = (np.stack([columns, rows], 1) + np.tanh(found[1:3].T)) / cells.shape[1] * scale
    sizes = scale / (1 + np.exp(-found[3:5].T))
    kept = cv2.dnn.NMSBoxes(np.hstack([centres - sizes / 2, sizes]).tolist(), scores.tolist(), 0, MOST_OVERLAP)
    return [(int(found[5:, index].argmax()), float(scores[index])) for index in kept]


def measure(model: Path, pictures: list[Any], size: tuple[int, int], count: int, folder: Path) -> list[str]:
    (frames := folder / f"{size[0]}").mkdir()
    paths = [frames / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        cv2.imwrite(str(path), cv2.resize(pictures[number % len(pictures)], size), [cv2.IMWRITE_JPEG_QUALITY, 85])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    works: list[Callable[[], object]] = [lambda: [detect(session, path) for path in paths]]
    expected, agrees = [detect(session, path) for path in paths], True
    for runtime in ("onnxruntime", "builtin"):
        (query := folder / f"{runtime}.epl").write_text(QUERY.format(model=model, runtime=runtime))
        work = partial(run, millrace.CLI, "run", query, f"--input=frames={frames}", "--threads=1")
        works.append(work)
        # The two shrink a picture differently, so only the best box need agree.
        for line, theirs in zip(work().stdout.splitlines(), expected, strict=True):
            row = json.loads(line)
            agrees &= row["class"][:1] == [kind for kind, _ in theirs[:1]]
            agrees &= all(abs(a - b) < 0.05 for a, (_, b) in zip(row["score"][:1], theirs, strict=False))
    python, fast = count / np.min([[seconds_of(work) for work in works[:2]] for _ in range(ROUNDS)], axis=0)
    builtin = count / min(seconds_of(works[2]) for _ in range(BUILTIN_ROUNDS))
    figures = [text for rate in (fast, builtin) for text in (f"{rate:.0f}", f"{rate / python:.2f}x")]
    return [f"{size[0]}x{size[1]}", f"{python:.0f}", *figures, "agrees" if agrees else "DIFFERS"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/run detection", description=__doc__)
    parser.add_argument("model", type=Path, help="FastestDet.onnx")
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--frames", type=int, default=600)
    parser.add_argument("--no-build", action="store_true", help="use a binary that has the feature onnxruntime")
    args = parser.parse_args()
    os.environ["ORT_DYLIB_PATH"] = str(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.*")))
    try:
        if not args.no_build:
            millrace.build("--features=onnxruntime")
        pin_to_one_core()
        cv2.setNumThreads(1)
        pictures = [cv2.imread(str(path)) for path in args.pictures]
        with scratch() as folder:
            rows = [measure(args.model.resolve(), pictures, size, args.frames, Path(folder)) for size in SIZES]
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(report.table([["frames/s", "Python", "ONNX Runtime", "ratio", "built-in", "ratio", "answer"], *rows]))
    return 0 if all(row[-1] == "agrees" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
