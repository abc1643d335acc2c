"""Small matrices for attention, padded with zeros to whole vectors and kept in the cache.

At these sizes (9 to 168 rows, 16 or 32 columns) BLAS spends more on a call than on arithmetic.
A matrix here is a flat array and its row length.
"""

from collections.abc import Callable

import numpy as np

from ...autograd import Array
from .jit import helper
from .simd import (
    LANES,
    REGISTERS,
    load,
    load_one,
    prefetch,
    registers,
    splat,
    store,
    transpose_tile,
)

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
    paired = columns - columns % (2 * LANES) if REGISTERS > 2 * TILE_ROWS else 0
    for row in range(0, rows, TILE_ROWS):
        left, own = a[row * down :], out[row * columns :]
        for column in range(0, paired, 2 * LANES):
            _two_wide(left, down, across, b[column:], inner, columns, own[column:])
        for column in range(paired, columns, LANES):
            _one_wide(left, down, across, b[column:], inner, columns, own[column:])


def _tile(vectors: int) -> Callable[..., None]:
    """Its sizes are constants, so the loops over them unroll, and the sums stay in registers."""

    def multiply_tile(
        a: Array, down: int, across: int, b: Array, inner: int, columns: int, out: Array
    ) -> None:
        sums = registers()
        for n in range(TILE_ROWS * vectors):
            store(sums, n * LANES, splat(0.0))
        for k in range(inner):
            for n in range(TILE_ROWS * vectors):
                left = load_one(a, n // vectors * down + k * across)
                right = load(b, k * columns + n % vectors * LANES)
                store(sums, n * LANES, load(sums, n * LANES) + left * right)
        for n in range(TILE_ROWS * vectors):
            store(out, n // vectors * columns + n % vectors * LANES, load(sums, n * LANES))

    multiply_tile.__qualname__ += str(vectors)  # cached kernels find their helpers by name
    return helper(multiply_tile)


_one_wide, _two_wide = _tile(1), _tile(2)
