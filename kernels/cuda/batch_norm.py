"""LeakyReLU and batch normalisation, and the running average of the moments."""

from typing import Any, NamedTuple

import numpy as np

from ...autograd import Array
from ...autograd.ops.convolutional import Observer
from ...autograd.parameters import MOMENTUM
from ...autograd.tensor import Result
from .device import Grid, ceil_div
from .gpu import Gpu, Module
from .source import FLOAT32

ROWS_PER_THREAD = 16  # at least
MOST_LEVELS = 4096


class Sizes(NamedTuple):
    rows: int
    channels: int
    levels: int


def leaky_batch_norm(
    gpu: Gpu,
    x: Array,
    gain: Array,
    bias: Array,
    *,
    slope: float,
    epsilon: float,
    fixed: Array | None = None,
    observe: Observer | None = None,
) -> Result:
    channels = x.shape[-1]
    fits = fixed is None or fixed.shape == (2, channels)
    if not fits or not gain.shape == bias.shape == (channels,):
        raise ValueError(f"the gain, the bias and the moments must fit {x.shape}")
    rows = x.size // channels
    sizes = Sizes(rows, channels, min(ceil_div(rows, ROWS_PER_THREAD), MOST_LEVELS))

    def kernels(*arrays: Array) -> Module:
        pack = gpu.pack([x, gain, bias, *arrays], channels)
        return gpu.module("batch_norm", Real=x.dtype, PACK=pack)

    def summed(module: Module, kernel: str, *arguments: Any) -> Array:
        parts = gpu.empty((channels, 2, sizes.levels), np.float64)
        module.each_pack(kernel, sizes.levels * channels, parts, *arguments)
        totals = gpu.empty((2, channels), FLOAT32)
        module.launch("add_parts", Grid(channels), totals, parts, sizes, kernel == "sum_powers")
        return totals

    moments = summed(kernels(), "sum_powers", x, sizes, slope) if fixed is None else fixed
    if observe:
        observe(moments)
    units = (moments, sizes, slope, epsilon)

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        module, dx = kernels(moments, dy), gpu.empty(x.shape, x.dtype)
        totals = summed(module, "sum_gradients", dy, x, *units)
        lost = totals if fixed is None else None
        module.each_pack("normalise_backward", x.size, dx, lost, gain, dy, x, *units)
        return dx, totals[1], totals[0]

    y = gpu.empty(x.shape, x.dtype)
    kernels(moments).each_pack("normalise", x.size, y, x, gain, bias, *units)
    return y, backward


def update_average(gpu: Gpu, average: Array, latest: Array, loss: Array, norm: Array) -> None:
    if latest.shape != average.shape:
        raise ValueError(f"an average of shape {average.shape} cannot follow {latest.shape}")
    kernels = gpu.module("batch_norm", Real=FLOAT32)
    kernels.each_pack("update_average", average.size, average, latest, loss, norm, MOMENTUM)
