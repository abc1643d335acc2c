"""Numbers from outside, checked and made float32."""

import numpy as np

from ...autograd import Array
from ..errors import UserError


def as_float32(values: Array, what: str) -> Array:
    """Real numbers as float32, where those out of its range become infinite."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise UserError(f"{what} must be real numbers, not {array.dtype}")
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False)


def checked_poses(values: Array, joints: int, source: str) -> Array:
    """As float32 (frames, people, `joints`, 3). A joint that lacks one coordinate is lost.

    A person who is all zeros is absent, as some data sets store it.
    """
    poses = as_float32(values, f"{source}: the poses")
    if poses.shape[2:] != (joints, 3):
        raise UserError(
            f"{source}: the poses have shape {poses.shape}, not (frames, people, {joints}, 3)"
        )
    if (infinite := np.isinf(poses)).any():
        frame = np.argwhere(infinite)[0, 0]
        raise UserError(f"{source}: a joint is infinite in frame {frame}; a lost joint is NaN")
    if (absent := ~poses.any(axis=(2, 3), keepdims=True)).any():
        poses = np.where(absent, np.nan, poses)
    lost = np.isnan(poses)
    if (lost[..., 1:] == lost[..., :1]).all():  # as usual, which spares a copy
        return poses
    return np.where(lost.any(-1, keepdims=True), np.nan, poses)
