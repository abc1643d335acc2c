"""Our step before the paper's front end, which makes one day's recording like another's."""

import numpy as np
import scipy.fft

from ...autograd import Array
from ..recording import PERIOD
from .probe import sweep_spectrum
from .response import RADIANS, ROW, responses

_LEAD = 200  # samples of a row before its first sweep arrives
_SWEEP = (sweep_spectrum() * np.exp(-1j * RADIANS * _LEAD)).astype(np.complex64)


def level(audio: Array) -> Array:
    """Resynthesise each 4L of (..., channels, samples) from the room's `responses`.

    It then has no hum, is equalised and band-limited, and begins at a fixed phase of the sweep.

    >>> level(np.zeros((4, 20_000))).shape
    (4, 19200)
    """
    earlier, later = scipy.fft.irfft(responses(audio) * _SWEEP).swapaxes(-2, -3)
    rows = np.concatenate([earlier, later, later[..., : ROW - 2 * PERIOD]], axis=-1)
    return np.ascontiguousarray(rows).reshape(*audio.shape[:-1], -1)
