"""Twice the training data: each take, and its mirror image from left to right.

The image's echo profiles are marked as such, so a rig that is not symmetric is not mislearnt.
"""

from dataclasses import replace

import numpy as np

from ..data.dataset import Dataset, lay_out
from ..data.fill import Filler, allocate
from .echoes import MIRROR_SIGNS

ACROSS = np.array([1, -1, 1], np.float32)  # the mirror is the plane y = 0


def with_mirror_images(data: Dataset) -> Dataset:
    """A copy of `data`'s takes of echo profiles, followed by their images."""
    layout, (scale,), (profiles,) = data.layout, data.layout.scales, data.features
    opposite = layout.skeleton.indices(*map(_opposite, layout.skeleton.joints))
    takes = lay_out(layout, 2 * [(t.name, t.group, t.frames, t.people) for t in data.takes])
    both = allocate(layout, takes)
    filler = Filler(layout, both.features, both.poses)
    for take, own, image in zip(data.takes, takes, takes[len(data.takes) :], strict=False):
        rows = profiles[scale.rows(take.start) : scale.rows(take.start + take.frames)]
        poses = data.poses[take.start : take.start + take.frames, : take.people]
        filler.put_features(own.start, take.frames, [rows])
        filler.put_poses(own, poses)
        filler.put_features(image.start, take.frames, [rows * MIRROR_SIGNS[:, None]])
        filler.put_poses(image, poses[:, :, opposite] * ACROSS)
    return replace(both, simulated=data.simulated)


def _opposite(joint: str) -> str:
    return joint.replace("Left", "Right") if "Left" in joint else joint.replace("Right", "Left")
