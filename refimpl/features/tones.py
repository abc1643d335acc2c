"""Subtracting steady tones, such as mains hum or a fan's whine, from a recording of the probe.

The probe cancels between a sample and that a period later, and a tone does not. So each tone is
fitted to that difference. One that nearly repeats with the probe cannot be told from it, and stays.
"""

from functools import cache

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from ...autograd import Array
from ..recording import PERIOD, SAMPLE_RATE

_MAINS = np.unique(np.outer([50, 60], np.arange(1, 13)))  # Hz
_PROMINENCE = np.log(200)  # of a tone's power over the bins around it
_MOST_TONES = 8


def without_tones(rows: Array) -> Array:
    """For float32 (..., channels, samples), in which a row lasts over two periods."""
    samples, flat = rows.shape[-1], rows.reshape(-1, *rows.shape[-2:])
    cleaned = _subtract(flat.reshape(-1, samples), *_mains(samples)).reshape(flat.shape)
    for index in np.flatnonzero(_loudest_tone(cleaned[:, 0])[1]):
        row = flat[index]  # as it was, since the mains' fit takes part of a tone that is near
        for _ in range(_MOST_TONES):
            hertz, prominent = _loudest_tone(row[:1])
            if not prominent[0]:
                break
            row = _subtract(row, *_waves(hertz, samples))
        cleaned[index] = _subtract(row, *_mains(samples))
    return cleaned.reshape(rows.shape)


def _change(signals: Array) -> Array:
    return np.asarray(signals[:, PERIOD:] - signals[:, :-PERIOD])


def _subtract(signals: Array, waves: Array, estimator: Array) -> Array:
    return np.asarray(signals - _change(signals) @ estimator @ waves)


def _waves(hertz: Array, samples: int) -> tuple[Array, Array]:
    """Cosines and sines, and the damped least-squares estimator of their amplitudes."""
    angles = 2 * np.pi * np.outer(hertz, np.arange(samples)) / SAMPLE_RATE
    waves = np.vstack([np.cos(angles), np.sin(angles)])
    changes = _change(waves)
    gram = changes @ changes.T + 30 * np.eye(len(waves))
    return waves.astype(np.float32), np.linalg.solve(gram, changes).T.astype(np.float32)


@cache
def _mains(samples: int) -> tuple[Array, Array]:
    return _waves(_MAINS, samples)


def _loudest_tone(signals: Array) -> tuple[Array, Array]:
    """Each signal's most prominent frequency, and whether it is prominent enough for a tone."""
    change, size = _change(signals), 2 * PERIOD
    spectra = scipy.fft.rfft(change * np.hanning(change.shape[1]).astype(np.float32), size)
    level = np.log(spectra.real**2 + spectra.imag**2 + 1e-30)
    prominence = (level - uniform_filter1d(level, 65))[:, 16:-16]
    peak = prominence.argmax(axis=1) + 16
    before, at, after = (level[np.arange(len(level)), peak + i] for i in (-1, 0, 1))
    fraction = (after - before) / (2 * np.abs(2 * at - before - after) + 1e-6)
    hertz = (peak + fraction.clip(-1, 1)) * SAMPLE_RATE / size
    return hertz, prominence.max(axis=1) > _PROMINENCE
