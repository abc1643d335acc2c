"""What a data set's features and poses look like. A model is built for one layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from ..autograd.ops import MelScale
from .errors import UserError
from .features.front_ends import FRONT_ENDS, FrontEnd
from .features.response import ROW
from .recording import CHANNELS, FPS, SAMPLE_RATE, SAMPLES_PER_FRAME
from .schema import Within, require_limits
from .skeleton import AMP_SKELETON, Skeleton

BANDS = 128  # B, for a window of L; it scales with the window
LARGEST_FILTERBANK = 100_000_000  # bands × window; the paper's largest is 4,915,200


@dataclass(frozen=True)
class Scale:
    """One stream of features (rows, channels, `width`), with a row every `frames` pose frames."""

    frames: Annotated[float, Within(0.0001, 10_000)]
    width: Annotated[int, Within(1, 1_000_000)]

    def __post_init__(self) -> None:
        require_limits(self)

    def rows(self, frames: int) -> int:
        return round(frames / self.frames)


@dataclass(frozen=True)
class Layout:
    """With a `sample_rate`, the features are made from audio at that rate, by `front_end`.

    If `levelled`, the audio passes `features.levelling` first.
    """

    skeleton: Skeleton
    fps: Annotated[float, Within(0.001, 100_000)]
    channels: Annotated[int, Within(1, 100_000)]
    scales: Annotated[tuple[Scale, ...], Within(1, 100)]
    sample_rate: Annotated[int | None, Within(1, 10_000_000)] = None
    front_end: str = "log-mel"
    levelled: bool = False

    def __post_init__(self) -> None:
        require_limits(self)
        if self.front_end not in [*FRONT_ENDS]:
            raise UserError(
                f"there is no front end {self.front_end!r}: use {', '.join(FRONT_ENDS)}"
            )
        if (self.levelled or self.transform.on_host) and not self.hears_our_probe:
            raise UserError(f"these features need audio at {SAMPLE_RATE} Hz and {FPS} fps")
        for scale in self.mel_scales if self.sample_rate else ():
            require_filterbank(scale)

    @property
    def transform(self) -> FrontEnd:
        return FRONT_ENDS[self.front_end]

    @property
    def hears_our_probe(self) -> bool:
        """Whether its rates are those that the probe and its analysis are made for."""
        return (self.sample_rate, self.fps) == (SAMPLE_RATE, FPS)

    @property
    def on_host(self) -> bool:
        """Whether any step from audio to features is not an operation."""
        return self.levelled or bool(self.transform.on_host)

    @property
    def longest(self) -> int:
        """The index of the scale with the longest rows."""
        return max(range(len(self.scales)), key=lambda index: self.scales[index].frames)

    @property
    def stretch(self) -> int:
        """The frames after which every scale starts a row."""
        return math.lcm(*(math.ceil(scale.frames) for scale in self.scales))

    @property
    def stride(self) -> int:
        """Windows start on multiples of this many frames."""
        return math.lcm(self.stretch, ROW // SAMPLES_PER_FRAME if self.levelled else 1)

    @property
    def coordinates(self) -> int:
        return 3 * len(self.skeleton.joints)

    @property
    def audio_channels(self) -> int:
        return CHANNELS if self.transform.ambisonic else self.channels

    def tokens(self, frames: int) -> int:
        """In so many frames: one for each row and channel of each scale."""
        return self.channels * sum(scale.rows(frames) for scale in self.scales)

    @property
    def mel_scales(self) -> tuple[MelScale, ...]:
        if self.sample_rate is None:
            raise UserError("this model takes features, not audio")
        per_frame = self.sample_rate / self.fps
        return tuple(
            MelScale(self.sample_rate, round(scale.frames * per_frame), scale.width)
            for scale in self.scales
        )


def require_filterbank(scale: MelScale) -> None:
    sizes = scale.sample_rate, scale.window, scale.mels
    if min(sizes) < 1 or scale.window * scale.mels > LARGEST_FILTERBANK:
        raise UserError(
            "sample_rate, window and mels must be positive, "
            f"and window × mels at most {LARGEST_FILTERBANK:,}: they are {sizes}"
        )


def audio_layout(windows: Sequence[float], front_end: str = "log-mel") -> Layout:
    """The paper's recordings, through STFT `windows` given in units of L."""
    chosen = FRONT_ENDS[front_end]
    scales = tuple(Scale(k, chosen.width or round(k * BANDS)) for k in windows)
    return Layout(AMP_SKELETON, FPS, chosen.channels, scales, SAMPLE_RATE, front_end)


AMP_LAYOUT = audio_layout((1, 2, 4))
