"""The time-stretched pulse that the speakers repeat."""

import numpy as np
from numpy.typing import NDArray

from ..features.probe import sweep_spectrum
from ..recording import PERIOD, SAMPLE_RATE

SWEEP = PERIOD // 2  # bin k sounds at sample k, so half of each period is silent
FREQUENCIES = np.fft.rfftfreq(PERIOD, 1 / SAMPLE_RATE)

_BASS_LIMIT = 50.0
_TREBLE_LIMIT = 22_000.0


def pulse_spectrum() -> NDArray[np.complex128]:
    """One period as it reaches the recorder through no room at all, at `FREQUENCIES`."""
    s = 1j * FREQUENCIES / _BASS_LIMIT
    loudspeaker = s**2 / (s**2 + np.sqrt(2) * s + 1)
    beyond = np.clip((FREQUENCIES - _TREBLE_LIMIT) / (SAMPLE_RATE / 2 - _TREBLE_LIMIT), 0, 1)
    anti_aliasing = np.cos(np.pi / 2 * beyond) ** 2
    return np.asarray(sweep_spectrum() * loudspeaker * anti_aliasing)
