"""Dropout in one pass. The mask is hashed again in the backward pass, not kept."""

import numpy as np

from ...autograd import Array
from ...autograd.tensor import Result
from .buffers import empty
from .gil import leave_python, rejoin_python
from .jit import dense, helper, kernel

u32 = np.uint32


def dropout(x: Array, *, rate: float, seeds: Array, site: int) -> Result:
    if len(x) not in (1, len(seeds)):
        raise ValueError(f"{len(seeds)} seeds do not fit {len(x)} windows")
    mask = seeds, u32(site), u32(int(rate * 2**32)), np.float32(1 / (1 - rate))

    def apply(x: Array) -> Array:
        y = empty(len(seeds), *x.shape[1:])
        _drop(dense(x).reshape(len(x), -1), *mask, y.reshape(len(y), -1))
        return y

    return apply(x), lambda dy: (apply(dy),)


@kernel
def _drop(x: Array, seeds: Array, site: u32, threshold: u32, gain: np.float32, y: Array) -> None:
    leave_python()
    for window in range(len(y)):
        key, source = _hash(u32(_hash(seeds[window]) + site)), x[window % len(x)]
        for i in range(len(source)):
            kept = _hash(u32(key ^ _hash(u32(i)))) >= threshold
            y[window, i] = source[i] * (gain if kept else np.float32(0))
    rejoin_python()


@helper
def _hash(x: u32) -> u32:
    """Numba widens integers at every step, so each is narrowed again."""
    x = u32(u32(x ^ x >> u32(16)) * u32(0x85EBCA6B))
    x = u32(u32(x ^ x >> u32(13)) * u32(0xC2B2AE35))
    return u32(x ^ x >> u32(16))
