"""Standardisation in one pass."""

from typing import Any

import numpy as np

from ...autograd import Array
from ...autograd.tensor import Result
from .buffers import empty
from .gil import leave_python, rejoin_python
from .jit import dense, kernel


def standardise(x: Array, *, mean: Array, deviation: Array, dtype: np.dtype[Any]) -> Result:
    if not x.shape[x.ndim - mean.ndim :] == mean.shape == deviation.shape:
        raise ValueError(f"statistics of shape {mean.shape} do not fit {x.shape}")
    rows = dense(x).reshape(-1, mean.size)
    y = empty(*rows.shape)
    _forward(rows, dense(mean).ravel(), dense(deviation).ravel(), y)
    return y.reshape(x.shape).astype(dtype, copy=False), lambda dy: (dy / deviation,)


@kernel
def _forward(x: Array, mean: Array, deviation: Array, y: Array) -> None:
    leave_python()
    for row in range(len(x)):
        for i in range(len(mean)):
            y[row, i] = (x[row, i] - mean[i]) / deviation[i]
    rejoin_python()
