"""Kernels that replace the definitions of attention and LayerNorm."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ....autograd import Array, Tensor, gradients, ops
from ....autograd.tensor import Result
from ..conventions import OURS, Conventions

Kernel = Callable[..., Result]


def kernels(choices: Conventions) -> dict[Kernel, Kernel]:
    """For a `Backend`: what serves each of the two definitions."""
    attention, norm = ops.attention.definition, ops.add_layer_norm.definition
    usual = (choices.score_scale, choices.head_split) == (OURS.score_scale, OURS.head_split)
    if choices.mask == "after-softmax" or not usual:
        attention = partial(_other_attention, choices)
    if (choices.norm_epsilon, choices.norm_variance) != (OURS.norm_epsilon, OURS.norm_variance):
        norm = partial(_other_norm, choices)
    return {ops.attention.definition: attention, ops.add_layer_norm.definition: norm}


def _other_attention(
    choices: Conventions, *projections: Array, grouping: ops.Grouping, heads: int
) -> Result:
    leaves = [Tensor(x, requires_grad=True) for x in projections]
    batch, queries = projections[0].shape[:2]
    width = sum(x.shape[2] for x in projections) // 3
    q, k, v = (
        _split_heads(ops.select(x, axis=2, start=i, stop=i + width), heads, choices.head_split)
        for x in leaves
        for i in range(0, x.shape[2], width)
    )
    size = {"root-head-size": width / heads, "root-width": width, "none": 1}[choices.score_scale]
    scores = (q * size**-0.5) @ ops.swap(k, axis=2)
    if choices.mask == "after-softmax":
        y = (ops.softmax(scores) * grouping.allowed) @ v
    else:
        y = ops.softmax(scores + np.where(grouping.allowed, 0, -np.inf)) @ v
    if choices.head_split != "unswapped":
        y = ops.swap(y, axis=1)
    if choices.head_split == "interleaved":
        y = ops.swap(y, axis=2)
    y = y.reshape(batch, queries, width)
    return y.data, partial(gradients, y, leaves)


def _split_heads(x: Tensor, heads: int, split: str) -> Tensor:
    """(batch, tokens, E) to (batch, heads, tokens, E / heads)."""
    batch, tokens, _ = x.shape
    if split == "unswapped":
        return x.reshape(batch, heads, tokens, -1)
    if split == "interleaved":
        x = ops.swap(x.reshape(batch, tokens, -1, heads), axis=2)
    return ops.swap(x.reshape(batch, tokens, heads, -1), axis=1)


def _other_norm(
    choices: Conventions, x: Array, branch: Array, gain: Array, bias: Array, *, epsilon: float
) -> Result:
    # With the variance divided by E − 1, the result is the usual one for a smaller ε and gain.
    shrink = 1.0 if choices.norm_variance == "biased" else 1 - 1 / len(gain)
    y, inner = ops.add_layer_norm.definition(
        x, branch, gain * math.sqrt(shrink), bias, epsilon=choices.norm_epsilon * shrink
    )

    def backward(dy: Array) -> tuple[Array, ...]:
        dx, dbranch, dgain, dbias = inner(dy)
        return dx, dbranch, dgain * math.sqrt(shrink), dbias

    return y, backward
