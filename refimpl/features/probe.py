"""What the speakers play: a start mark, the repeated sweep, and an end mark."""

import numpy as np

from ...autograd import Array
from ..recording import PERIOD, SAMPLE_RATE

FREQUENCIES = np.fft.rfftfreq(PERIOD, 1 / SAMPLE_RATE)  # of a period's bins
MARK = 1.0  # seconds
PAUSE = 0.5  # seconds of silence on either side of a mark
MARK_BAND = (500.0, 4000.0)  # Hz: what any loudspeaker can play


def sweep_spectrum() -> Array:
    """Of the time-stretched pulse: exp(−jπk²/N) in bin k."""
    k = np.arange(PERIOD // 2 + 1)
    return np.exp(-1j * np.pi * k**2 / PERIOD)


def sweep() -> Array:
    """One period, with a peak of 1."""
    pulse = np.fft.irfft(sweep_spectrum())
    scaled: Array = pulse / np.abs(pulse).max()
    return scaled


def start_mark(rate: int) -> Array:
    """A rising whistle, far slower than the sweep. Backwards, it is the end mark."""
    time = np.arange(round(MARK * rate)) / rate
    low, high = MARK_BAND
    fade = np.minimum(np.minimum(time, MARK - time) / 0.01, 1)
    mark: Array = fade * np.sin(2 * np.pi * (low + (high - low) * time / (2 * MARK)) * time)
    return mark
