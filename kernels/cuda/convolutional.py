"""Convolution, as a linear layer on unfolded patches, and pooling."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...autograd import Array
from ...autograd.tensor import Result
from .gpu import Gpu, Module, contiguous
from .layers import linear
from .sums import accumulate


class Sizes(NamedTuple):
    frames: int
    bands: int
    channels: int
    patch_frames: int
    patch_bands: int


def _kernels(gpu: Gpu, arrays: list[Array], length: int) -> Module:
    return gpu.module("convolutional", Real=arrays[0].dtype, PACK=gpu.pack(arrays, length))


def convolve(
    gpu: Gpu, x: Array, weight: Array, bias: Array
) -> tuple[Array, Callable[[Array], tuple[Any, ...]]]:
    if x.ndim != 4 or weight.shape[3:] != x.shape[3:]:
        raise ValueError(f"weights of shape {weight.shape} do not fit {x.shape}")
    shape, sizes = x.shape, Sizes(*x.shape[1:], *weight.shape[1:3])
    matrix = contiguous(weight).reshape(len(weight), -1)
    patches = gpu.empty((*shape[:3], matrix.shape[1]), x.dtype)
    _kernels(gpu, [x], sizes.channels).each_pack("unfold", patches.size, patches, x, sizes)
    y, linear_backward = linear(gpu, patches, matrix, bias)

    def backward(dy: Array) -> tuple[Any, ...]:
        product, dweight, dbias = linear_backward(dy)
        dpatches = accumulate(gpu, None, product, patches.shape, False)
        dx = gpu.empty(shape, dy.dtype)
        kernels = _kernels(gpu, [dpatches], sizes.channels)
        kernels.each_pack("unfold_backward", dx.size, dx, dpatches, sizes)
        return dx, dweight, dbias

    return y, backward


def max_pool(gpu: Gpu, x: Array, *, axis: int) -> Result:
    axis %= x.ndim
    if x.shape[axis] % 2:
        raise ValueError(f"axis {axis} of {x.shape} cannot be halved")
    inner = math.prod(x.shape[axis + 1 :])
    y = gpu.empty((*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :]), x.dtype)
    _kernels(gpu, [x], inner).each_pack("max_pool", y.size, y, x, inner)

    def backward(dy: Array) -> tuple[Array]:
        dx = gpu.empty(x.shape, x.dtype)
        _kernels(gpu, [x, dy], inner).each_pack("max_pool_backward", dy.size, dx, dy, x, inner)
        return (dx,)

    return y, backward
