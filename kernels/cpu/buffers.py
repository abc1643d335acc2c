"""Arrays that are reused, not allocated: fresh memory costs a page fault for every 4 kB."""

import math
import threading
from collections import defaultdict

import numpy as np

from ...autograd import Array

CACHE_LINE = 64
LARGEST_KEPT = 32 << 20  # bytes

Block = tuple[Array, int]  # the memory, and its first aligned address


class _Pool(threading.local):
    """Free blocks by size. Each thread has its own, and takes the one most likely in its cache."""

    def __init__(self) -> None:
        self.free: defaultdict[int, list[Block]] = defaultdict(list)
        self.scratch = np.empty(0, np.float32)


class _Owner:
    """Owns a block for NumPy, and returns it to the free list when the last view of it has gone."""

    __slots__ = ("__array_interface__", "block", "free")

    def __init__(self, free: list[Block], block: Block, shape: tuple[int, ...]) -> None:
        self.free, self.block = free, block
        self.__array_interface__ = {
            "shape": shape,
            "typestr": "<f4",
            "data": (block[1], False),
            "version": 3,
        }

    def __del__(self) -> None:
        self.free.append(self.block)


_pool = _Pool()


def empty(*shape: int) -> Array:
    """An uninitialised float32 array that starts on a cache line."""
    needed = 4 * math.prod(shape)
    if needed > LARGEST_KEPT:
        return np.empty(shape, np.float32)
    step = 1 << max(needed.bit_length() - 3, 6)  # four sizes for each doubling
    size = needed + -needed % step
    free = _pool.free[size]
    if free:
        block = free.pop()
    else:
        memory = np.empty(size + CACHE_LINE, np.uint8)
        block = memory, memory.ctypes.data + -memory.ctypes.data % CACHE_LINE
    return np.asarray(_Owner(free, block, shape))


def scratch(*shape: int) -> Array:
    """Like `empty`, for the length of one kernel: every call in a thread gets the same memory."""
    size = math.prod(shape)
    if 4 * size > LARGEST_KEPT:
        return empty(*shape)
    if size > len(_pool.scratch):
        _pool.scratch = empty(size)
    return _pool.scratch[:size].reshape(shape)
