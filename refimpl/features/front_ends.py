"""The ways from audio to features. A `Layout` names one."""

from collections.abc import Callable
from dataclasses import dataclass

from ...autograd import Array, Tensor, ops
from ...autograd.runtime import to_host
from ..recording import CHANNELS
from . import echoes


@dataclass(frozen=True)
class FrontEnd:
    """From (..., channels, samples) to (..., rows, `channels`, width), for one window's length.

    It is made of `operations`, which run on any device and have gradients, or else by a NumPy
    function `on_host`.
    """

    caption: str  # of a picture of its first channel
    channels: int
    operations: Callable[[Tensor, ops.MelScale], Tensor] | None = None
    on_host: Callable[[Array], Array] | None = None
    width: int | None = None  # if it is not the number of mel bands
    ambisonic: bool = True  # or each channel of any number is treated alone

    def __call__(self, audio: Tensor, scale: ops.MelScale) -> Tensor:
        if self.operations:
            return self.operations(audio, scale)
        assert self.on_host
        backend = audio.backend
        features = self.on_host(backend.implementation(to_host)(audio.data))
        return Tensor(backend.array(features, audio.data.dtype), backend)


def _log_mel(audio: Tensor, scale: ops.MelScale) -> Tensor:
    return ops.log_mel(audio, scale=scale)


def _with_intensity(audio: Tensor, scale: ops.MelScale) -> Tensor:
    return ops.concatenate(_log_mel(audio, scale), ops.mel_intensity(audio, scale=scale), axis=-2)


FRONT_ENDS = {
    "log-mel": FrontEnd("Log-mel spectrogram, W", CHANNELS, _log_mel, ambisonic=False),
    "intensity": FrontEnd("Log-mel spectrogram, W", CHANNELS + 3, _with_intensity),
    "echoes-and-bass": FrontEnd(
        "Moving echoes, by delay", 29, on_host=echoes.echoes_and_bass, width=echoes.ECHO_BINS
    ),
    "echoes": FrontEnd(
        "Moving echoes, by delay", 14, on_host=echoes.echo_profiles, width=echoes.ECHO_BINS
    ),
}
