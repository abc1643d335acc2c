"""The matching and the loss. `truth` is in metres, as in the case."""

from functools import reduce

import numpy as np
from scipy.special import expit

from ....autograd import Array, Operation, Tensor, ops
from ....autograd.ops.matching import ABSENT, count_known, match, matching_costs
from ....autograd.tensor import Result
from ...model.loss import CONFIDENCE_WEIGHT
from ...model.network import SoundMHPE
from ..conventions import Conventions


def costs(
    model: SoundMHPE, way: Conventions, poses: Tensor, logits: Tensor, truth: Tensor
) -> Tensor:
    targets = model.targets(truth.data)
    return Tensor(matching_costs(poses.data, logits.data, targets, _cost_weight(way)))


def assignment(
    model: SoundMHPE, way: Conventions, poses: Tensor, logits: Tensor, truth: Tensor, table: Tensor
) -> Tensor:
    slots = match(poses.data, logits.data, model.targets(truth.data), _cost_weight(way))
    if way.matching != "hungarian":
        for window, present in enumerate(slots != ABSENT):
            slots[window, present] = greedy(table.data[window, present], way.matching)
    return Tensor(slots)


def greedy(table: Array, matching: str) -> Array:
    """The slot of each person, from costs (people, slots)."""
    table, slots = table.copy(), np.zeros(len(table), int)
    for turn in range(len(table)):
        person = turn if matching == "in-order" else int(table.min(axis=1).argmin())
        slots[person] = table[person].argmin()
        table[person] = table[:, slots[person]] = np.inf
    return slots


def pose_loss(
    model: SoundMHPE, way: Conventions, poses: Tensor, truth: Tensor, slots: Tensor, logits: Tensor
) -> Tensor:
    targets = model.targets(truth.data)
    count = count_known(targets) if way.pose_reduction == "mean" else np.array(1.0)
    if way.matching_span == "window":
        return ops.pose_error(poses, targets=targets, slots=slots.data, count=count)
    terms = []
    for frame, matched in enumerate(_match_frames(poses.data, logits.data, targets)):
        one = ops.select(poses, axis=2, start=frame, stop=frame + 1)
        terms.append(ops.pose_error(one, targets=targets[:, [frame]], slots=matched, count=count))
    return reduce(ops.add, terms)


def confidence_loss(
    model: SoundMHPE, way: Conventions, logits: Tensor, truth: Tensor, slots: Tensor, poses: Tensor
) -> Tensor:
    if way.matching_span == "window":
        return _entropy(way, logits, slots.data)
    frames = _match_frames(poses.data, logits.data, model.targets(truth.data))
    terms = [_entropy(way, logits, matched) for matched in frames]
    return 1 / len(terms) * reduce(ops.add, terms)


def loss(way: Conventions, pose: Tensor, confidence: Tensor) -> Tensor:
    if way.lambda_on == "pose":
        pose = CONFIDENCE_WEIGHT * pose
    elif way.lambda_on == "confidence":
        confidence = CONFIDENCE_WEIGHT * confidence
    return pose + confidence


def _cost_weight(way: Conventions) -> float:
    return CONFIDENCE_WEIGHT if way.matching_cost == "with-confidence" else 0.0


def _match_frames(poses: Array, logits: Array, targets: Array) -> list[Array]:
    return [
        match(poses[:, :, [frame]], logits, targets[:, [frame]], CONFIDENCE_WEIGHT)
        for frame in range(targets.shape[1])
    ]


def _entropy(way: Conventions, logits: Tensor, slots: Array) -> Tensor:
    if way.confidence_input == "double-sigmoid":
        logits = _sigmoid(logits)
    if way.confidence_slots == "matched":
        window, person = np.nonzero(slots != ABSENT)
        logits = _column(logits, where=(window, slots[window, person]))
        slots = np.zeros(logits.shape, int)
    count = max(logits.data.size, 1) if way.confidence_reduction == "mean" else 1
    return ops.confidence_error(logits, slots=slots, count=count)


@Operation
def _sigmoid(x: Array) -> Result:
    y = expit(x)
    return y, lambda dy: (dy * y * (1 - y),)


@Operation
def _column(x: Array, *, where: tuple[Array, Array]) -> Result:
    """The chosen logits, each as a window with one slot."""

    def backward(dy: Array) -> tuple[Array]:
        dx = np.zeros_like(x)
        np.add.at(dx, where, dy[:, 0])
        return (dx,)

    return x[where][:, None], backward
