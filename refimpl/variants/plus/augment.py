"""More training data from the same echo profiles: mirror images, and other rooms."""

from dataclasses import replace

import numpy as np

from ....autograd import Array
from ...data.dataset import Dataset, lay_out
from ...data.fill import Filler, allocate
from ...features.echoes import MIRROR_SIGNS, STILL

ACROSS = np.array([1, -1, 1], np.float32)  # the mirror stands across y, where people do on average
REVERBERATION = (0.005, 0.04)  # in a bin; about 0.015 where half of the sound is diffuse


def augmented(data: Dataset, *, mirror: bool, rooms: int) -> Dataset:
    """A copy of `data`'s takes, one in `rooms` again elsewhere, then all those in a `mirror`.

    A mirror image is marked as such, so a rig that is not symmetric is not mislearnt. Another room
    is noise on the still sound, which teaches the model to trust that only in the room it knows.
    """
    layout, (scale,), (profiles,) = data.layout, data.layout.scales, data.features
    sources = [(take, False) for take in data.takes]
    sources += [(take, True) for take in (data.takes[::rooms] if rooms else ())]
    copies = [(*source, image) for image in (False, True)[: 1 + mirror] for source in sources]
    takes = lay_out(layout, [(t.name, t.group, t.frames, t.people) for t, _, _ in copies])
    result = allocate(layout, takes)
    filler = Filler(layout, result.features, result.poses)
    opposite = layout.skeleton.indices(*map(_opposite, layout.skeleton.joints))
    middles = data.poses[[take.start + take.frames // 2 for take in data.takes if take.frames]]
    shift = 2 * np.nansum(middles[..., 1]) / max(np.isfinite(middles[..., 1]).sum(), 1)
    random = np.random.default_rng(0)
    for (take, elsewhere, image), target in zip(copies, takes, strict=True):
        rows = profiles[scale.rows(take.start) : scale.rows(take.start + take.frames)]
        poses = data.poses[take.start : take.start + take.frames, : take.people]
        if elsewhere:
            rows = _in_other_rooms(rows, random)
        if image:
            rows = rows * MIRROR_SIGNS[:, None]
            poses = poses[:, :, opposite] * ACROSS + [0, shift, 0]
        filler.put_features(target.start, take.frames, [rows])
        filler.put_poses(target, poses)
    return replace(result, simulated=data.simulated)


def _in_other_rooms(rows: Array, random: np.random.Generator) -> Array:
    """A long take moves on to a new room every few seconds, so that there are many."""
    moved = rows.copy()
    for stay in np.array_split(moved[:, STILL], 1 + len(rows) // 24):
        stay += random.normal(0, random.uniform(*REVERBERATION), stay.shape[1:])
    return moved


def _opposite(joint: str) -> str:
    return joint.replace("Left", "Right") if "Left" in joint else joint.replace("Right", "Left")
