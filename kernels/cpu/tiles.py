"""Small matrices for attention, padded with zeros to whole vectors and kept in the cache.

At these sizes (9 to 168 rows, 16 or 32 columns) BLAS spends more on a call than on arithmetic.
A matrix here is a flat array and its row length.
"""

import numpy as np

from ...autograd import Array
from .jit import helper
from .simd import LANES, load, load_one, prefetch, splat, store, transpose_tile

TILE_ROWS = 8


@helper
def padded(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


@helper
def pack(source: Array, tokens: Array, first: int, width: int, factor: float, out: Array) -> None:
    """`out = source[tokens, first : first + width] * factor`, with both sizes padded to LANES."""
    stride, whole = padded(width, LANES), width // LANES * LANES
    for row, token in enumerate(tokens):
        start = token * source.shape[1] + first
        for i in range(0, whole, LANES):
            store(out, row * stride + i, load(source, start + i) * splat(factor))
            prefetch(source, start + width + i)  # for the next head
        if whole < width:
            store(out, row * stride + whole, splat(0.0))
            for i in range(whole, width):
                out[row * stride + i] = source[token, first + i] * np.float32(factor)
    for i in range(len(tokens) * stride, padded(len(tokens), LANES) * stride, LANES):
        store(out, i, splat(0.0))


@helper
def unpack(tile: Array, tokens: Array, first: int, width: int, factor: float, out: Array) -> None:
    """The inverse of `pack`."""
    stride, whole = padded(width, LANES), width // LANES * LANES
    for row, token in enumerate(tokens):
        start = token * out.shape[1] + first
        for i in range(0, whole, LANES):
            store(out, start + i, load(tile, row * stride + i) * splat(factor))
            prefetch(out, start + width + i)
        for i in range(whole, width):
            out[token, first + i] = tile[row * stride + i] * np.float32(factor)


@helper
def transpose(matrix: Array, rows: int, columns: int, out: Array) -> None:
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            transpose_tile(matrix, row * columns + column, columns, out, column * rows + row, rows)


@helper
def multiply(
    a: Array, down: int, across: int, b: Array, rows: int, inner: int, columns: int, out: Array
) -> None:
    """`out = a @ b`, where `a[i, k]` is at `i * down + k * across`, so it can be a transpose.

    Works on TILE_ROWS rows at a time, so it reads and writes up to the next multiple of that.
    """
    for row in range(0, rows, TILE_ROWS):
        for column in range(0, columns, LANES):
            c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = splat(0.0)  # these stay in registers
            for k in range(inner):
                right, left = load(b, k * columns + column), row * down + k * across
                c0 = c0 + load_one(a, left) * right
                c1 = c1 + load_one(a, left + down) * right
                c2 = c2 + load_one(a, left + 2 * down) * right
                c3 = c3 + load_one(a, left + 3 * down) * right
                c4 = c4 + load_one(a, left + 4 * down) * right
                c5 = c5 + load_one(a, left + 5 * down) * right
                c6 = c6 + load_one(a, left + 6 * down) * right
                c7 = c7 + load_one(a, left + 7 * down) * right
            at = row * columns + column
            store(out, at, c0)
            store(out, at + columns, c1)
            store(out, at + 2 * columns, c2)
            store(out, at + 3 * columns, c3)
            store(out, at + 4 * columns, c4)
            store(out, at + 5 * columns, c5)
            store(out, at + 6 * columns, c6)
            store(out, at + 7 * columns, c7)
