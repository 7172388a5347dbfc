"""The signal functions against SciPy and NumPy."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import run
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import signal, stats

Doubles = NDArray[np.float64]

RATE = 12_000
TIMES = np.arange(6000) / RATE
NOISE = np.random.default_rng(1).normal(0.2, 1, len(TIMES)) ** 3


def apply(folder: Path, call: str, samples: Doubles = NOISE, block: int = 0, **more: ArrayLike) -> dict[str, Any]:
    """`call` has `*` for the usual arguments. With a `block`, rows hold arrays of that many samples."""
    values = np.split(samples, range(block, len(samples), block)) if block else samples
    pq.write_table(pa.table({"g": values, **more}), folder / "in.parquet")
    fields = ", ".join([f"g double{'[]' if block else ''}", *(f"{name} double" for name in more)])
    model = f"create schema A({fields}); @name('o') select * from {call.replace('*', f'A, input=g, rate={RATE}', 1)}"
    run(folder, model, "--input=A=in.parquet", "--output=o=o.parquet")
    return dict(pq.read_table(folder / "o.parquet").to_pydict())


def assert_close(actual: ArrayLike, expected: ArrayLike, tolerance: float = 1e-9) -> None:
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


# SciPy's own order of sections loses five digits on a stop band that is much wider than these.
PASSES = [("low", "lowpass", 30), ("high", "highpass", 4000), ("band", "bandpass", [10, 5000])]
PASSES += [("band", "bandpass", [1000, 1100]), ("notch", "bandstop", [45, 55]), ("notch", "bandstop", [500, 4000])]


@pytest.mark.parametrize("order", [1, 2, 5, 10])
@pytest.mark.parametrize(("ours", "theirs", "cutoff"), PASSES)
def test_recursive_filters(tmp_path: Path, order: int, ours: str, theirs: str, cutoff: object) -> None:
    given = f"*, type='{ours}', cutoff={cutoff}, order={order}"
    sections = signal.butter(order, cutoff, theirs, fs=RATE, output="sos")
    assert_close(apply(tmp_path, f"butterworth({given})")["g"], signal.sosfilt(sections, NOISE), 1e-7)
    sections = signal.cheby1(order, 2, cutoff, theirs, fs=RATE, output="sos")
    filtered = apply(tmp_path, f"chebyshev({given}, ripple=2)", block=700)["g"]
    assert_close(np.concatenate(filtered), signal.sosfilt(sections, NOISE), 1e-7)


def test_notch_by_centre(tmp_path: Path) -> None:
    filtered = apply(tmp_path, "butterworth(*, type='notch', cutoff=3000, q=5, order=1, output='y')")
    assert_close(filtered["y"], signal.lfilter(*signal.iirnotch(3000, 5, RATE), NOISE))
    assert_close(filtered["g"], NOISE)


@pytest.mark.parametrize(("ours", "theirs", "cutoff"), PASSES)
def test_fir(tmp_path: Path, ours: str, theirs: str, cutoff: object) -> None:
    expected = signal.lfilter(signal.firwin(61, cutoff, pass_zero=theirs, fs=RATE), 1, NOISE)
    assert_close(apply(tmp_path, f"fir(*, type='{ours}', cutoff={cutoff}, taps=61)")["g"], expected)


@pytest.mark.parametrize("block", [0, 3, 1000])
def test_decimation(tmp_path: Path, block: int) -> None:
    rows = apply(tmp_path, "decimate(*, factor=7)", block=block)
    assert_close(np.hstack(rows["g"]), signal.decimate(NOISE, 7, ftype="fir", zero_phase=False))
    assert set(rows["rate"]) == {RATE / 7}


WINDOWS = {name: name for name in ("hann", "hamming", "blackman", "bartlett", "bohman", "parzen")} | {
    "rectangular": "boxcar",
    "bartlett_hann": "barthann",
    "blackman_harris": "blackmanharris",
    "flat_top": "flattop",
}


@pytest.mark.parametrize("size", [32, 33])
def test_windows(tmp_path: Path, size: int) -> None:
    shaped = [("tukey", 0.3, ("tukey", 0.3)), ("kaiser", 14, ("kaiser", 14)), ("chebyshev", 80, ("chebwin", 80))]
    shaped.append(("gaussian", 2, ("gaussian", size / 4)))
    plain = [(f"'{ours}'", theirs) for ours, theirs in WINDOWS.items()]
    for ours, theirs in plain + [(f"'{name}', shape={shape}", theirs) for name, shape, theirs in shaped]:
        frames = apply(tmp_path, f"frame(*, size={size}, window={ours})", np.ones(size))
        assert_close(frames["samples"], [signal.get_window(theirs, size)])


@pytest.mark.parametrize(("size", "hop", "block"), [(1024, 512, 0), (333, 500, 1700), (100, 7, 31)])
def test_features(tmp_path: Path, size: int, hop: int, block: int) -> None:
    rows = apply(tmp_path, f"condition(*, size={size}, hop={hop}, band=[2000, 5000])", block=block)
    filtered = signal.sosfilt(signal.butter(4, [2000, 5000], "bandpass", fs=RATE, output="sos"), NOISE)
    frames, filtered = (sliding_window_view(values, size)[::hop] for values in (NOISE, filtered))
    rms, peak = np.sqrt((frames**2).mean(1)), np.abs(frames).max(1)
    bins = np.abs(np.fft.rfft(frames * signal.get_window("hann", size)))
    expected = {
        "start": np.arange(len(frames)) * hop,
        "mean": frames.mean(1),
        "rms": rms,
        "peak": peak,
        "peak_to_peak": np.ptp(frames, 1),
        "crest": peak / rms,
        "skewness": stats.skew(frames, 1),
        "kurtosis": stats.kurtosis(frames, 1, fisher=False),
        "dominant_hz": (bins[:, 1:].argmax(1) + 1) * RATE / size,
        "bandpass_rms": np.sqrt((filtered**2).mean(1)),
    }
    assert list(rows) == list(expected)
    for name, values in expected.items():
        assert_close(rows[name], values)


def test_spectrum(tmp_path: Path) -> None:
    samples = NOISE / 100 + 3 * np.sin(2 * np.pi * 1234.5 * TIMES) + np.sin(2 * np.pi * 401 * TIMES)
    rows = apply(tmp_path, "spectrum(*, size=6000, peaks=2, bands=[300, 500, 1000, 2000])", samples)
    hertz, power = signal.periodogram(samples, RATE, "hann", scaling="spectrum")
    assert_close(rows["amplitudes"][0][1:-1], np.sqrt(2 * power[1:-1]))
    _, density = signal.periodogram(samples, RATE, "hann")
    bands = [density[(low <= hertz) & (hertz < high)].sum() * 2 for low, high in ((300, 500), (1000, 2000))]
    assert_close(rows["band_energy"], [bands])
    assert_close(rows["peaks"], [[1234.5, 401]], 1e-4)
    assert_close(rows["peak_amplitudes"], [[3, 1]], 0.03)


def test_a_line_stays_sharp_in_orders_while_the_speed_changes(tmp_path: Path) -> None:
    rpm = np.linspace(1500, 2100, len(TIMES))
    samples = np.sin(2 * np.pi * 87 * (np.cumsum(rpm) - rpm) / 60 / RATE)
    rows = apply(tmp_path, "spectrum(*, size=6000, speed=rpm, peaks=1)", samples, rpm=rpm)
    assert_close([rows["peaks"][0][0], rows["peak_amplitudes"][0][0], rows["mean_rpm"][0]], [87, 1, 1800], 1e-3)
    assert apply(tmp_path, "spectrum(*, size=6000, peaks=1)", samples)["peak_amplitudes"][0][0] < 0.2


def test_envelope_spectrum(tmp_path: Path) -> None:
    carrier = (1 + 0.5 * np.sin(2 * np.pi * 108 * TIMES)) * np.sin(2 * np.pi * 3200 * TIMES)
    rows = apply(tmp_path, "envelope_spectrum(*, size=6000)", carrier + 5 * np.sin(2 * np.pi * 30 * TIMES))
    _, power = signal.periodogram(np.abs(signal.hilbert(carrier)), RATE, "hann", scaling="spectrum")
    assert_close(rows["amplitudes"][0][1:500], np.sqrt(2 * power[1:500]), 1e-6)
    assert_close([rows["peaks"][0][0], rows["peak_amplitudes"][0][0]], [108, 0.5], 1e-6)


def test_stft(tmp_path: Path) -> None:
    rows = apply(tmp_path, "stft(*, size=100, hop=60, padded_size=128)", block=250)
    transform = signal.ShortTimeFFT(signal.get_window("hann", 100), 60, RATE, mfft=128, phase_shift=None)
    bins = transform.stft(NOISE, p0=0, p1=99, k_offset=50).T.ravel()
    assert_close(np.sqrt(rows["power"]) * np.exp(1j * np.array(rows["phase"])), bins)
    assert_close(rows["frequency"][:65], transform.f)


def test_cepstrum(tmp_path: Path) -> None:
    frames = NOISE.reshape(-1, 200) * signal.get_window("hann", 200)
    assert_close(apply(tmp_path, "cepstrum(*, size=200)")["cepstrum"], np.fft.irfft(np.log(abs(np.fft.rfft(frames)))))
    # An echo of strength a at a delay d has the complex cepstrum a, -a^2/2, a^3/3... at d, 2d, 3d.
    echo = np.zeros(512)
    echo[[3, 13]] = 1, 0.5
    [cepstrum] = apply(tmp_path, "cepstrum(*, size=512, window='rectangular', complex=true)", echo)["cepstrum"]
    assert_close(cepstrum[:31:5], [0, 0, 0.5, 0, -0.125, 0, 0.125 / 3])


def test_velocity(tmp_path: Path) -> None:
    tones = 1 + 0.1 * np.sin(2 * np.pi * 50 * TIMES) + np.sin(2 * np.pi * 3000 * TIMES)
    rows = apply(tmp_path, "velocity(*, size=6000, class='medium_rigid')", tones)
    assert_close(rows["velocity_rms"], [0.1 * 9806.65 / (2 * np.pi * 50) / np.sqrt(2)], 2e-3)
    assert rows["zone"] == ["B"]


def test_summary_and_correlation(tmp_path: Path) -> None:
    g, other = NOISE[:300] + 1e6, NOISE[300:600]
    windows, others = sliding_window_view(g, 20), sliding_window_view(other, 20)
    rows = apply(tmp_path, "Correlation(Summary(A, input=g, windowLength=20), x=g, y=h, windowLength=20)", g, h=other)
    expected = {
        "min": windows.min(1),
        "sum": windows.sum(1),
        "var": windows.var(1, ddof=1),
        "css": windows.var(1) * 20,
        "uss": (windows**2).sum(1),
        "stderr": stats.sem(windows, 1),
        "cv": 100 * stats.variation(windows, 1, ddof=1),
        "cor": stats.pearsonr(windows, others, axis=1).statistic,
    }
    for name, values in expected.items():
        assert_close(rows[name][19:], values, 1e-8)
    assert rows["n"][:3] == [1, 2, 3]
