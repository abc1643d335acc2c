"""A pose loss that measures what the metrics do: distances between joints, not their squares."""

import numpy as np

from ..backend import Array
from ..tensor import Operation, Result
from .matching import ABSENT

SOFTENING = 1e-3  # added to a squared distance, whose root would have no gradient at 0


@Operation
def joint_distance(
    poses: Array, *, targets: Array, slots: Array, count: Array, root: tuple[int, int]
) -> Result:
    """The mean distance of known joints from their slots', plus the same relative to the root.

    The root is the midpoint of two joints, which may be the same. Other arguments are as for
    `pose_error`, so `count` is of coordinates, three to a joint.
    """
    window, person = np.nonzero(slots != ABSENT)
    matched = window, slots[window, person]
    shape = (len(window), poses.shape[2], poses.shape[3] // 3, 3)
    truth = targets[window, :, person].reshape(shape)
    known = np.asarray(~np.isnan(truth).any(-1, keepdims=True))
    errors = np.where(known, poses[matched].reshape(shape) - truth, 0)
    first, second = (slice(joint, joint + 1) for joint in root)
    relative = errors - (errors[:, :, first] + errors[:, :, second]) / 2

    offsets = np.stack([errors, relative])
    counted = np.stack([known, known & known[:, :, first] & known[:, :, second]])
    lengths = np.sqrt(np.vecdot(offsets, offsets)[..., None] + SOFTENING)

    def backward(dy: Array) -> tuple[Array]:
        derrors, drelative = offsets * (counted / lengths * (3 * dy / count))
        derrors += drelative
        droot = drelative.sum(2, keepdims=True) / 2
        derrors[:, :, first] -= droot
        derrors[:, :, second] -= droot
        dposes = np.zeros_like(poses)
        dposes[matched] = derrors.reshape(len(window), *poses.shape[2:])
        return (dposes,)

    return 3 * np.sum(lengths * counted) / count, backward
