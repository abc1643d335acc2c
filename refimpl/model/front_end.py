"""From audio to the features that a layout names."""

import threading
from contextlib import nullcontext

import numpy as np

from ...autograd import Array, Backend, Tensor, ops
from ...autograd.runtime import to_host
from ..layout import Layout
from ..plus.echoes import echo_profiles

_one_at_a_time = threading.Lock()  # on a GPU


def front_end(audio: Tensor, layout: Layout) -> list[Tensor]:
    """(..., channels, samples) to (..., rows, channels, width) for each scale."""
    backend = audio.backend
    if layout.front_end == "echoes":  # made on the host, and not differentiated
        profiles = echo_profiles(backend.implementation(to_host)(audio.data))
        return [Tensor(backend.array(profiles, audio.data.dtype), backend)]
    if layout.front_end == "intensity":
        return [_with_intensity(audio, scale) for scale in layout.mel_scales]
    return [ops.log_mel(audio, scale=scale) for scale in layout.mel_scales]


def _with_intensity(audio: Tensor, scale: ops.MelScale) -> Tensor:
    parts = ops.log_mel(audio, scale=scale), ops.mel_intensity(audio, scale=scale)
    return ops.concatenate(*parts, axis=-2)


def features_of(audio: Array, layout: Layout, backend: Backend) -> list[Array]:
    """`front_end`, from a host array to host arrays."""
    if layout.front_end == "echoes":
        return [echo_profiles(audio)]
    with nullcontext() if backend.xp is np else _one_at_a_time:
        signal = Tensor(backend.array(audio, np.float32), backend)
        return [backend.implementation(to_host)(x.data) for x in front_end(signal, layout)]
