"""A take's audio, measured once in each period of the probe."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from ...autograd import Array
from ..formats.audio import Audio
from ..recording import PERIOD, SAMPLE_RATE

FULL_SCALE = 0.999  # some recorders stop a step or two short of 1
BAND = (1500, 4000)  # Hz: above the mains' hum, and too low for a clock's drift to wrap the phase

_AT_ONCE = 32  # periods


class Periods(NamedTuple):
    edges: Array  # (periods + 1,) seconds into the audio
    clipped: Array  # (periods, channels): the share of samples at full scale
    power: Array  # (periods, channels)
    change: Array  # (periods,) of W since the period before: 0 if it repeats, 1 if it is all new


def measure_periods(audio: Audio) -> Periods:
    """In one pass over the samples as they were recorded."""
    rate = audio.recorded_rate
    size = max(round(PERIOD * rate / SAMPLE_RATE), 1)
    count = int(audio.seconds * rate) // size
    bins = np.arange(*(min(hertz * PERIOD // SAMPLE_RATE, size // 2) for hertz in BAND))
    clipped, power = np.zeros((2, count, len(audio.as_recorded(0, 0))))
    spectra, peak = np.empty((count, len(bins)), np.complex64), 0.0
    for first in range(0, count, _AT_ONCE):
        rows = slice(first, min(first + _AT_ONCE, count))
        samples = audio.as_recorded(first * size, (rows.stop - first) * size)
        periods = samples.reshape(len(samples), -1, size)
        if (loudest := max(samples.max(), -samples.min())) >= FULL_SCALE:
            clipped[rows] = np.mean(np.abs(periods) >= FULL_SCALE, axis=2).T
        peak = max(peak, loudest)
        power[rows] = np.ascontiguousarray(periods[..., ::7]).var(axis=2).T  # a sample is enough
        spectra[rows] = scipy.fft.rfft(periods[0])[:, bins]
    clipped *= peak <= 1  # a float file may go beyond unharmed
    return Periods(np.arange(count + 1) * size / rate, clipped, power, _change(spectra, bins))


def _change(spectra: Array, bins: Array) -> Array:
    """The player's clock slips by a fraction of a sample in a period, which is no change."""
    if len(spectra) < 2:
        return np.zeros(len(spectra))
    cross, bins = spectra[1:] * spectra[:-1].conj(), bins.astype(np.float32)
    size, phase = np.abs(cross), np.angle(cross)
    slip = (size * phase) @ bins / (size @ bins**2 + 1e-30)  # radians a bin
    common = np.vecdot(size, np.cos(phase - slip[:, None] * bins))
    energy = np.vecdot(spectra, spectra).real
    change = 1 - 2 * common / (energy[1:] + energy[:-1] + 1e-30)
    return np.concatenate([change[:1], change])
