"""The loss, L = L_pose + λ·L_c, after Hungarian matching."""

from typing import NamedTuple

from ...autograd import Array, Backend, Tensor, ops
from ...autograd.ops.matching import count_known, match
from .decoder import Prediction

CONFIDENCE_WEIGHT = 0.5  # λ


class BatchSize(NamedTuple):
    """What the two means divide by."""

    coordinates: Array
    windows: int

    @classmethod
    def of(cls, targets: Array, backend: Backend) -> "BatchSize":
        return cls(backend.implementation(count_known)(targets), len(targets))


def set_loss(prediction: Prediction, targets: Array, whole: BatchSize | None = None) -> Tensor:
    """`targets` are (windows, N_out, people, joints × 3), standardised, NaN where unknown.

    If these windows are part of a batch, `whole` is its size, and the parts' losses add up.
    """
    whole = whole or BatchSize.of(targets, prediction.poses.backend)
    slots, confidence = match_people(prediction, targets, whole)
    pose = ops.pose_error(prediction.poses, targets=targets, slots=slots, count=whole.coordinates)
    return pose + CONFIDENCE_WEIGHT * confidence


def match_people(prediction: Prediction, targets: Array, whole: BatchSize) -> tuple[Array, Tensor]:
    """Each person's slot, and L_c: the error of the confidences that a slot has a person."""
    poses, logits = prediction
    slots = poses.backend.implementation(match)(poses.data, logits.data, targets, CONFIDENCE_WEIGHT)
    return slots, ops.confidence_error(logits, slots=slots, count=whole.windows * logits.shape[1])
