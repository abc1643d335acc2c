"""The joints' distances and their gradient, in one pass over the matched slots."""

import numpy as np

from ...autograd import Array
from ...autograd.ops.losses import SOFTENING
from ...autograd.ops.matching import ABSENT
from ...autograd.tensor import Result
from .gil import leave_python, rejoin_python
from .jit import dense, helper, kernel


def joint_distance(
    poses: Array, *, targets: Array, slots: Array, count: Array, root: tuple[int, int]
) -> Result:
    windows, _, frames, coordinates = poses.shape
    if targets.shape != (windows, frames, slots.shape[1], coordinates) or len(slots) != windows:
        raise ValueError(f"targets of shape {targets.shape} do not fit poses of {poses.shape}")
    if 3 * max(root) >= coordinates or slots.max(initial=0) >= poses.shape[1]:
        raise ValueError(f"the root or the slots do not fit poses of {poses.shape}")
    slopes = np.zeros_like(poses, order="C")
    total = _distances(dense(poses), dense(targets), slots, *root, slopes)
    return np.float32(3 * total) / count, lambda dy: (slopes * (3 * dy / count),)


@kernel
def _distances(
    poses: Array, targets: Array, slots: Array, first: int, second: int, slopes: Array
) -> float:
    leave_python()
    total, root, droot = 0.0, np.empty(3, np.float32), np.empty(3, np.float32)
    for window, person, frame in np.ndindex(len(slots), slots.shape[1], poses.shape[2]):
        slot = slots[window, person]
        if slot == ABSENT:
            continue
        pose, truth = poses[window, slot, frame], targets[window, frame, person]
        slope = slopes[window, slot, frame]
        rooted = _known(truth, 3 * first) & _known(truth, 3 * second)
        for i in range(3):
            a, b = 3 * first + i, 3 * second + i
            root[i], droot[i] = (pose[a] - truth[a] + pose[b] - truth[b]) / 2, 0
        for at in range(0, len(pose), 3):
            if not _known(truth, at):
                continue
            absolute, relative = np.float32(SOFTENING), np.float32(SOFTENING)
            for i in range(3):
                error = pose[at + i] - truth[at + i]
                absolute += error * error
                relative += (error - root[i]) * (error - root[i])
            absolute, relative = np.sqrt(absolute), np.sqrt(relative)
            total += absolute + (relative if rooted else 0)
            for i in range(3):
                error = pose[at + i] - truth[at + i]
                from_root = (error - root[i]) / relative if rooted else np.float32(0)
                slope[at + i] = error / absolute + from_root
                droot[i] += from_root / 2
        for i in range(3):
            slope[3 * first + i] -= droot[i]
            slope[3 * second + i] -= droot[i]
    rejoin_python()
    return total


@helper
def _known(truth: Array, at: int) -> bool:
    return not np.isnan(truth[at] + truth[at + 1] + truth[at + 2])
