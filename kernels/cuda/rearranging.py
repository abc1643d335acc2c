"""Putting a window's rows in another order."""

import math

import numpy as np

from ...autograd import Array
from ...autograd.tensor import Result
from .basic import full
from .gpu import Gpu, Module


def _kernels(gpu: Gpu, x: Array, width: int) -> Module:
    return gpu.module("rearranging", Real=x.dtype, PACK=gpu.pack([x], width))


def top_k(gpu: Gpu, scores: Array, count: int) -> Array:
    windows, rows = scores.shape
    chosen = gpu.empty((windows, min(count, rows)), np.int32)
    _kernels(gpu, scores, 1).each_pack("top_k", scores.size, chosen, scores, rows, chosen.shape[1])
    return chosen


def take(gpu: Gpu, x: Array, *, rows: Array) -> Result:
    if rows.shape[:-1] != x.shape[:1]:
        raise ValueError(f"rows of shape {rows.shape} do not fit {x.shape}")
    shape, width = x.shape, math.prod(x.shape[2:])
    choice = (rows, shape[1], rows.shape[1], width)

    def backward(dy: Array) -> tuple[Array]:
        dx = full(gpu, shape, 0, dy.dtype)
        _kernels(gpu, dy, width).each_pack("take_backward", dy.size, dx, dy, *choice)
        return (dx,)

    y = gpu.empty((*rows.shape, *shape[2:]), x.dtype)
    _kernels(gpu, x, width).each_pack("take", y.size, y, x, *choice)
    return y, backward


def swap(gpu: Gpu, x: Array, *, axis: int) -> Result:
    axis %= x.ndim

    def swapped(x: Array) -> Array:
        first, second, *inner = x.shape[axis:]
        y, width = gpu.empty((*x.shape[:axis], second, first, *inner), x.dtype), math.prod(inner)
        _kernels(gpu, x, width).each_pack("swap", y.size, y, x, first, second, width)
        return y

    return swapped(x), lambda dy: (swapped(dy),)
