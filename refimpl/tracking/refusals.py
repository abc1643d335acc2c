"""Sound in which a model is not asked for people, since it would answer with made-up ones."""

from collections.abc import Sequence

import numpy as np

from ...autograd import Array
from ..features.response import ROW, hears_probe
from ..model.base import PoseModel
from ..model.inference import Estimate

NO_PROBE = (
    "the probe is not heard, only silence, noise or other sound. Play the file that `soundmhpe "
    "probe` writes. For a model trained on another probe, add --any-sound"
)
UNFAMILIAR = (
    "the sound is far from any that the model was trained on. Check the order of the channels "
    "(--ambisonics), the room and the rig. To predict all the same, add --any-room"
)


class Refusals:
    """Judges windows, and counts those that it refuses by their reason."""

    def __init__(
        self, model: PoseModel, *, any_room: bool = False, any_sound: bool = False
    ) -> None:
        self.layout = model.layout
        self.signature = None if any_room or any_sound else model.signature
        self.needs_probe = self.layout.hears_our_probe and not any_sound
        self.windows, self.counts = 0, {NO_PROBE: 0, UNFAMILIAR: 0}
        self.reason: str | None = None  # for the latest window

    def has_probe(self, window: Array) -> bool:
        """In each 4L of its audio (channels, samples), or else that is not required."""
        return not self.needs_probe or window.shape[1] < ROW or bool(hears_probe(window).all())

    def apply(self, estimate: Estimate, features: Sequence[Array], probed: Array) -> Estimate:
        """`estimate`, with no confidence in the windows that are refused."""
        strange = np.zeros_like(probed)
        if self.signature:
            strange = probed & self.signature.unfamiliar(features[self.layout.longest])
        self.windows += len(probed)
        self.counts[NO_PROBE] += int(np.sum(~probed))
        self.counts[UNFAMILIAR] += int(np.sum(strange))
        self.reason = UNFAMILIAR if strange[-1] else None if probed[-1] else NO_PROBE
        return estimate._replace(confidences=estimate.confidences * (probed & ~strange)[:, None])

    def messages(self) -> list[str]:
        return [
            f"No poses in {count:,} of {self.windows:,} windows: {reason}."
            for reason, count in self.counts.items()
            if count
        ]
