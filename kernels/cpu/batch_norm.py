"""LeakyReLU and batch normalisation: a pass for the sums, in float64, and one for the result."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ...autograd import Array
from ...autograd.ops.convolutional import Observer
from ...autograd.tensor import Result
from .buffers import empty
from .jit import dense, helper, kernel
from .threads import PASS_OVERHEAD, in_parallel

T = TypeVar("T")
SIDE_BY_SIDE = 16  # positions in a row, so that a few channels still fill the vectors


def leaky_batch_norm(
    x: Array,
    gain: Array,
    bias: Array,
    *,
    slope: float,
    epsilon: float,
    fixed: Array | None = None,
    observe: Observer | None = None,
) -> Result:
    shape, channels = x.shape, x.shape[-1]
    fits = fixed is None or fixed.shape == (2, channels)
    if not fits or not gain.shape == bias.shape == (channels,):
        raise ValueError(f"the gain, the bias and the moments must fit {shape}")
    count, leak = x.size // channels, np.float32(slope)
    repeats = math.gcd(count, SIDE_BY_SIDE)
    x = dense(x).reshape(-1, repeats * channels)

    def over_rows(work: Callable[[slice], T]) -> list[T]:
        return in_parallel(work, *x.shape, PASS_OVERHEAD)

    def summed(work: Callable[[slice], Array]) -> Array:
        return np.asarray(np.reshape(over_rows(work), (-1, 2, repeats, channels)).sum((0, 2)))

    def tiled(*each_channel: Array) -> Array:
        return np.tile(np.array(each_channel, np.float32), repeats)

    moments = fixed
    if moments is None:
        mean, square = summed(lambda rows: _sum_powers(x[rows], leak)) / count
        moments = np.array([mean, np.maximum(square - mean**2, 0)], np.float32)
    if observe:
        observe(moments)
    y, units = empty(*x.shape), tiled(moments[0], (moments[1] + epsilon) ** -0.5, gain, bias)
    over_rows(lambda rows: _normalise(x[rows], leak, units, y[rows]))

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        dy, dx = dense(dy).reshape(x.shape), empty(*x.shape)
        totals = summed(lambda rows: _sum_gradients(dy[rows], x[rows], leak, units))
        lost = tiled(*totals * (1 / count if fixed is None else 0))
        over_rows(lambda rows: _backward(dy[rows], x[rows], leak, units, lost, dx[rows]))
        dbias, dgain = totals.astype(np.float32)
        return dx.reshape(shape), dgain, dbias

    return y.reshape(shape), backward


@helper
def _leak(x: np.float32, slope: np.float32) -> np.float32:
    return np.float32(1) if x > 0 else slope


@kernel
def _sum_powers(x: Array, slope: np.float32) -> Array:
    sums = np.zeros((2, x.shape[1]))
    for row in range(len(x)):
        for i in range(x.shape[1]):
            active = np.float64(x[row, i] * _leak(x[row, i], slope))
            sums[0, i] += active
            sums[1, i] += active * active
    return sums


@kernel
def _normalise(x: Array, slope: np.float32, units: Array, y: Array) -> None:
    mean, scale, gain, bias = units[0], units[1], units[2], units[3]
    for row in range(len(x)):
        for i in range(x.shape[1]):
            normal = (x[row, i] * _leak(x[row, i], slope) - mean[i]) * scale[i]
            y[row, i] = normal * gain[i] + bias[i]


@kernel
def _sum_gradients(dy: Array, x: Array, slope: np.float32, units: Array) -> Array:
    mean, scale, sums = units[0], units[1], np.zeros((2, x.shape[1]))
    for row in range(len(x)):
        for i in range(x.shape[1]):
            sums[0, i] += dy[row, i]
            sums[1, i] += dy[row, i] * (x[row, i] * _leak(x[row, i], slope) - mean[i]) * scale[i]
    return sums


@kernel
def _backward(dy: Array, x: Array, slope: np.float32, units: Array, lost: Array, dx: Array) -> None:
    mean, scale, gain = units[0], units[1], units[2]
    for row in range(len(x)):
        for i in range(x.shape[1]):
            leak = _leak(x[row, i], slope)
            normal = (x[row, i] * leak - mean[i]) * scale[i]
            kept = dy[row, i] - lost[0, i] - normal * lost[1, i]
            dx[row, i] = kept * gain[i] * scale[i] * leak
