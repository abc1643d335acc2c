"""Where the sound of each mel band comes from."""

import numpy as np
import scipy.fft

from ..backend import Array
from ..tensor import Operation, Result
from .spectral import POWER_FLOOR, MelScale, require_floats


@Operation
def mel_intensity(audio: Array, *, scale: MelScale) -> Result:
    """Ambisonic (..., channels, samples) to (..., frames, channels − 1, mels), framed as `log_mel`.

    A bin's intensity vector is Re(W* · V), for the first channel W and each other channel V.
    It is brought to unit length, or to zero in silence, and then summed by the mel filters.
    """
    require_floats(audio)
    taper, filters = scale.taper.astype(audio.dtype), scale.filters.astype(audio.dtype)
    frames = audio.shape[-1] // scale.window
    used = frames * scale.window
    pieces = audio[..., :used].reshape(*audio.shape[:-1], frames, scale.window)
    w, v = np.split(scipy.fft.rfft(pieces * taper), [1], axis=-3)
    intensity = w.real * v.real + w.imag * v.imag
    length = np.sqrt(np.sum(intensity**2, -3, keepdims=True) + POWER_FLOOR**2)
    unit = intensity / length

    def backward(dy: Array) -> tuple[Array]:
        dunit = dy.swapaxes(-2, -3) @ filters
        dintensity = (dunit - unit * np.sum(dunit * unit, -3, keepdims=True)) / length
        dspectrum = np.concatenate([np.sum(dintensity * v, -3, keepdims=True), dintensity * w], -3)
        dpieces = scipy.fft.ifft(dspectrum, scale.window, norm="forward").real * taper
        unused = [(0, 0)] * (audio.ndim - 1) + [(0, audio.shape[-1] - used)]
        return (np.pad(dpieces.reshape(*audio.shape[:-1], used), unused),)

    return np.ascontiguousarray((unit @ filters.T).swapaxes(-2, -3)), backward
