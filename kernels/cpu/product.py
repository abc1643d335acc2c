"""Matrix products, handed to BLAS in the pieces that it does fastest.

BLAS copies both factors of a large product into a layout of its own, which is slow beside the
arithmetic of a few windows. Where it has a path for small matrices it is given those instead, and
only the right factor is copied, one panel at a time. No copy outlives the call, so none goes stale.
"""

import numpy as np

from ...autograd import Array
from . import blas, team
from .blas import gemm
from .buffers import scratch
from .gil import leave_python, rejoin_python
from .jit import helper, kernel
from .simd import LANES, load, maximum, splat, store, transpose_tile
from .threads import THREADS

ROWS, DEPTH, WIDTH = 60, 256, 64  # of a piece; OpenBLAS calls up to 100³ multiply-adds small
_NOTHING = np.empty((0, 0), np.float32)


def product(
    a: Array,
    b: Array,
    out: Array,
    plus: Array | None = None,
    *,
    transpose: str = "",
    relu: bool = False,
) -> None:
    """`out = a @ b + plus`, for contiguous matrices. `transpose` names the factors to transpose.

    `plus` is one row, a whole matrix, or `out` itself. ReLU can follow the first two.
    """
    board, add = team.current.get(), plus is out
    # Pieces are too small for BLAS's own threads, so it gets them only where it has none.
    in_pieces = blas.FAST_WHEN_SMALL and (blas.held.get() or THREADS == 1)
    whole_tiles = "b" not in transpose or b.shape[1] % LANES == 0
    fits = out.shape[1] % WIDTH == 0 and b.size and whole_tiles
    panels = scratch(board.item(team.MEMBERS), DEPTH if in_pieces and fits else 0, WIDTH)
    plus = _NOTHING if add or plus is None else plus
    _product(a, "a" in transpose, b, "b" in transpose, out, add, plus, relu, panels, board)


@kernel
def _product(
    a: Array,
    transpose_a: bool,
    b: Array,
    transpose_b: bool,
    out: Array,
    add: bool,
    plus: Array,
    relu: bool,
    panels: Array,
    board: Array,
) -> None:
    leave_python()
    columns = out.shape[1]
    width = WIDTH if panels.size else max(-(-columns // len(panels)), 1)
    left = a.T if transpose_a else a
    strips = _strip(left, b, transpose_b, out, add, plus, relu, width, panels)
    team.run(board, -(-columns // width), strips)
    rejoin_python()


@team.job
def _strip(
    item: int,
    member: int,
    a: Array,
    b: Array,
    transpose_b: bool,
    out: Array,
    add: bool,
    plus: Array,
    relu: bool,
    width: int,
    panels: Array,
) -> None:
    """`width` columns of the result. Without room for a panel, they are one piece."""
    first, last = item * width, min((item + 1) * width, out.shape[1])
    (rows, inner), panel = a.shape, panels[member]
    if not panel.size:
        gemm(out[:, first:last], a, (b.T if transpose_b else b)[:, first:last], add)
        _finish(out, plus, relu, range(rows), first, last)
        return
    for k in range(0, inner, DEPTH):
        end = min(k + DEPTH, inner)
        _pack(b, transpose_b, k, end, first, panel)
        for top in range(0, rows, ROWS):
            bottom = min(top + ROWS, rows)
            gemm(out[top:bottom, first:last], a[top:bottom, k:end], panel[: end - k], add or k > 0)
            if end == inner:
                _finish(out, plus, relu, range(top, bottom), first, last)


@helper
def _pack(b: Array, transpose: bool, start: int, end: int, first: int, panel: Array) -> None:
    """`panel = (b.T if transpose else b)[start:end, first : first + WIDTH]`."""
    stride = b.shape[1]
    if transpose:
        for j in range(0, WIDTH, LANES):
            for k in range(start, end, LANES):
                source, target = (first + j) * stride + k, (k - start) * WIDTH + j
                transpose_tile(b, source, stride, panel, target, WIDTH)
    else:
        for k in range(start, end):
            for j in range(0, WIDTH, LANES):
                store(panel, (k - start) * WIDTH + j, load(b, k * stride + first + j))


@helper
def _finish(out: Array, plus: Array, relu: bool, rows: range, first: int, last: int) -> None:
    """Add `plus` and apply ReLU, while a piece is still in the cache."""
    if not len(plus):
        return
    floor = np.float32(0 if relu else -np.inf)
    whole = last - (last - first) % LANES
    for row in rows:
        own, added = out[row], plus[min(row, len(plus) - 1)]
        for j in range(first, whole, LANES):
            store(own, j, maximum(splat(floor), load(own, j) + load(added, j)))
        for j in range(whole, last):
            own[j] = floor if own[j] + added[j] < floor else own[j] + added[j]  # NaN stays NaN
