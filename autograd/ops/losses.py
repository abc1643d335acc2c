"""The terms of the losses, given the `slots` that `match` assigned. The paper has the first two.

Each is a sum divided by a `count` for the whole batch, so the parts of a split batch add up.
"""

import numpy as np
from scipy.special import expit

from ..backend import Array
from ..tensor import Operation, Result
from .matching import ABSENT

FOCAL_ALPHA = 0.25  # a matched slot's weight; the others have the rest
SOFTENING = 1e-3  # added to a squared distance, whose root would have no gradient at 0


@Operation
def pose_error(poses: Array, *, targets: Array, slots: Array, count: Array) -> Result:
    """Squared error between each person's known coordinates and their slot's."""
    window, person = np.nonzero(slots != ABSENT)
    matched = window, slots[window, person]
    truth = targets[window, :, person]
    errors = np.where(np.isnan(truth), 0, poses[matched] - truth)

    def backward(dy: Array) -> tuple[Array]:
        dposes = np.zeros_like(poses)
        dposes[matched] = errors * (2 * dy / count)
        return (dposes,)

    return np.sum(errors**2) / count, backward


@Operation
def confidence_error(logits: Array, *, slots: Array, count: int) -> Result:
    """Binary cross-entropy of the confidences: 1 for a matched slot, 0 for the rest."""
    matched = _matched(logits, slots)
    entropy = np.logaddexp(0, logits) - matched * logits
    return entropy.sum() / count, lambda dy: ((expit(logits) - matched) * (dy / count),)


@Operation
def focal_error(logits: Array, *, slots: Array, count: Array, per_person: int) -> Result:
    """The focal loss (Lin et al., 2017) with γ = 2: cross-entropy, times the confidence's error².

    The sum is divided by the whole batch's people, taken as `count / per_person` but at least 1.
    """
    matched = _matched(logits, slots)
    sign = np.where(matched, -1, 1).astype(logits.dtype)
    weight = np.where(matched, FOCAL_ALPHA, 1 - FOCAL_ALPHA).astype(logits.dtype)
    weight /= np.maximum(count / per_person, 1)
    wrong, entropy = expit(sign * logits), np.logaddexp(0, sign * logits)

    def backward(dy: Array) -> tuple[Array]:
        return (dy * sign * weight * wrong**2 * (2 * (1 - wrong) * entropy + wrong),)

    return np.sum(weight * wrong**2 * entropy), backward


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


def _matched(logits: Array, slots: Array) -> Array:
    """(windows, slots): whether a person was assigned to the slot."""
    return np.asarray(np.any(slots[:, :, None] == np.arange(logits.shape[1]), axis=1))
