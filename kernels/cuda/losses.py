"""The terms of the losses. All are float32, whatever the predictions are."""

import math
from typing import Any, NamedTuple

from ...autograd import Array
from ...autograd.ops.losses import FOCAL_ALPHA, SOFTENING
from ...autograd.tensor import Backward, Result
from .device import WARP, Grid
from .gpu import Gpu, Module
from .matching import Sizes
from .source import FLOAT32
from .sums import total


class Root(NamedTuple):
    first: int
    second: int


def pose_error(gpu: Gpu, poses: Array, *, targets: Array, slots: Array, count: Array) -> Result:
    problem = (poses, targets, slots, count, _pose_sizes(poses, targets, slots))
    kernels, shares = gpu.module("losses", Real=poses.dtype), gpu.empty(slots.shape, FLOAT32)
    kernels.launch("pose_errors", Grid(shares.size, WARP), shares, *problem)
    return total(gpu, shares)[0], _elementwise(kernels, "pose_error_backward", poses, *problem)


def confidence_error(gpu: Gpu, logits: Array, *, slots: Array, count: int) -> Result:
    problem = (logits, slots, *_logit_sizes(logits, slots), count)
    kernels, loss = gpu.module("losses", Real=logits.dtype), gpu.empty((), FLOAT32)
    kernels.launch("confidence_error", Grid(1), logits.size, loss, *problem)
    return loss, _elementwise(kernels, "confidence_error_backward", logits, *problem)


def focal_error(gpu: Gpu, logits: Array, *, slots: Array, count: Array, per_person: int) -> Result:
    problem = (logits, slots, *_logit_sizes(logits, slots), count, per_person, FOCAL_ALPHA)
    kernels = gpu.module("losses", Real=logits.dtype)
    shares, slopes = (gpu.empty(logits.shape, FLOAT32) for _ in range(2))
    kernels.each_pack("focal_shares", logits.size, shares, slopes, *problem)
    return total(gpu, shares)[0], _elementwise(kernels, "focal_backward", logits, slopes)


def joint_distance(
    gpu: Gpu, poses: Array, *, targets: Array, slots: Array, count: Array, root: tuple[int, int]
) -> Result:
    sizes = _pose_sizes(poses, targets, slots)
    if 3 * max(root) >= sizes.coordinates:
        raise ValueError(f"the root {root} does not fit targets of {targets.shape}")
    kernels = gpu.module("distance", Real=poses.dtype)
    grid = Grid(math.prod(poses.shape[:3]), WARP)
    problem = (poses, targets, slots, count, sizes, Root(*root), SOFTENING)

    def backward(dy: Array) -> tuple[Array]:
        dposes = gpu.empty(poses.shape, poses.dtype)
        kernels.launch("joint_distance_backward", grid, dposes, dy, *problem)
        return (dposes,)

    shares = gpu.empty((grid.blocks,), FLOAT32)
    kernels.launch("joint_distances", grid, shares, *problem)
    return total(gpu, shares)[0], backward


def _elementwise(kernels: Module, name: str, x: Array, *arguments: Any) -> Backward:
    """A backward pass with a thread for each element of `x`."""

    def backward(dy: Array) -> tuple[Array]:
        dx = kernels.gpu.empty(x.shape, x.dtype)
        kernels.each_pack(name, x.size, dx, dy, *arguments)
        return (dx,)

    return backward


def _pose_sizes(poses: Array, targets: Array, slots: Array) -> Sizes:
    sizes = Sizes.of(poses, targets)
    if slots.shape != (len(poses), sizes.people):
        raise ValueError(f"slots of shape {slots.shape} do not fit targets of {targets.shape}")
    return sizes


def _logit_sizes(logits: Array, slots: Array) -> tuple[int, int]:
    """The numbers of people and of slots."""
    if len(slots) != len(logits):
        raise ValueError(f"slots of shape {slots.shape} do not fit logits of {logits.shape}")
    return slots.shape[1], logits.shape[1]
