"""The loss on the joints' distances. It is float32, whatever the predictions are."""

import math
from typing import NamedTuple

from ...autograd import Array
from ...autograd.ops.distance import SOFTENING
from ...autograd.tensor import Result
from .device import WARP, Grid
from .gpu import Gpu
from .matching import Sizes
from .source import FLOAT32
from .sums import total


class Root(NamedTuple):
    first: int
    second: int


def joint_distance(
    gpu: Gpu, poses: Array, *, targets: Array, slots: Array, count: Array, root: tuple[int, int]
) -> Result:
    sizes = Sizes.of(poses, targets)
    if slots.shape != (len(poses), sizes.people) or 3 * max(root) >= sizes.coordinates:
        raise ValueError(f"slots of {slots.shape} or the root do not fit {targets.shape}")
    kernels = gpu.module("distance", Real=poses.dtype)
    grid = Grid(math.prod(poses.shape[:3]), WARP)
    problem = (poses, targets, slots, count, sizes, Root(*root), SOFTENING)

    def backward(dy: Array) -> tuple[Array]:
        dposes = gpu.empty(poses.shape, poses.dtype)
        kernels.launch("joint_distance_backward", grid, dposes, dy, *problem)
        return (dposes,)

    shares = gpu.empty((grid.blocks,), FLOAT32)
    kernels.launch("joint_distances", grid, shares, *problem)
    loss, _ = total(gpu, shares)
    return loss, backward
