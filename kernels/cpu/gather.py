"""Windows of a data set, each copied in one piece."""

import numpy as np

from ...autograd import Array, runtime
from .buffers import empty
from .gil import leave_python, rejoin_python
from .jit import copy, kernel


def gather(rows: Array, first: Array, count: int) -> Array:
    if rows.dtype == np.float32 and rows.flags.c_contiguous:
        windows = empty(len(first), count, *rows.shape[1:])
        source = rows.reshape(-1).view(np.ndarray)
        source.flags.writeable = False  # as a mapped file is, so that one compilation serves
        if _copy_windows(source, len(rows), first, count, windows.reshape(-1)):
            return windows
    return runtime.gather(rows, first, count)


@kernel
def _copy_windows(source: Array, rows: int, first: Array, count: int, out: Array) -> bool:
    """Returns whether all windows lie inside the source. If not, nothing is copied."""
    for row in first:
        if not 0 <= row <= rows - count:
            return False
    leave_python()
    width = len(source) // max(rows, 1)
    for window, row in enumerate(first):
        copy(source[row * width :], out[window * count * width : (window + 1) * count * width])
    rejoin_python()
    return True
