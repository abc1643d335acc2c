"""Putting a window's rows in another order."""

import numpy as np

from ..backend import Array
from ..tensor import Operation, Result


def best(scores: Array, count: int) -> Array:
    """(windows, count) int32: where each window's highest scores are, from the highest down.

    In a tie the earlier comes first. A NaN counts as infinite, so that it is not hidden.
    """
    order = np.argsort(-np.where(np.isnan(scores), np.inf, scores), axis=1, stable=True)
    return order[:, :count].astype(np.int32)


@Operation
def take(x: Array, *, rows: Array) -> Result:
    """From (windows, rows, ...), each window's own `rows` (windows, count), none of them twice."""
    where = np.arange(len(x))[:, None], rows

    def backward(dy: Array) -> tuple[Array]:
        dx = np.zeros_like(x)
        dx[where] = dy
        return (dx,)

    return x[where], backward


@Operation
def swap(x: Array, *, axis: int) -> Result:
    """`axis` and the one after it change places."""

    def swapped(x: Array) -> Array:
        return x.swapaxes(axis, axis + 1).copy()

    return swapped(x), lambda dy: (swapped(dy),)
