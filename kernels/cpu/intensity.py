"""Mel-weighted intensity vectors: unit vectors in one pass, and each filter over its own band."""

from functools import lru_cache

import numpy as np
import scipy.fft

from ...autograd import Array, ops
from ...autograd.ops.spectral import POWER_FLOOR, MelScale
from ...autograd.tensor import Result
from .jit import dense, kernel


@lru_cache(maxsize=4)
def _constants(scale: MelScale) -> tuple[Array, Array, Array, Array]:
    """The taper, the filters, and each filter's first bin and length."""
    filters = scale.filters.astype(np.float32)
    inside = filters > 0
    return scale.taper.astype(np.float32), filters, inside.argmax(1), inside.sum(1)


def mel_intensity(audio: Array, *, scale: MelScale) -> Result:
    taper, filters, firsts, lengths = _constants(scale)
    *batch, channels, samples = audio.shape
    frames = samples // scale.window
    y = np.empty((*batch, frames, channels - 1, scale.mels), np.float32)
    for clip in np.ndindex(*batch):
        pieces = audio[clip][:, : frames * scale.window].reshape(channels, frames, scale.window)
        spectra = scipy.fft.rfft(dense(pieces * taper)).view(np.float32)
        _directions(spectra, filters, firsts, lengths, y[clip])
    # Nothing but a check asks for this gradient, so it is left to the definition.
    return y, lambda dy: ops.mel_intensity.definition(audio, scale=scale)[1](dy)


@kernel
def _directions(spectra: Array, filters: Array, firsts: Array, lengths: Array, y: Array) -> None:
    axes, bins = len(spectra) - 1, filters.shape[1]
    vectors, scales = np.empty((axes, bins), np.float32), np.empty(bins, np.float32)
    for frame in range(len(y)):
        scales[:] = POWER_FLOOR * POWER_FLOOR
        for axis in range(axes):
            w, v = spectra[0, frame], spectra[axis + 1, frame]
            for k in range(bins):
                vectors[axis, k] = w[2 * k] * v[2 * k] + w[2 * k + 1] * v[2 * k + 1]
                scales[k] += vectors[axis, k] * vectors[axis, k]
        for k in range(bins):
            scales[k] = np.float32(1) / np.sqrt(scales[k])
        for axis in range(axes):
            for mel in range(len(filters)):
                total = np.float32(0)
                for i in range(lengths[mel]):
                    at = np.uint64(firsts[mel] + i)  # unsigned, or Numba tests it for wrapping
                    total += filters[mel, at] * vectors[axis, at] * scales[at]
                y[frame, axis, mel] = total
