"""A change of sample rate that is flat almost up to Nyquist.

The probe sweeps that far, and the top mel bands listen there. Common resamplers give up the last
5 to 10% of the band, which would change those features.
"""

import math
from collections.abc import Callable

import numpy as np

from ...autograd import Array

_ROLL_OFF = 0.0025  # of the band: 60 Hz at 48 kHz
_MARGIN = 4096  # samples at the lower rate, after which that filter has died down to 1e-6
_BLOCK = 16 * _MARGIN


def resampled(
    read: Callable[[int, int], Array], rate: int, new_rate: int, start: int, count: int
) -> Array:
    """Samples `start` to `start + count` at `new_rate` of a signal (channels, samples) at `rate`.

    `read(start, count)` gives the signal, with zeros beyond its ends. Any stretch can be asked
    for, in any order: it is filtered by FFT, with enough of its surroundings.
    """
    common = math.gcd(rate, new_rate)
    step, new_step = rate // common, new_rate // common  # the two grids meet once a step
    margin, size = (math.ceil(n / min(step, new_step)) for n in (_MARGIN, _BLOCK))
    wanted = range(start // new_step, math.ceil((start + count) / new_step))
    hop, blocks = max(size - 2 * margin, 1), []
    for first in wanted[::hop]:
        kept = min(hop, wanted.stop - first)
        steps = 1 << (kept + 2 * margin - 1).bit_length()  # the FFT is fastest on powers of two
        signal = read((first - margin) * step, steps * step)
        bins = steps * min(step, new_step) // 2 + 1
        spectrum = np.fft.rfft(signal, norm="forward")[:, :bins]
        edge = math.ceil(bins * _ROLL_OFF)
        spectrum[:, -edge:] *= np.cos(np.linspace(0, np.pi / 2, edge)) ** 2
        block = np.fft.irfft(spectrum, steps * new_step, norm="forward")
        blocks.append(block[:, margin * new_step : (margin + kept) * new_step])
    return np.concatenate(blocks, axis=1)[:, start % new_step :][:, :count]
