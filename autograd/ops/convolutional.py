"""What a convolutional network is made of. Images are (windows, frames, bands, channels)."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..backend import Array
from ..tensor import Operation, Result
from .layers import linear

Observer = Callable[[Array], None]


@Operation
def convolve(x: Array, weight: Array, bias: Array) -> Result:
    """A linear layer on each position's patch. `weight` is (out, frames, bands, in).

    Zeros around `x` keep its size; of an odd number of them, the greater part comes after it.
    """
    patch = weight.shape[1:3]
    padded = np.pad(x, [(0, 0), *(((size - 1) // 2, size // 2) for size in patch), (0, 0)])
    patches = np.moveaxis(sliding_window_view(padded, patch, (1, 2)), 3, -1)
    flat = patches.reshape(*x.shape[:3], -1), weight.reshape(len(weight), -1)
    y, linear_backward = linear.definition(*flat, bias)

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        dpatches, dweight, dbias = linear_backward(dy)
        dpatches, dpadded = dpatches.reshape(patches.shape), np.zeros_like(padded)
        frames, bands = x.shape[1:3]
        for t, f in np.ndindex(patch):
            dpadded[:, t : t + frames, f : f + bands] += dpatches[:, :, :, t, f]
        t, f = ((size - 1) // 2 for size in patch)
        return dpadded[:, t : t + frames, f : f + bands], dweight.reshape(weight.shape), dbias

    return y, backward


@Operation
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
    """LeakyReLU, then batch normalisation of each channel over all the other axes.

    The moments are (2, channels): means, then variances. They are `fixed`, or else measured on
    this batch. `observe` is called with them.
    """
    leak = np.where(x > 0, 1, slope).astype(x.dtype)
    active = x * leak

    def mean(values: Array) -> Array:
        return np.asarray(values.reshape(-1, len(gain)).mean(0, np.float64), x.dtype)

    moments = fixed
    if moments is None:
        centre = mean(active)
        moments = np.stack([centre, mean((active - centre) ** 2)])
    if observe:
        observe(moments)
    deviation = np.sqrt(moments[1] + float(epsilon))
    normal = (active - moments[0]) / deviation

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        # Measured moments follow the input, so the gradient loses its parts along both.
        kept = dy - mean(dy) - normal * mean(dy * normal) if fixed is None else dy
        return kept * (gain / deviation) * leak, dy * normal, dy

    return normal * gain + bias, backward


@Operation
def max_pool(x: Array, *, axis: int) -> Result:
    """The larger of each pair of neighbours along an axis of even length; in a tie, the first."""
    axis %= x.ndim
    pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
    first, second = np.moveaxis(pairs, axis + 1, 0)

    def backward(dy: Array) -> tuple[Array]:
        later = second > first
        return (np.stack([dy * ~later, dy * later], axis + 1).reshape(x.shape),)

    return np.maximum(first, second), backward
