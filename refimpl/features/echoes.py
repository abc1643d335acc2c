"""The features of `plus`: the room's response, in the forms in which bodies are easiest to read.

The probe repeats, so one period less the one before leaves only what moves. Undoing the sweep then
sorts the echoes by delay. What stays the same is kept too, at wavelengths so long that it changes
smoothly with how people stand.
"""

import numpy as np
import scipy.fft
from scipy.ndimage import gaussian_filter1d

from ...autograd import Array
from ..recording import PERIOD
from .response import RADIANS, TINY, direct_sound, responses, rows_of, two_periods

ECHO_BINS = 40
TAPS_PER_BIN = 8  # 5.7 cm of path
LEAD = 16  # taps kept from before the direct sound
FLOOR = 2e-5  # of a period's energy: about what a room's noise leaves in a tap

# Products of W, Y, Z and X. With W they point at the echoes; the others show their spread.
PAIRS = ((0, 1), (0, 2), (0, 3), (1, 1), (2, 2), (1, 2), (1, 3), (2, 3))

_BASS_BINS = slice(12, 12 + 2 * ECHO_BINS)  # 140 Hz to 1.1 kHz
_EARLY_BINS = PERIOD // 16 + 1  # up to 3 kHz, so that a tap is as long as `TAPS_PER_BIN`
_EARLY = np.sin(np.linspace(np.pi / 2, 0, _EARLY_BINS)) ** 0.5 * np.exp(
    -2j * LEAD * RADIANS[:_EARLY_BINS]
)
_SMOOTHING = 10  # bins over which a speaker's phase changes little
_LATER = np.exp(-1j * LEAD * RADIANS).astype(np.complex64)
_BASS = TAPS_PER_BIN * np.cos(np.minimum(3 * RADIANS, np.pi / 2)) ** 2  # nothing above 4 kHz


def echoes_and_bass(audio: Array) -> Array:
    """(..., 4, samples) to float32 (..., rows, 29, bins), a row for each 4L of AmbiX audio.

    The channels are the moving echoes' `_directions` by delay; the first 6 ms of the impulse
    response in W, Y, Z and X; and their complex spectra in the bass, reverberation and all.

    >>> echoes_and_bass(np.zeros((4, 57_600))).shape
    (6, 29, 40)
    """
    earlier, later = responses(audio)
    moving = _analytic((later - earlier) * _LATER)[..., : ECHO_BINS * TAPS_PER_BIN]
    still = (earlier + later)[..., : 2 * _EARLY_BINS] / 2
    # Against W's smoothed phase, neither polarity nor a speaker's filters leave a trace.
    smooth = gaussian_filter1d(still[..., :1, :], _SMOOTHING)
    still *= smooth.conj() / (np.abs(smooth) + TINY)
    early = scipy.fft.irfft(still[..., :_EARLY_BINS] * _EARLY)[..., :ECHO_BINS]
    bass = np.ascontiguousarray(still[..., _BASS_BINS]).view(np.float32)
    parts = _directions(moving, FLOOR / 2), early, bass.reshape(*bass.shape[:-2], 16, ECHO_BINS)
    return np.concatenate(parts, -2, dtype=np.float32)


def echo_profiles(audio: Array) -> Array:
    """The same for checkpoints of version 0.2.0, with 14 channels.

    They are the moving echoes' `_directions`, the impulse response below 4 kHz, and ones.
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
    return np.concatenate([_directions(echoes, FLOOR), still, np.ones_like(still[..., :1, :])], -2)


def _directions(taps: Array, floor: float) -> Array:
    """For each bin of delay, the log of W's power, and the eight `PAIRS` over that power."""
    taps = taps.reshape(*taps.shape[:-1], ECHO_BINS, TAPS_PER_BIN)
    first, second = np.transpose([(0, 0), *PAIRS])
    products = np.vecdot(taps[..., first, :, :], taps[..., second, :, :]).real / TAPS_PER_BIN
    power = products[..., :1, :] + floor
    return np.concatenate([np.log(power), products[..., 1:, :] / power], -2)


def _analytic(response: Array) -> Array:
    """The impulse response as complex taps, whose size does not swing with the wave."""
    taps: Array = scipy.fft.ifft(2 * response, PERIOD)
    return taps
