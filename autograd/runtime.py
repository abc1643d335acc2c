"""How a step is run. Each function is the plain way; a backend may have a faster one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .backend import Array

Step = Callable[..., tuple[Array, ...]]
# Adds some windows' gradient to a flat buffer, and returns their part of the loss.
ShardWork = Callable[[slice, Array], Array]


def full(shape: tuple[int, ...], value: float, dtype: np.dtype[Any]) -> Array:
    return np.full(shape, value, dtype)


def to_host(array: Array) -> Array:
    """As a NumPy array. On a GPU this waits for the device, so no step may call it."""
    return array


def fits(size: int) -> bool:
    """Whether the device can hold `size` bytes of data beside a step's own arrays."""
    return True


def gather(rows: Array, first: Array, count: int) -> Array:
    """Windows of `count` rows, starting at each of `first`: (windows, count, ...)."""
    return rows[first[:, None] + np.arange(count)]


def record(step: Step) -> Step:
    """`step`, made ready to be called many times with host arrays of unchanging shapes.

    `step` sees them as device arrays, reads nothing back and returns device arrays. A GPU
    captures its launches once and replays them, so Python values inside it are frozen.
    """
    return step


def map_shards(
    work: Callable[[slice], tuple[Array, ...]], windows: int, window_size: int
) -> tuple[Array, ...]:
    """`work` over slices that cover a batch, its results joined along their first axis.

    `window_size`, the number of values in one window's activation, guides the slices' length.
    """
    return work(slice(0, windows))


def sum_shards(work: ShardWork, windows: int, window_size: int, gradients: Array) -> Array:
    """Like `map_shards`. Leaves the whole batch's gradient in `gradients`, and returns its loss."""
    gradients.fill(0)
    return work(slice(0, windows), gradients)
