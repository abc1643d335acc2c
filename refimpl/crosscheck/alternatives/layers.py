"""The transformer's layers, rearranged on shallow copies so that the model stays as it is."""

import math
from copy import copy
from typing import Any

import numpy as np
from scipy.special import ndtr

from ....autograd import Array, Operation, Tensor, ops
from ....autograd.tensor import Result
from ...model.layers import AddNorm
from ...model.network import SoundMHPE
from ..catalogue import MASKED
from ..conventions import Conventions
from .orders import grouping

TRANSPOSED = {
    "out-by-in": set(),
    "transposed": {"qkv", "q", "kv", "out"},
    "output-transposed": {"out"},
}


def layer(
    model: SoundMHPE, block: object, kind: str, choices: Conventions, x: Tensor, *memory: Tensor
) -> Tensor:
    original = getattr(block, kind)
    changed: Any = copy(original)
    if kind in MASKED:
        changed.grouping = grouping(model, kind, choices)
    for name in TRANSPOSED[choices.projections] & vars(original).keys():
        projection = copy(getattr(original, name))
        squares = projection.weight.reshape(-1, model.config.width, model.config.width)
        projection.weight = ops.swap(squares, axis=1).reshape(projection.weight.shape)
        setattr(changed, name, projection)
    if choices.activation != "relu":
        up = copy(original.up)
        up.relu = False
        changed.up = lambda x: _gelu(up(x), tanh=choices.activation == "gelu-tanh")
    if choices.norm_position == "post":
        result: Tensor = changed(x, *memory, None)
        return result
    changed.norm = lambda x, branch, seeds: branch
    branch: Tensor = changed(normalise(original.norm, x), *memory, None)
    return x + branch


def normalise(norm: AddNorm, x: Tensor) -> Tensor:
    """LayerNorm alone."""
    return norm(x, Tensor(np.zeros_like(x.data)), None)


@Operation
def _gelu(x: Array, *, tanh: bool) -> Result:
    peak = 1 / math.sqrt(2 * math.pi)
    if tanh:
        gate = (1 + np.tanh(2 * peak * x * (1 + 0.044715 * x**2))) / 2
        slope = 4 * peak * gate * (1 - gate) * (1 + 3 * 0.044715 * x**2)
    else:
        gate, slope = ndtr(x), peak * np.exp(-(x**2) / 2)
    return x * gate, lambda dy: (dy * (gate + x * slope),)
