"""From audio to the features that a layout names."""

from ...autograd import Tensor, ops
from ..layout import Layout


def front_end(audio: Tensor, layout: Layout) -> list[Tensor]:
    """(..., channels, samples) to (..., rows, channels, width) for each scale."""
    if layout.front_end == "intensity":
        return [_with_intensity(audio, scale) for scale in layout.mel_scales]
    return [ops.log_mel(audio, scale=scale) for scale in layout.mel_scales]


def _with_intensity(audio: Tensor, scale: ops.MelScale) -> Tensor:
    parts = ops.log_mel(audio, scale=scale), ops.mel_intensity(audio, scale=scale)
    return ops.concatenate(*parts, axis=-2)
