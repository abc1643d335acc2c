"""Slicing, joining and reordering, in the narrow forms for which a GPU has kernels."""

from typing import Any

import numpy as np

from ..backend import Array
from ..tensor import Backward, Operation, Result


@Operation
def select(x: Array, *, axis: int, start: int, stop: int) -> Result:
    """The slice `start:stop` along one axis."""
    where = (slice(None),) * (axis % x.ndim) + (slice(start, stop),)
    return x[where].copy(), _scatter(x, where)


@Operation
def concatenate(*parts: Array, axis: int) -> Result:
    ends = np.cumsum([part.shape[axis] for part in parts])
    return np.concatenate(parts, axis), lambda dy: np.split(dy, ends[:-1], axis)


def top_k(scores: Array, count: int) -> Array:
    """(windows, count) int32: where each window's highest scores are, from the highest down.

    In a tie the earlier comes first. A NaN counts as infinite, so that it is not hidden.
    """
    order = np.argsort(-np.where(np.isnan(scores), np.inf, scores), axis=1, stable=True)
    return order[:, :count].astype(np.int32)


@Operation
def take(x: Array, *, rows: Array) -> Result:
    """From (windows, rows, ...), each window's own `rows` (windows, count), none of them twice."""
    where = np.arange(len(x))[:, None], rows
    return x[where], _scatter(x, where)


def _scatter(x: Array, where: Any) -> Backward:
    """The backward pass of `x[where]`, if that picks nothing twice."""

    def backward(dy: Array) -> tuple[Array]:
        dx = np.zeros_like(x)
        dx[where] = dy
        return (dx,)

    return backward


@Operation
def swap(x: Array, *, axis: int) -> Result:
    """`axis` and the one after it change places."""

    def swapped(x: Array) -> Array:
        return x.swapaxes(axis, axis + 1).copy()

    return swapped(x), lambda dy: (swapped(dy),)
