"""Echo profiles: for each delay, how much sound comes back and from where.

The probe repeats, so a still room sounds the same in every period. One period less the one before
leaves only what moves, in any room. Undoing the sweep then sorts the echoes by delay. What stays
the same is kept too, at wavelengths so long that it changes smoothly with where people stand.
"""

import numpy as np
import scipy.fft

from ...autograd import Array
from ..recording import PERIOD
from .response import RADIANS, TINY, direct_sound, rows_of, two_periods

ECHO_BINS = 40
TAPS_PER_BIN = 8  # 5.7 cm of path
LEAD = 16  # taps kept from before the direct sound
FLOOR = 2e-5  # of a period's energy: some ten times what the simulator's noise leaves in a tap

# Products of W, Y, Z and X. With W they point at the echoes; the others show their spread.
PAIRS = ((0, 1), (0, 2), (0, 3), (1, 1), (2, 2), (1, 2), (1, 3), (2, 3))
Y = 1
STILL = slice(1 + len(PAIRS), -1)  # the channels that hold the still sound
# What a mirror does to each channel. The last is constant, so it tells a mirror image apart.
MIRROR_SIGNS = np.array([1, *((-1) ** p.count(Y) for p in PAIRS), 1, -1, 1, 1, -1], np.float32)

_BASS = TAPS_PER_BIN * np.cos(np.minimum(3 * RADIANS, np.pi / 2)) ** 2  # nothing above 4 kHz


def echo_profiles(audio: Array) -> Array:
    """(..., 4, samples) to float32 (..., rows, 14, bins), a row for each 4L of AmbiX audio.

    The channels are the log of the moving echoes' power, the eight `PAIRS` over that power, the
    still sound's impulse response in W, Y, Z and X, and ones.

    >>> echo_profiles(np.zeros((4, 57_600))).shape
    (6, 14, 40)
    """
    earlier, later = two_periods(rows_of(audio))

    heard = np.abs(_analytic(earlier[..., :1, :])) ** 2
    taps = (direct_sound(heard) + np.arange(ECHO_BINS * TAPS_PER_BIN) - LEAD) % PERIOD
    # So that no gain matters. Half of the later period's energy is more only if the sound sets in.
    onset = np.sum(np.abs(later[..., :1, :]) ** 2, -1, keepdims=True) / PERIOD
    level = np.sqrt(np.maximum(heard.sum(-1, keepdims=True) / 2, onset) + TINY)
    still = scipy.fft.irfft((earlier + later) / 2 * _BASS)
    still = np.take_along_axis(still, taps[..., ::TAPS_PER_BIN], -1) / level
    echoes = np.take_along_axis(_analytic(later - earlier), taps, -1) / level
    echoes = echoes.reshape(*echoes.shape[:-1], ECHO_BINS, TAPS_PER_BIN)

    first, second = np.transpose([(0, 0), *PAIRS])
    products = np.vecdot(echoes[..., first, :, :], echoes[..., second, :, :]).real / TAPS_PER_BIN
    power = products[..., :1, :] + FLOOR
    shares = products[..., 1:, :] / power
    return np.concatenate([np.log(power), shares, still, np.ones_like(power)], -2)


def _analytic(response: Array) -> Array:
    """The impulse response as complex taps, whose size does not swing with the wave."""
    taps: Array = scipy.fft.ifft(2 * response, PERIOD)
    return taps
