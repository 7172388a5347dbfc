"""Pictures against OpenCV, video against ffmpeg, and cameras against MediaMTX."""

import base64
import json
import os
import socket
import struct
import subprocess
import time
import zlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytest
from command import rows, run
from PIL import Image
from servers import HOST, await_true, free_port

SCHEMA = "create schema F(ts timestamp, frame long, image image);"


def scene(width: int = 200, height: int = 120) -> Any:
    return cv2.resize(np.random.default_rng(1).integers(0, 256, (6, 10, 3), np.uint8), (width, height))


def result(folder: Path, expression: str, file: str) -> Any:
    (row,) = rows(folder, f"{SCHEMA} select png({expression}) as png from F;", f"--input=F={file}")
    return cv2.imdecode(np.frombuffer(base64.b64decode(row["png"]), np.uint8), cv2.IMREAD_COLOR)


def assert_near(actual: Any, expected: Any, mean_error: float) -> None:
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() <= mean_error


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp"])
def test_files_decode_as_opencv_has_them(tmp_path: Path, suffix: str) -> None:
    forms = [scene(), scene(33, 17), cv2.cvtColor(scene(), cv2.COLOR_BGR2GRAY)]
    forms += [scene().astype(np.uint16) * 257, cv2.cvtColor(scene(), cv2.COLOR_BGR2BGRA)] if suffix == "png" else []
    for index, form in enumerate(forms):
        path = tmp_path / f"{index}.{suffix}"
        cv2.imwrite(str(path), form, [cv2.IMWRITE_JPEG_PROGRESSIVE, index % 2] if suffix == "jpg" else [])
        assert_near(result(tmp_path, "image", path.name), cv2.imread(str(path)), suffix == "jpg")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_photograph_is_turned_upright(tmp_path: Path, orientation: int) -> None:
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, orientation, 0)
    jpeg = cv2.imencode(".jpg", scene())[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:])
    assert_near(result(tmp_path, "image", "a.jpg"), cv2.imread(str(tmp_path / "a.jpg")), 1)


@pytest.mark.parametrize(("mode", "keeps_rgb"), [("CMYK", False), ("RGB", True)])
def test_a_jpeg_of_other_colours(tmp_path: Path, mode: str, keeps_rgb: bool) -> None:
    Image.fromarray(scene()[..., ::-1]).convert(mode).save(tmp_path / "a.jpg", quality=98, keep_rgb=keeps_rgb)
    assert_near(result(tmp_path, "image", "a.jpg"), scene(), 2)


def test_a_webcam_may_pad_its_headers(tmp_path: Path) -> None:
    (tmp_path / "a.jpg").write_bytes(
        cv2.imencode(".jpg", scene())[1].tobytes().replace(b"\xff\xda", b"    \xff\xda", 1)
    )
    assert_near(result(tmp_path, "image", "a.jpg"), cv2.imread(str(tmp_path / "a.jpg")), 1)


def test_edits_agree_with_opencv(tmp_path: Path) -> None:
    picture = scene()
    cv2.imwrite(str(tmp_path / "a.png"), picture)
    half = cv2.resize(picture, (100, 60), interpolation=cv2.INTER_AREA)
    turned = cv2.warpAffine(picture, cv2.getRotationMatrix2D((99.5, 59.5), -30, 1), (200, 120), flags=cv2.INTER_NEAREST)
    edits = [
        ("resize(image, 100, 60)", half, 1),
        ("resize(jpeg(image, 98), 50, 30)", cv2.resize(picture, (50, 30), interpolation=cv2.INTER_AREA), 4),
        ("letterbox(image, 100, 100)", np.pad(half, ((20, 20), (0, 0), (0, 0)), constant_values=114), 1),
        ("crop(image, 150, -5, 90, 25)", picture[:20, 150:], 0),
        ("rotate(image, -90)", cv2.rotate(picture, cv2.ROTATE_90_COUNTERCLOCKWISE), 0),
        ("rotate(image, 30)", turned, 0.1),
        ("flip(image, 'horizontal')", picture[:, ::-1], 0),
        ("swap_red_blue(image)", picture[..., ::-1], 0),
        ("gray(image)", cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR), 0.01),
    ]
    for expression, expected, mean_error in edits:
        assert_near(result(tmp_path, expression, "a.png"), expected, mean_error)


