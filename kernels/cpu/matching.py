"""The matching's costs in one pass, for the people who are present. SciPy assigns them."""

import math

import numpy as np

from ...autograd import Array
from ...autograd.ops.matching import assign
from .gil import leave_python, rejoin_python
from .jit import dense, kernel


def match(poses: Array, logits: Array, targets: Array, confidence_weight: float) -> Array:
    windows, frames, _, coordinates = targets.shape
    if poses.shape != (*logits.shape, frames, coordinates) or len(poses) != windows:
        raise ValueError(f"{poses.shape}, {logits.shape} and {targets.shape} do not fit each other")
    return assign(*_costs(dense(poses), dense(logits), dense(targets), confidence_weight))


@kernel
def _costs(poses: Array, logits: Array, targets: Array, weight: float) -> tuple[Array, Array]:
    leave_python()
    windows, frames, people, coordinates = targets.shape
    costs = np.zeros((windows, people, logits.shape[1]))
    present = np.zeros((windows, people), np.bool_)
    for window, person in np.ndindex(windows, people):
        known = 0
        for frame in range(frames):
            for i in range(coordinates):
                known += not np.isnan(targets[window, frame, person, i])
        present[window, person] = known > 0
        for slot in range(logits.shape[1] if known else 0):
            squares = np.float32(0)
            for frame in range(frames):
                truth, pose = targets[window, frame, person], poses[window, slot, frame]
                for i in range(coordinates):
                    error = pose[i] - truth[i]
                    squares += np.float32(0) if np.isnan(truth[i]) else error * error
            confidence = 1 / (1 + math.exp(-logits[window, slot]))
            costs[window, person, slot] = squares / known - weight * confidence
    rejoin_python()
    return costs, present
