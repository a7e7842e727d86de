"""One-sided amplitude spectra: a series A cos(2 pi f t) shows as A at f, a constant as itself."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_WELCH_SEGMENT_SHARE = 0.25


def whole_cycles(samples: int, per_cycle: float) -> tuple[int, int]:
    """The most whole cycles in `samples`, and the number of samples that they take."""
    cycles = int((samples + 0.499) // per_cycle)
    return cycles, round(cycles * per_cycle)


def default_segment(samples: int, per_cycle: float | None) -> int:
    """A quarter of the series. Given a period, whole cycles, and two if the series has them.

    With one cycle to a segment, the window would smear each harmonic into the next.
    """
    length = max(round(samples * _WELCH_SEGMENT_SHARE), 4)
    if per_cycle:
        length = round(max(round(length / per_cycle), 2) * per_cycle)
    return min(length, samples)


def amplitude_spectrum(series: np.ndarray, segment: int | None = None) -> np.ndarray:
    """The amplitudes (frequency, r) of (K, r) series, at the frequencies `np.fft.rfftfreq`.

    With `segment`, Welch's estimate: the RMS over half-overlapping segments of that length, each
    with its mean removed and a Hann window. The zero frequency always holds |mean|.
    """
    length = segment or len(series)
    window = np.hanning(length + 1)[:-1] if segment else np.ones(length)
    pieces = sliding_window_view(series, length, axis=0)[:: length - length // 2]
    transform = np.fft.rfft((pieces - pieces.mean(axis=-1, keepdims=True)) * window)
    amplitudes = 2 * np.sqrt(np.mean(np.abs(transform) ** 2, axis=0)).T / window.sum()
    amplitudes[0] = np.abs(series.mean(axis=0))
    if length % 2 == 0:
        amplitudes[-1] /= 2  # the Nyquist frequency has no negative twin
    return amplitudes
