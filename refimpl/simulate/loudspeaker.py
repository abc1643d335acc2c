"""What a speaker sends out, and in which directions. On its axis, a metre away, its gain is 1."""

import numpy as np

from ...autograd import Array
from ..features.probe import FREQUENCIES, sweep_spectrum
from ..recording import PERIOD, SAMPLE_RATE
from .lab import Lab

SWEEP = PERIOD // 2  # bin k sounds at sample k, so half of each period is silent

_ANTI_ALIASING = 22_000.0  # Hz, where the converters' filters set in
_INDEX_AT = (62.5, 250, 1000, 4000, 16_000)  # Hz; at the first a speaker has no direction
_BEHIND = 0.01  # the least power in any direction


def pulse_spectrum() -> Array:
    """One period as it would reach the recorder by wire, at `FREQUENCIES`."""
    beyond = np.clip((FREQUENCIES - _ANTI_ALIASING) / (SAMPLE_RATE / 2 - _ANTI_ALIASING), 0, 1)
    return np.asarray(sweep_spectrum() * np.cos(np.pi / 2 * beyond) ** 2)


def on_axis(lab: Lab, hertz: Array) -> Array:
    """The frequency response: Butterworth roll-offs of the second order at both ends."""
    low, high = (1j * hertz / edge for edge in lab.passband)
    return np.asarray(low**2 / (low**2 + 2**0.5 * low + 1) / (high**2 + 2**0.5 * high + 1))


def directivity_factor(lab: Lab, hertz: Array) -> Array:
    """The power on the axis over its mean in all directions."""
    index = np.interp(np.log(np.maximum(hertz, 1)), np.log(_INDEX_AT), (0, *lab.directivity))
    return np.asarray(10 ** (index / 10))


def off_axis(lab: Lab, cosines: Array, hertz: Array) -> Array:
    """The gain (..., frequencies) at these angles to the axis: a cardioid, raised to a power."""
    exponent = (1 - _BEHIND) / (1 / directivity_factor(lab, hertz) - _BEHIND) - 1
    cardioid = np.clip((1 + cosines[..., None]) / 2, 1e-9, 1)
    return np.asarray(np.sqrt(_BEHIND + (1 - _BEHIND) * cardioid**exponent))
