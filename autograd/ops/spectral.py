"""The log-mel spectrogram."""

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
        """The periodic Hann window."""
        return np.sin(np.pi * np.arange(self.window) / self.window) ** 2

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


def require_floats(audio: Array) -> None:
    if audio.dtype.kind != "f":
        raise TypeError(f"audio must be floating-point, with full scale at 1, not {audio.dtype}")


@Operation
def log_mel(audio: Array, *, scale: MelScale) -> Result:
    """(..., channels, samples) to (..., frames, channels, mels): the natural log of mel power.

    Frames neither overlap nor are padded; samples after the last whole one are not used.
    """
    require_floats(audio)
    taper, filters = scale.taper.astype(audio.dtype), scale.filters.astype(audio.dtype)
    frames = audio.shape[-1] // scale.window
    used = frames * scale.window
    pieces = audio[..., :used].reshape(*audio.shape[:-1], frames, scale.window)
    spectrum = scipy.fft.rfft(pieces * taper)
    mel = (spectrum.real**2 + spectrum.imag**2) @ filters.T + POWER_FLOOR

    def backward(dy: Array) -> tuple[Array]:
        dspectrum = 2 * spectrum * ((dy.swapaxes(-2, -3) / mel) @ filters)
        # The DFT's adjoint is its unscaled inverse; the bins that rfft leaves out count as zero.
        dpieces = scipy.fft.ifft(dspectrum, scale.window, norm="forward").real * taper
        daudio = np.zeros_like(audio)
        daudio[..., :used] = dpieces.reshape(*audio.shape[:-1], used)
        return (daudio,)

    return np.ascontiguousarray(np.log(mel).swapaxes(-2, -3)), backward
