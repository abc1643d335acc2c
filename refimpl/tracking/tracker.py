"""Tracked poses from audio that arrives in chunks."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from ...autograd import Array
from ..errors import UserError
from ..evaluation.pairing import THRESHOLD
from ..model.base import PoseModel
from ..model.inference import Estimate
from .identities import Identities
from .refusals import Refusals
from .tracks import Tracks
from .windows import BATCHES, SlidingWindows

LOUDEST = 1000  # 60 dB above full scale, which a float recorder may pass but never by so much


class Tracker:
    """Follows people through one recording, however it is cut into chunks, in constant memory.

    A slot counts as a person if its confidence is above `threshold`. A window gives no rows if
    the probe is not in it (unless `any_sound`), or if its sound is far from what the model was
    trained on (unless `any_room`).

    >>> from soundmhpe.refimpl import SoundMHPE
    >>> tracker = Tracker(SoundMHPE(), threshold=0, any_sound=True)
    >>> tracks = tracker.push(np.zeros((4, 60_000), np.float32))  # 25 frames
    >>> tracks.time[0], tracks.pose.shape  # 15 slots in each of 8 frames
    (np.float64(0.825), (120, 21, 3))
    >>> tracker.finish().pose.shape, tracker.frames
    ((15, 21, 3), range(16, 25))
    """

    def __init__(
        self,
        model: PoseModel,
        *,
        threshold: float = THRESHOLD,
        any_room: bool = False,
        any_sound: bool = False,
    ) -> None:
        self.model, self.threshold = model, threshold
        self.refusals = Refusals(model, any_room=any_room, any_sound=any_sound)
        self._windows = SlidingWindows(model, self.refusals)
        self._identities = Identities(model.layout.fps, threshold)
        self._finished = False

    @property
    def frames(self) -> range:
        """The frames predicted so far. Those before them are only the first window's context."""
        first = self.model.config.frames_in - self.model.config.frames_out
        return range(first, max(self._windows.end, first))

    @property
    def reason(self) -> str | None:
        """Why the latest window was refused; None if it was not."""
        return self.refusals.reason

    @property
    def people(self) -> int:
        """The number of tracks so far."""
        return self._identities.people

    @property
    def fastest_chunk(self) -> int:
        """The number of samples that makes a full batch."""
        return BATCHES[0] * self._windows.hop * self._windows.per_frame

    def push(self, audio: ArrayLike) -> Tracks:
        """The rows that the next (channels, samples) complete, which may be none.

        The audio is AmbiX at the model's sample rate, with full scale at 1. It is copied. A chunk
        that is refused leaves the tracker as it was.
        """
        return self._tracks(self._windows.push(self._checked(np.asarray(audio))))

    def finish(self) -> Tracks:
        """End the recording, and return the rows of its last whole frames."""
        self._finished = True
        return self._tracks(self._windows.finish())

    def stream(self, chunks: Iterable[ArrayLike]) -> Iterator[Tracks]:
        """`push` each chunk, then `finish`."""
        yield from map(self.push, chunks)
        yield self.finish()

    def _tracks(self, batches: Iterable[tuple[Array, Estimate]]) -> Tracks:
        parts = [self._identities.update(ends, estimate) for ends, estimate in batches]
        return Tracks.join(parts) if parts else Tracks.empty(len(self.model.layout.skeleton.joints))

    def _checked(self, audio: Array) -> Array:
        channels = self.model.layout.audio_channels
        if self._finished:
            raise UserError("this recording is finished: make a new Tracker for the next")
        if audio.ndim != 2 or len(audio) != channels:
            hint = ": transpose it" if audio.shape[1:] == (channels,) else ""
            raise UserError(f"a chunk must be ({channels}, samples), not {audio.shape}{hint}")
        if audio.dtype.kind != "f":
            raise UserError(f"a chunk must be floating-point, not {audio.dtype}: scale it to ±1")
        if not (audio.min(initial=0) >= -LOUDEST and audio.max(initial=0) <= LOUDEST):
            index = np.argmin((np.abs(audio) <= LOUDEST).all(0))
            seconds = (self._windows.heard + index) / self.model.layout.mel_scales[0].sample_rate
            raise UserError(
                f"at {seconds:.3f} s the audio is NaN, infinite or far beyond full scale, ±1"
            )
        return audio
