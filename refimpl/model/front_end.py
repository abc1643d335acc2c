"""From audio to the features that a layout names."""

from ...autograd import Tensor, ops
from ...autograd.runtime import to_host
from ..layout import Layout
from ..plus.echoes import echo_profiles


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
