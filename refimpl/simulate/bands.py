"""Octave bands, in which a room's decay is given."""

from collections.abc import Iterator

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from ...autograd import Array
from ..recording import SAMPLE_RATE

OCTAVES = 62.5 * 2.0 ** np.arange(9)  # Hz


def band_filters(hertz: Array) -> Array:
    """(octaves, frequencies): triangles that add up to 1."""
    place = np.log(np.maximum(hertz, 1))
    return np.array([np.interp(place, np.log(OCTAVES), one) for one in np.eye(len(OCTAVES))])


def split(signals: Array) -> Iterator[Array]:
    """(..., samples) in each band."""
    samples = signals.shape[-1]
    size = scipy.fft.next_fast_len(samples + 2048, real=True)  # the filters ring
    spectra = scipy.fft.rfft(signals.astype(np.float32), size)
    for weights in band_filters(np.fft.rfftfreq(size, 1 / SAMPLE_RATE)).astype(np.float32):
        yield scipy.fft.irfft(spectra * weights, size)[..., :samples]


def band_powers(signal: Array) -> Array:
    """(octaves, samples), on a scale where white noise has its own variance in every band."""
    shares = np.mean(band_filters(np.fft.rfftfreq(4096, 1 / SAMPLE_RATE)) ** 2, axis=1)
    return np.asarray(np.array([*split(signal)]) ** 2 / shares[:, None])


def envelope(response: Array) -> Array:
    """`band_powers` over 20 ms. It never rises, so it bridges the gaps between reflections."""
    smooth = uniform_filter1d(band_powers(response), SAMPLE_RATE // 50).clip(0)
    return np.asarray(np.maximum.accumulate(smooth[:, ::-1], axis=1)[:, ::-1])


def shaped(signals: Array, envelopes: Array) -> Array:
    """(..., samples), with each band under its own envelope of (octaves, ..., samples)."""
    bands = zip(split(signals), envelopes.astype(np.float32), strict=True)
    return np.asarray(sum(band * envelope for band, envelope in bands))
