"""Telling which precision numbers have, and computing as if in it."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from ...autograd import Array, Backend, ops
from ...autograd.tensor import Result
from .alternatives.kernels import Kernel, kernels
from .conventions import Conventions

PRECISIONS = ("float64", "float32", "bf16")
# On a CPU, PyTorch keeps even the running sums for LayerNorm's gradients in bf16.
BF16_SUMS = "bf16 sums"
ROUNDOFF = {"float64": 2.0**-53, "float32": 2.0**-24, "bf16": 2.0**-8, BF16_SUMS: 2.0**-8}
NEAR_ZERO = {"float32": 32, "bf16": 1.5, BF16_SUMS: 1.5}  # roundoffs of a typical activation


def coarsest(precisions: Iterable[str]) -> str:
    return max(precisions, key=ROUNDOFF.__getitem__, default="float64")


def rounded(x: Array, precision: str) -> Array:
    """To the nearest value of that precision. bf16 is held in float32."""
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return x
    x = x.astype(np.float64 if precision == "float64" else np.float32, copy=False)
    if precision in ("float64", "float32"):
        return x
    bits = x.view(np.uint32)
    nearest = (bits + (0x7FFF + (bits >> 16 & 1))) & 0xFFFF0000  # ties go to even
    return np.asarray(nearest).view(np.float32)


def backend_for(choices: Conventions, precision: str) -> Backend:
    table = kernels(choices)
    if precision == "float64":
        return Backend(precision, np.dtype(np.float64), kernels=table)
    table[ops.linear.definition] = partial(_linear, NEAR_ZERO[precision] * ROUNDOFF[precision])
    table[ops.add.definition] = ops.add.definition
    if precision == BF16_SUMS:
        norm = ops.add_layer_norm.definition
        table[norm] = partial(_summing_in_bf16, table[norm])
    table = {key: partial(_rounding, kernel, precision) for key, kernel in table.items()}
    return Backend(precision, np.dtype(np.float32), kernels=table)


def _rounding(kernel: Kernel, precision: str, *inputs: Array, **settings: Any) -> Result:
    """Sums are kept in float32 and results rounded, as on hardware that has bf16."""
    narrow = partial(rounded, precision=precision)
    y, backward = kernel(*map(narrow, inputs), **settings)
    return narrow(y), lambda dy: [narrow(dx) for dx in backward(narrow(dy))]


def _summing_in_bf16(layer_norm: Kernel, *inputs: Array, **settings: Any) -> Result:
    y, inner = layer_norm(*inputs, **settings)

    def total(terms: Array) -> Array:
        rows = terms.reshape(-1, terms.shape[-1])
        return np.asarray(reduce(lambda so_far, row: rounded(so_far + row, "bf16"), rows))

    def backward(dy: Array) -> tuple[Array, ...]:
        dx, dbranch, dgain, dbias = inner(dy)
        return dx, dbranch, total(dgain), total(dbias)

    return y, backward


def _linear(
    near_zero: float, x: Array, weight: Array, bias: Array, *, relu: bool = False
) -> Result:
    """Within rounding of zero, a correct ReLU may be open or shut, and its gradient jumps.

    Half open is wrong by half of that jump either way, which puts the jump into the tolerance.
    """
    y, backward = ops.linear.definition(x, weight, bias)
    if not relu:
        return y, backward

    def through_gate(dy: Array) -> Any:
        doubtful = np.abs(y) < near_zero * y.std()
        return backward(dy * np.where(doubtful, np.float32(0.5), y > 0))

    return np.maximum(y, 0), through_gate
