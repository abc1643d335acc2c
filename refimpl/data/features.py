"""A data set from the features of any sensor."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..formats.arrays import as_float32, checked_poses
from ..layout import Layout
from .dataset import Dataset, lay_out
from .fill import Filler, allocate


@dataclass(frozen=True, eq=False)
class Recording:
    """One unbroken take. Takes that share a subject share a `group`."""

    name: str
    group: str
    features: Sequence[Array]  # (rows, channels, width) for each of the layout's scales
    poses: Array  # (frames, people, joints, 3): metres, z up, NaN where lost or absent


def from_features(layout: Layout, takes: Iterable[Recording]) -> Dataset:
    """The takes laid end to end in memory, as float32, each cut to a multiple of `layout.stride`.

    >>> from ..layout import Scale
    >>> from ..skeleton import AMP_SKELETON
    >>> layout = Layout(AMP_SKELETON, fps=10, channels=2, scales=(Scale(frames=1, width=64),))
    >>> take = Recording("walk", "A", [np.zeros((300, 2, 64))], np.zeros((300, 1, 21, 3)))
    >>> from_features(layout, [take]).minutes
    0.5
    """
    recordings = [_checked(take, layout) for take in takes]
    if not recordings:
        raise UserError("a data set needs at least one take")
    sizes = [(take.name, take.group, len(take.poses), take.poses.shape[1]) for take in recordings]
    data = allocate(layout, lay_out(layout, sizes))
    filler = Filler(layout, data.features, data.poses)
    for take, recording in zip(data.takes, recordings, strict=True):
        filler.put_features(take.start, take.frames, recording.features)
        filler.put_poses(take, recording.poses)
    return data


def _checked(take: Recording, layout: Layout) -> Recording:
    source = f"take {take.name!r}"
    poses = checked_poses(take.poses, len(layout.skeleton.joints), source)
    if len(take.features) != len(layout.scales):
        raise UserError(
            f"{source}: the features must be a list of one array for each scale, "
            f"so {len(layout.scales)}, not {len(take.features)}"
        )
    features = [as_float32(values, f"{source}: the features") for values in take.features]
    for index, (scale, values) in enumerate(zip(layout.scales, features, strict=True)):
        rows = len(poses) / scale.frames  # a last, partial row may be there or not
        shapes = [(n, layout.channels, scale.width) for n in (math.floor(rows), math.ceil(rows))]
        if values.shape not in shapes:
            raise UserError(
                f"{source}: the features of scale {index} have shape {values.shape}, but "
                f"{len(poses)} frames of poses need (rows, channels, width) = {shapes[0]}"
            )
        if not (finite := np.isfinite(values)).all():
            row = np.argwhere(~finite)[0, 0]
            raise UserError(f"{source}: row {row} of scale {index}'s features is NaN or infinite")
    return Recording(take.name, take.group, features, poses)
