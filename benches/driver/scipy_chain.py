"""The models in `signals/`, in NumPy and SciPy. Each function takes all of a recording, one row for each channel."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, signal

Doubles = NDArray[np.float64]

RATE = 25_600
BAND = (2000, 5000)
SIZE, HOP = 1024, 512
THRESHOLD = 4.5
TURNS = 1797 / 60
RATIO = 0.3126 / 1.537
ORDERS = (4.5 * (1 - RATIO), 4.5 * (1 + RATIO), (1 - RATIO**2) / RATIO)
SECTIONS = signal.butter(4, BAND, "bandpass", fs=RATE, output="sos")


def bandpass(samples: Doubles) -> Doubles:
    return np.asarray(signal.sosfilt(SECTIONS, samples))


def features(samples: Doubles) -> dict[str, Doubles]:
    """Of one channel."""
    frames, filtered = (sliding_window_view(values, SIZE)[::HOP] for values in (samples, bandpass(samples)))
    rms = np.sqrt(np.einsum("ij,ij->i", frames, frames) / SIZE)
    peak = np.maximum(frames.max(1), -frames.min(1))
    squares = frames - frames.mean(1, keepdims=True)
    squares *= squares
    bins = np.abs(fft.rfft(frames * signal.get_window("hann", SIZE), overwrite_x=True))
    return {
        "rms": rms,
        "peak": peak,
        "crest": peak / rms,
        "kurtosis": np.einsum("ij,ij->i", squares, squares) / SIZE / squares.mean(1) ** 2,
        "dominant_hz": (bins[:, 1:].argmax(1) + 1) * RATE / SIZE,
        "bandpass_rms": np.sqrt(np.einsum("ij,ij->i", filtered, filtered) / SIZE),
    }


def scores(samples: Doubles) -> Doubles:
    """Of each second of one channel. Like millrace it demodulates in the spectrum, which is faster than `hilbert`.

    It leaves out millrace's test of whether another line explains a fault's, so only named faults are compared.
    """
    length = 8192
    envelope = np.abs(fft.ifft(fft.rfft(samples.reshape(-1, RATE))[:, BAND[0] : BAND[1] + 1], length))
    level = envelope.mean(1, keepdims=True)
    amplitudes = np.abs(fft.rfft((envelope - level) * signal.get_window("hann", length))) * 4 / length
    best = np.zeros(len(amplitudes))
    for centre in np.array(ORDERS) * TURNS:
        places = centre + np.arange(-int(centre * 0.18), int(centre * 0.18) + 1) / 6
        heights = []
        for harmonic in (1, 2, 3):
            near = amplitudes[:, int(centre * harmonic - TURNS) : int(centre * harmonic + TURNS) + 1]
            floor = np.partition(near, near.shape[1] // 2)[:, [near.shape[1] // 2]]
            bins = np.round(places * harmonic)
            is_asynchronous = np.abs(bins - np.round(bins / TURNS) * TURNS) >= 1.5
            heights.append(amplitudes[:, bins.astype(int)] * is_asynchronous / np.maximum(floor, level / 1000))
        best = np.maximum(best, np.minimum(heights[0], np.maximum(heights[1], heights[2])).max(1))
    return best


def chain(samples: Doubles) -> dict[str, Doubles]:
    """Channel by channel, which keeps more in the cache than all at once."""
    each = [features(channel) | {"score": scores(channel)} for channel in samples]
    return {name: np.concatenate([own[name] for own in each]) for name in each[0]}