def test_a_damaged_or_vast_picture_is_rejected_alone(tmp_path: Path) -> None:
    (folder := tmp_path / "in").mkdir()
    jpeg, png = (cv2.imencode(suffix, scene())[1].tobytes() for suffix in (".jpg", ".png"))
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + png[24:29]
    size_at = jpeg.index(b"\xff\xc0") + 5
    files = {
        "1.jpg": jpeg[: len(jpeg) * 2 // 3],
        "2.png": png[: len(png) // 2],
        "3.png": png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
        "4.jpg": jpeg[:size_at] + struct.pack(">HH", 60_000, 60_000) + jpeg[size_at + 4 :],
        "5.jpg": b"",
        "10.jpg": png,
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    done = run(tmp_path, f"{SCHEMA} select frame from motion(F);", "--input=F=in", status=3)
    assert "5 bad image" in done.stderr and done.stderr.count("100 megapixels") == 2
    assert json.loads(done.stdout)["frame"] == 6


def test_every_frame_of_a_video_comes_with_its_time(tmp_path: Path) -> None:
    source = ["-f", "lavfi", "-i", "testsrc=size=161x121:rate=30:duration=2", "-f", "lavfi", "-i", "sine=duration=2"]
    uneven = ["-vf", "select='lt(n,10)+not(mod(n,7))'", "-vsync", "vfr"]
    subprocess.run(["ffmpeg", "-v", "error", *source, *uneven, "file:-a:b.mkv"], cwd=tmp_path, check=True)
    found = rows(tmp_path, f"{SCHEMA} select frame, png(image) as png from F;", "--input=F=-a:b.mkv", "--time=ts")
    numbers = [number for number in range(60) if number < 10 or number % 7 == 0]
    assert [row["frame"] for row in found] == list(range(1, len(numbers) + 1))
    assert [row["_time"] - found[0]["_time"] for row in found] == pytest.approx(
        [n * 1000 / 30 for n in numbers], abs=1.5
    )
    video = cv2.VideoCapture(str(tmp_path / "-a:b.mkv"))
    for row in found:
        assert_near(cv2.imdecode(np.frombuffer(base64.b64decode(row["png"]), np.uint8), 1), video.read()[1], 1)

    whole = (tmp_path / "-a:b.mkv").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[: len(whole) * 2 // 3])
    (tmp_path / "none.mp4").write_bytes(b"no video")
    assert "bad video" in run(tmp_path, f"{SCHEMA} select frame from F;", "--input=F=cut.mkv", status=3).stderr
    assert "found no frames" in run(tmp_path, f"{SCHEMA} select frame from F;", "--input=F=none.mp4", status=1).stderr


def test_a_lost_camera_comes_back_and_a_slow_model_gets_the_newest_frame(tmp_path: Path) -> None:
    port, others = free_port(), "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    user = "authInternalUsers: [{user: cam, pass: sesame99, permissions: [{action: publish}, {action: read}]}]"
    settings = f"{others}{user}\nrtspTransports: [tcp]\nrtspAddress: {HOST}:{port}\npaths: {{door: }}\n"
    (tmp_path / "server.yml").write_text(settings)
    url = f"rtsp://cam:sesame99@{HOST}:{port}/door"
    camera = ["ffmpeg", "-nostdin", "-v", "error", "-re", "-f", "lavfi", "-i", "testsrc=size=320x240:rate=30"]
    camera += ["-g", "10", "-pix_fmt", "yuv420p", "-tune", "zerolatency", "-c:v", "libx264", "-f", "rtsp"]
    slow = "image_width(rotate(resize(image, 2000, 2000), 30))"
    model = f"@source(type='video', path='{url}') {SCHEMA} select frame, {slow} as w from F;"
    (tmp_path / "m.epl").write_text(model)
    lines = (tmp_path / "out").open("w")

    def seen() -> list[dict[str, int]]:
        return [json.loads(line) for line in (tmp_path / "out").read_text().split("\n")[:-1]]

    def await_frames(count: int) -> None:
        await_true(lambda: len(seen()) >= count)

    with subprocess.Popen([os.environ["MEDIAMTX"], "server.yml"], cwd=tmp_path) as server:
        command = [os.environ["MILLRACE"], "run", "m.epl"]
        running = subprocess.Popen(command, cwd=tmp_path, stdout=lines, stderr=subprocess.PIPE, text=True)
        try:
            await_true(lambda: socket.create_connection((HOST, port)).close() is None)
            for _ in range(2):
                with subprocess.Popen([*camera, "-rtsp_transport", "tcp", url]) as publisher:
                    try:
                        await_frames(len(seen()) + 5)
                    finally:
                        publisher.kill()
                time.sleep(2)
        finally:
            running.terminate()
            server.kill()
    said, found = running.communicate()[1], seen()
    assert "camera lost" in said and "came back" in said and "sesame99" not in said
    assert "skipped for a newer one" in said and found[-1]["frame"] > 2 * len(found)
