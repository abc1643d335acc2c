"""The matching and the loss. `truth` is in metres, as in the case."""

from functools import reduce

import numpy as np

from ....autograd import Array, Tensor, ops
from ....autograd.ops.matching import ABSENT, count_known, match, matching_costs
from ...model.loss import CONFIDENCE_WEIGHT
from ...model.network import SoundMHPE
from ..conventions import Conventions


def costs(
    model: SoundMHPE, choices: Conventions, poses: Tensor, logits: Tensor, truth: Tensor
) -> Tensor:
    targets = model.targets(truth.data)
    return Tensor(matching_costs(poses.data, logits.data, targets, _cost_weight(choices)))


def assignment(
    model: SoundMHPE,
    choices: Conventions,
    poses: Tensor,
    logits: Tensor,
    truth: Tensor,
    table: Tensor,
) -> Tensor:
    slots = match(poses.data, logits.data, model.targets(truth.data), _cost_weight(choices))
    if choices.matching != "hungarian":
        for window, present in enumerate(slots != ABSENT):
            slots[window, present] = greedy(table.data[window, present], choices.matching)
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
    model: SoundMHPE,
    choices: Conventions,
    poses: Tensor,
    truth: Tensor,
    slots: Tensor,
    logits: Tensor,
) -> Tensor:
    targets = model.targets(truth.data)
    count = count_known(targets) if choices.pose_reduction == "mean" else np.array(1.0)
    if choices.matching_span == "window":
        return ops.pose_error(poses, targets=targets, slots=slots.data, count=count)
    terms = []
    for frame, matched in enumerate(_match_frames(poses.data, logits.data, targets)):
        one = poses[:, :, [frame]]
        terms.append(ops.pose_error(one, targets=targets[:, [frame]], slots=matched, count=count))
    return reduce(ops.add, terms)


def confidence_loss(
    model: SoundMHPE,
    choices: Conventions,
    logits: Tensor,
    truth: Tensor,
    slots: Tensor,
    poses: Tensor,
) -> Tensor:
    if choices.matching_span == "window":
        return _entropy(choices, logits, slots.data)
    frames = _match_frames(poses.data, logits.data, model.targets(truth.data))
    terms = [_entropy(choices, logits, matched) for matched in frames]
    return reduce(ops.add, terms) / len(terms)


def loss(choices: Conventions, pose: Tensor, confidence: Tensor) -> Tensor:
    if choices.lambda_on == "pose":
        pose = CONFIDENCE_WEIGHT * pose
    elif choices.lambda_on == "confidence":
        confidence = CONFIDENCE_WEIGHT * confidence
    return pose + confidence


def _cost_weight(choices: Conventions) -> float:
    return CONFIDENCE_WEIGHT if choices.matching_cost == "with-confidence" else 0.0


def _match_frames(poses: Array, logits: Array, targets: Array) -> list[Array]:
    return [
        match(poses[:, :, [frame]], logits, targets[:, [frame]], CONFIDENCE_WEIGHT)
        for frame in range(targets.shape[1])
    ]


def _entropy(choices: Conventions, logits: Tensor, slots: Array) -> Tensor:
    if choices.confidence_input == "double-sigmoid":
        logits = 1 / (1 + ops.exp(-logits))
    if choices.confidence_slots == "matched":
        window, person = np.nonzero(slots != ABSENT)
        logits = logits[window, slots[window, person], None]  # each as a window with one slot
        slots = np.zeros(logits.shape, int)
    count = max(logits.data.size, 1) if choices.confidence_reduction == "mean" else 1
    return ops.confidence_error(logits, slots=slots, count=count)
