"""WAV files that SciPy and ffmpeg write, and sound from the real arecord and ffmpeg."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from command import run
from scipy.io import wavfile

STEREO = np.random.default_rng(1).integers(-128, 128, (5001, 2)) / 128
SCHEMA = "create schema A(ts timestamp, channel int, rate int, samples double[])"


def channels(path: Path) -> list[list[float]]:
    rows = pq.read_table(path).to_pylist()
    return [[sample for row in rows if row["channel"] == channel for sample in row["samples"]] for channel in (0, 1)]


@pytest.mark.parametrize("codec", ["u8", "s16le", "s24le", "s32le", "f32le", "f64le"])
@pytest.mark.parametrize("form", ["plain", "rf64", "piped"])
def test_reads_what_ffmpeg_writes(tmp_path: Path, codec: str, form: str) -> None:
    wavfile.write(tmp_path / "scipy.wav", 44_100, STEREO)
    ending = {"plain": "in.wav", "rf64": "-rf64 always in.wav", "piped": "-f wav - | cat > in.wav"}[form]
    subprocess.run(f"ffmpeg -v error -i scipy.wav -c:a pcm_{codec} {ending}", shell=True, cwd=tmp_path, check=True)
    run(tmp_path, SCHEMA, "--input=A=in.wav", "--output=A=o.parquet")
    assert channels(tmp_path / "o.parquet") == STEREO.T.tolist()
    assert set(pq.read_table(tmp_path / "o.parquet")["rate"].to_pylist()) == {44_100}


def test_fields_are_found_by_type_and_the_rate_is_checked(tmp_path: Path) -> None:
    wavfile.write(tmp_path / "in.wav", 8000, (STEREO * 32768).astype(np.int16))
    model = "create schema A(machine string, g double); select * from condition(A, input=g, by=machine, rate=@RATE@)"
    done = run(tmp_path, model, "--input=A=in.wav", "--set=RATE=8000")
    first, second = map(json.loads, done.stdout.splitlines()[:2])
    assert (first["machine"], second["machine"]) == ("0", "1")
    assert second["rms"] == pytest.approx(np.sqrt((STEREO[:1024, 1] ** 2).mean()))
    assert "8000 samples a second" in run(tmp_path, model, "--input=A=in.wav", "--set=RATE=12000", status=2).stderr


def test_a_file_that_is_cut_short_gives_what_it_has(tmp_path: Path) -> None:
    wavfile.write(tmp_path / "in.wav", 8000, STEREO)
    os.truncate(tmp_path / "in.wav", (tmp_path / "in.wav").stat().st_size - 20)
    assert "by 2 samples" in run(tmp_path, SCHEMA, "--input=A=in.wav", "--output=A=o.parquet", status=3).stderr
    assert channels(tmp_path / "o.parquet") == STEREO[:-2].T.tolist()


def test_records_through_arecord(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "card.raw").write_bytes((STEREO * 32768).astype("<i2").tobytes())
    card = f'pcm.card {{ type file slave.pcm null file "/dev/null" infile "{tmp_path}/card.raw" }}'
    (tmp_path / ".asoundrc").write_text(card)
    monkeypatch.setenv("HOME", str(tmp_path))
    source = "@source(type='audio', device='card', rate=8000, channels=2, bits=16, duration='0.5 sec')"
    run(tmp_path, f"{source} {SCHEMA}", "--output=A=o.parquet")
    assert channels(tmp_path / "o.parquet") == STEREO[:4000].T.tolist()
    assert "`arecord` stopped" in run(tmp_path, f"{source.replace('card', 'absent')} {SCHEMA}", status=1).stderr


def test_overruns_are_counted_and_never_spliced(tmp_path: Path) -> None:
    """ALSA's null device has no pace, so it outruns a slow filter."""
    source = "@source(type='audio', device='null', rate=48000, duration='300 sec')"
    slow = "fir(A, input=samples, type='low', cutoff=100, taps=201)"
    model = f"{source} {SCHEMA}; @name('o') select start from frame({slow}, input=samples, size=100000)"
    run(tmp_path, model, "--stats=s.json", status=3)
    figures = json.loads((tmp_path / "s.json").read_text())
    assert figures["reasons"]["overrun"] >= 1
    assert "signals restarted by a jump in time" in figures["notes"] or "bad sample" in figures["reasons"]


def test_records_through_ffmpeg_until_it_is_interrupted(tmp_path: Path) -> None:
    source = "@source(type='audio', driver='lavfi', device='sine=frequency=1000', rate=16000)"
    (tmp_path / "m.epl").write_text(f"{source} {SCHEMA}; select dominant_hz from condition(A, input=samples)")
    command = [os.environ["MILLRACE"], "run", "m.epl"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, process_group=0) as child:
        assert child.stdout is not None
        assert json.loads(child.stdout.readline())["dominant_hz"] == 1000
        time.sleep(0.1)
        os.killpg(child.pid, signal.SIGINT)
        assert child.wait(10) == 0
