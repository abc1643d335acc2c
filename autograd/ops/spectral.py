"""The short-time Fourier transform, and the features that are made from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.fft

from ..backend import Array
from ..tensor import Operation, Result

POWER_FLOOR = 1e-10


@dataclass(frozen=True)
class MelScale:
    """One spectrogram's resolution: `mels` bands from pieces of `window` samples."""

    sample_rate: int
    window: int
    mels: int

    @property
    def taper(self) -> Array:
        return hann(self.window)

    @property
    def filters(self) -> Array:
        """(mels, window // 2 + 1): triangles of unit area, from 0 Hz to Nyquist."""
        return _slaney_filters(self)

    @property
    def empty_filters(self) -> int:
        """How many filters are so narrow that they hold no bin."""
        return int(np.count_nonzero(self.filters.max(axis=1) == 0))


@lru_cache(maxsize=8)
def _slaney_filters(scale: MelScale) -> Array:
    # Slaney's scale: linear up to 1 kHz, which is 15 mel, then 27 mel for each factor of 6.4.
    nyquist = scale.sample_rate / 2
    top = 15 + 27 * np.log(nyquist / 1000) / np.log(6.4) if nyquist > 1000 else nyquist * 0.015
    mel = np.linspace(0, top, scale.mels + 2)[:, None]
    hertz = np.where(mel < 15, mel / 0.015, 1000 * 6.4 ** ((mel - 15) / 27))
    low, centre, high = hertz[:-2], hertz[1:-1], hertz[2:]
    bins = np.fft.rfftfreq(scale.window, 1 / scale.sample_rate)
    triangles = np.minimum((bins - low) / (centre - low), (high - bins) / (high - centre))
    filters: Array = np.maximum(triangles, 0) * 2 / (high - low)
    filters.flags.writeable = False
    return filters


def hann(window: int) -> Array:
    """The periodic Hann window."""
    return np.sin(np.pi * np.arange(window) / window) ** 2


@Operation
def stft(audio: Array, *, window: int) -> Result:
    """(..., samples) to (..., frames, bins, 2): each frame's spectrum, as real and imaginary parts.

    Frames of `window` samples are tapered by `hann`. They neither overlap nor are padded; samples
    after the last whole one are not used.
    """
    if audio.dtype.kind != "f":
        raise TypeError(f"audio must be floating-point, with full scale at 1, not {audio.dtype}")
    taper, frames = hann(window).astype(audio.dtype), audio.shape[-1] // window
    used = frames * window
    pieces = audio[..., :used].reshape(*audio.shape[:-1], frames, window)
    spectrum = scipy.fft.rfft(pieces * taper)

    def backward(dy: Array) -> tuple[Array]:
        # The DFT's adjoint is its unscaled inverse; the bins that rfft leaves out count as zero.
        dpieces = scipy.fft.ifft(dy[..., 0] + 1j * dy[..., 1], window, norm="forward").real * taper
        daudio = np.zeros_like(audio)
        daudio[..., :used] = dpieces.reshape(*audio.shape[:-1], used)
        return (daudio,)

    return spectrum[..., None].view(spectrum.real.dtype), backward


@Operation
def log_mel(audio: Array, *, scale: MelScale) -> Result:
    """(..., channels, samples) to (..., frames, channels, mels): the natural log of mel power."""
    filters = scale.filters.astype(audio.dtype)
    spectrum, stft_backward = stft.definition(audio, window=scale.window)
    power = spectrum[..., 0] ** 2 + spectrum[..., 1] ** 2
    mel = power @ filters.T + POWER_FLOOR
    y = np.log(mel)

    def backward(dy: Array) -> Sequence[Array]:
        dpower = (dy.swapaxes(-2, -3) / mel) @ filters
        return stft_backward(2 * spectrum * dpower[..., None])

    return np.ascontiguousarray(y.swapaxes(-2, -3)), backward


@Operation
def mel_intensity(audio: Array, *, scale: MelScale) -> Result:
    """Where each band's sound comes from: ambisonic audio to (..., frames, channels − 1, mels).

    A bin's intensity vector is Re(W* · V), for the first channel W and each other channel V.
    It is brought to unit length, or to zero in silence, and then summed by the mel filters.
    """
    filters = scale.filters.astype(audio.dtype)
    spectrum, stft_backward = stft.definition(audio, window=scale.window)
    w, v = np.split(spectrum, [1], axis=-4)
    intensity = w[..., 0] * v[..., 0] + w[..., 1] * v[..., 1]
    length = np.sqrt(np.sum(intensity**2, -3, keepdims=True) + POWER_FLOOR**2)
    unit = intensity / length

    def backward(dy: Array) -> Sequence[Array]:
        dunit = dy.swapaxes(-2, -3) @ filters
        dintensity = (dunit - unit * np.sum(dunit * unit, -3, keepdims=True)) / length
        dw, dv = np.sum(dintensity[..., None] * v, -4, keepdims=True), dintensity[..., None] * w
        return stft_backward(np.concatenate([dw, dv], -4))

    return np.ascontiguousarray((unit @ filters.T).swapaxes(-2, -3)), backward
