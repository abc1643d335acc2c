"""From audio to the features that a layout names."""

from ...autograd import Tensor, ops
from ..layout import Layout


def front_end(audio: Tensor, layout: Layout) -> list[Tensor]:
    """(..., channels, samples) to (..., rows, channels, width) for each scale."""
    return [ops.log_mel(audio, scale=scale) for scale in layout.mel_scales]
