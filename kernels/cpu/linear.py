"""The linear layer. Its backward pass skips the rows whose gradient is zero.

After the last ISA, only instance queries and matched slots have any: about a quarter of the rows.
"""

from collections.abc import Callable

import numpy as np

from ...autograd import Array
from .buffers import empty
from .gil import leave_python, rejoin_python
from .gradients import Deferred
from .jit import copy, dense, helper, kernel, rows_of
from .product import product


def linear(
    x: Array, weight: Array, bias: Array, *, relu: bool = False
) -> tuple[Array, Callable[[Array], tuple[Deferred, Deferred, Array]]]:
    rows, weight = rows_of(x), dense(weight)
    if (rows.shape[1], *bias.shape) != weight.shape[::-1]:
        raise ValueError(f"{x.shape} does not fit a weight {weight.shape} and bias {bias.shape}")
    y = empty(len(rows), len(weight))
    product(rows, weight, y, dense(bias)[None], transpose="b", relu=relu)

    def backward(dy: Array) -> tuple[Deferred, Deferred, Array]:
        dy, packed = rows_of(dy), empty(*y.shape)
        live, was_packed, dbias = _before_relu(dy, y, relu, packed)
        dz = packed[: len(live)] if was_packed else dy

        def dx(total: Array | None, out: Array) -> None:
            target, plus = _as_matrices(out, total)
            if len(live) == len(rows):
                product(dz, weight, target, plus)
                return
            part = empty(len(live), rows.shape[1])
            product(dz, weight, part)
            _spread(part, live, target[:0] if plus is None else plus, target)

        def dweight(total: Array | None, out: Array) -> None:
            used = rows
            if len(live) < len(rows):
                _take(rows, live, used := empty(len(live), rows.shape[1]))
            product(dz, used, *_as_matrices(out, total), transpose="a")

        return dx, dweight, dbias

    return y.reshape(*x.shape[:-1], len(weight)), backward


def _as_matrices(out: Array, total: Array | None) -> tuple[Array, Array | None]:
    """If they are one array, they stay so."""
    target = rows_of(out)
    if total is None:
        return target, None
    return target, target if total is out else rows_of(total)


@helper
def is_zero(row: Array) -> bool:
    if row[0] != 0:
        return False
    nonzero = False
    for i in range(len(row)):
        nonzero |= row[i] != 0
    return not nonzero


@kernel
def _before_relu(dy: Array, y: Array, relu: bool, packed: Array) -> tuple[Array, bool, Array]:
    """The rows that have a gradient; whether `packed` now holds it, or `dy` serves; its sum."""
    leave_python()
    live, count = np.empty(len(dy), np.int64), 0
    for row in range(len(dy)):
        if not is_zero(dy[row]):
            live[count] = row
            count += 1
    pack = relu or count < len(dy)
    dbias = np.zeros(dy.shape[1], np.float32)
    for index, row in enumerate(live[:count]):
        dz = packed[index] if pack else dy[row]
        if relu:
            for i in range(len(dz)):
                dz[i] = dy[row, i] * np.float32(y[row, i] > 0)
        elif pack:
            copy(dy[row], dz)
        for i in range(len(dz)):
            dbias[i] += dz[i]
    rejoin_python()
    return live[:count], pack, dbias


@kernel
def _take(source: Array, rows: Array, out: Array) -> None:
    """`out = source[rows]`."""
    leave_python()
    for index, row in enumerate(rows):
        copy(source[row], out[index])
    rejoin_python()


@kernel
def _spread(part: Array, rows: Array, plus: Array, out: Array) -> None:
    """`out = plus`, which is empty for zero, then `out[rows] += part`."""
    leave_python()
    if len(plus):
        copy(plus.ravel(), out.ravel())
    else:
        out.fill(0)
    for index, row in enumerate(rows):
        for i in range(out.shape[1]):
            out[row, i] += part[index, i]
    rejoin_python()
