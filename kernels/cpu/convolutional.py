"""Convolution and pooling. Patches are unfolded a few windows at a time, and never kept.

Batch statistics keep a batch in one piece, so these share out its windows among the threads.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...autograd import Array
from ...autograd.tensor import Result
from .buffers import empty
from .jit import dense, kernel, rows_of
from .product import product
from .threads import PASS_OVERHEAD, in_parallel

CHUNK = 100_000  # values of patches, which then stay in the cache
LEAST_ROWS = 256  # in a product, since BLAS packs the weights for each


def convolve(x: Array, weight: Array, bias: Array) -> Result:
    if x.ndim != 4 or (*bias.shape, x.shape[3]) != (len(weight), *weight.shape[3:]):
        raise ValueError(f"{x.shape} does not fit a weight {weight.shape} and bias {bias.shape}")
    x, (outputs, frames, bands, inputs) = dense(x), weight.shape
    matrix, y = dense(weight).reshape(outputs, -1), empty(*x.shape[:3], outputs)
    work = frames * bands * x[0].size
    biases = np.tile(bias, math.prod(x.shape[1:3]))  # one long row is copied fastest

    def forward(part: slice) -> None:
        for chunk, patches in _patches(x, part, frames, bands, mirrored=False):
            y[chunk].reshape(-1, len(biases))[...] = biases
            out = rows_of(y[chunk])
            product(patches, matrix, out, plus=out, transpose="b")

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        # The mirrored patches of `dy` give both gradients, so those of `x` are not needed again.
        dy, dx = dense(dy), empty(*x.shape)
        mirror = dense(weight[:, ::-1, ::-1].transpose(1, 2, 0, 3)).reshape(-1, inputs)

        def run(part: slice) -> Array:
            dmirror = np.zeros_like(mirror)
            for chunk, patches in _patches(dy, part, frames, bands, mirrored=True):
                product(patches, mirror, rows_of(dx[chunk]))
                product(patches, rows_of(x[chunk]), dmirror, plus=dmirror, transpose="a")
            return dmirror

        dmirror = np.sum(in_parallel(run, len(x), work, PASS_OVERHEAD), 0)
        dweight = dmirror.reshape(frames, bands, outputs, inputs)[::-1, ::-1].transpose(2, 0, 1, 3)
        return dx, dweight, dy.sum(0)  # long rows are summed fastest; the tape does the rest

    in_parallel(forward, len(x), work, PASS_OVERHEAD)
    return y, backward


def _patches(
    x: Array, part: slice, frames: int, bands: int, *, mirrored: bool
) -> Iterator[tuple[slice, Array]]:
    """Chunks of the windows in `part`, each with its patches as the rows of a matrix."""
    rows, width = math.prod(x.shape[1:3]), frames * bands * x.shape[3]
    step = max(CHUNK // (rows * width), math.ceil(LEAST_ROWS / rows))
    above, left = (size // 2 if mirrored else (size - 1) // 2 for size in (frames, bands))
    for first in range(part.start, part.stop, step):
        chunk = slice(first, min(first + step, part.stop))
        patches = empty((chunk.stop - first) * rows, width)
        _unfold(x[chunk], frames, bands, above, left, patches.ravel())
        yield chunk, patches


@kernel
def _unfold(x: Array, down: int, across: int, above: int, left: int, patches: Array) -> None:
    windows, frames, bands, channels = x.shape
    images, line = x.reshape(windows, frames, bands * channels), (bands + across - 1) * channels
    padded = np.zeros((frames + down - 1) * line, np.float32)
    at, run = np.uint64(0), np.uint64(across * channels)  # unsigned, or Numba tests for wrapping
    for window in range(windows):
        for frame in range(frames):
            target = padded[(above + frame) * line + left * channels :]
            for i in range(bands * channels):
                target[i] = images[window, frame, i]
        for frame in range(frames):
            for band in range(bands):
                for tap in range(down):
                    start = np.uint64((frame + tap) * line + band * channels)
                    for j in range(run):
                        patches[at + np.uint64(j)] = padded[start + np.uint64(j)]
                    at += run


def max_pool(x: Array, *, axis: int) -> Result:
    axis %= x.ndim
    if x.shape[axis] % 2:
        raise ValueError(f"axis {axis} of {x.shape} cannot be halved")
    inner = math.prod(x.shape[axis + 1 :])
    pairs = dense(x).reshape(-1, 2, inner)
    y = empty(*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :])
    _pool(pairs, y.reshape(-1, inner))

    def backward(dy: Array) -> tuple[Array]:
        dx = empty(*x.shape)
        _pool_backward(pairs, dense(dy).reshape(-1, inner), dx.reshape(pairs.shape))
        return (dx,)

    return y, backward


@kernel
def _pool(pairs: Array, y: Array) -> None:
    for row in range(len(y)):
        for i in range(y.shape[1]):
            y[row, i] = np.maximum(pairs[row, 0, i], pairs[row, 1, i])


@kernel
def _pool_backward(pairs: Array, dy: Array, dpairs: Array) -> None:
    for row in range(len(dy)):
        for i in range(dy.shape[1]):
            later = dy[row, i] * np.float32(pairs[row, 1, i] > pairs[row, 0, i])
            dpairs[row, 0, i], dpairs[row, 1, i] = dy[row, i] - later, later
