"""The front end, from arrays to arrays."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
from numpy.typing import ArrayLike

from ..autograd import Array, Backend, Tensor, ops
from ..autograd.runtime import to_host
from .devices import open_device
from .errors import UserError
from .features.levelling import level
from .layout import AMP_LAYOUT, Layout, require_filterbank

_one_at_a_time = threading.Lock()  # on a GPU


def log_mel(
    audio: ArrayLike, *, sample_rate: int, window: int, mels: int, device: str = "reference"
) -> Array:
    """(channels, samples) to (frames, channels, mels), before standardisation.

    A frame is `window` samples, with no overlap or padding: periodic Hann window, power, Slaney
    mel filters of unit area from 0 Hz to Nyquist, natural log of (x + 1e-10). The result is
    float32, or float64 for float64 audio on the `reference` device.

    >>> log_mel(np.zeros((4, 57_600)), sample_rate=48_000, window=2400, mels=128).shape
    (24, 4, 128)
    """
    scale = ops.MelScale(sample_rate, window, mels)
    require_filterbank(scale)
    if empty := scale.empty_filters:
        raise UserError(
            f"{empty} of {mels} mel bands fall between the bins of a {window}-sample FFT: "
            "use fewer bands or a longer window"
        )
    return _spectrograms(audio, [scale], device)[0]


def multi_scale_log_mel(
    audio: ArrayLike, *, layout: Layout = AMP_LAYOUT, device: str = "reference"
) -> list[Array]:
    """`log_mel` at each of a layout's scales; by default the paper's, for 48 kHz audio.

    It never levels. For what a trained model takes, use its `front_end`, or `Predictor.from_audio`.

    >>> [x.shape for x in multi_scale_log_mel(np.zeros((4, 57_600)))]
    [(24, 4, 128), (12, 4, 256), (6, 4, 512)]
    """
    return _spectrograms(audio, layout.mel_scales, device)


def features_of(audio: Array, layout: Layout, backend: Backend) -> list[Array]:
    """What a model of `layout` takes, from (..., channels, samples). Threads may call this."""
    audio = level(audio) if layout.levelled else audio
    if layout.transform.on_host:
        return [layout.transform.on_host(audio)]
    with nullcontext() if backend.xp is np else _one_at_a_time:
        signal = Tensor(backend.array(audio, np.float32), backend)
        features = [layout.transform(signal, scale).data for scale in layout.mel_scales]
        return list(map(backend.implementation(to_host), features))


def require_floats(audio: Array) -> None:
    """Integer samples have another full scale, which their type does not tell: 24 bits in int32."""
    if audio.dtype.kind != "f":
        raise UserError(f"audio must be floating-point, with full scale at 1, not {audio.dtype}")


def _spectrograms(audio: ArrayLike, scales: Sequence[ops.MelScale], device: str) -> list[Array]:
    samples = np.asarray(audio)
    longest = max(scale.window for scale in scales)
    if samples.ndim != 2 or not len(samples) or samples.shape[1] < longest:
        raise UserError(
            f"audio must be (channels, samples) with at least {longest} samples, "
            f"not {samples.shape}"
        )
    require_floats(samples)
    exact = device == "reference" and samples.dtype == np.float64
    backend = open_device(device, "float64" if exact else "float32")
    tensor = Tensor(backend.array(samples, backend.dtype), backend)
    with np.errstate(invalid="ignore", over="ignore"):
        results = [ops.log_mel(tensor, scale=scale).data for scale in scales]
    results = list(map(backend.implementation(to_host), results))
    # One bad sample spoils its whole frame, and the result is far smaller than the audio.
    if not np.isfinite(results[0]).all():
        raise UserError("the audio holds NaN, infinite or absurdly large samples")
    return results
