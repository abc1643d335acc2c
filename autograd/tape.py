"""Backpropagation: the graph replayed from its youngest tensor to its oldest."""

import heapq
from collections.abc import Mapping, Sequence

import numpy as np

from .backend import Array
from .runtime import full
from .tensor import Tensor


def accumulate(total: Array | None, part: Array, shape: tuple[int, ...], in_place: bool) -> Array:
    """`total + part`, after summing `part` over the axes along which `shape` was broadcast."""
    if part.shape != shape:
        padded = (1,) * (part.ndim - len(shape)) + shape
        axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
        part = part.sum(axes).reshape(shape)
    if total is None:
        return part
    return np.add(total, part, out=total if in_place else None)


def backward(output: Tensor, into: Mapping[Tensor, Array], seed: Array | None = None) -> None:
    """Add the gradient of `output` to the array that `into` gives for each leaf tensor.

    `seed` is the gradient of `output` itself, by default ones. Tensors hold no gradients, so
    threads can share parameters. The graph is used up: activations are freed along the way.
    """
    backend = output.backend
    add = backend.implementation(accumulate)
    pending: dict[Tensor, Array] = {}
    youngest: list[tuple[int, Tensor]] = []

    def receive(tensor: Tensor, part: Array) -> None:
        if tensor.backward is not None:
            if tensor not in pending:
                heapq.heappush(youngest, (-tensor.serial, tensor))
            pending[tensor] = add(pending.get(tensor), part, tensor.shape, False)
        elif tensor in into:
            add(into[tensor], part, tensor.shape, True)

    if not all(leaf.requires_grad and leaf.backward is None for leaf in into):
        raise ValueError("gradients are given only for tensors made with requires_grad=True")
    if seed is None:
        seed = backend.implementation(full)(output.shape, 1.0, output.data.dtype)
    if not _broadcasts(output.shape, seed.shape):
        raise ValueError(f"a seed of shape {seed.shape} does not fit an output of {output.shape}")
    receive(output, seed)
    while youngest:
        _, tensor = heapq.heappop(youngest)
        for source, part in _input_gradients(tensor, pending.pop(tensor)):
            receive(source, part)
        tensor.inputs, tensor.backward = (), _used_up


def _input_gradients(tensor: Tensor, gradient: Array) -> list[tuple[Tensor, Array]]:
    """One step back, with a check of what the operation's `backward` returns."""
    assert tensor.backward and tensor.made_by
    returned, inputs = tensor.backward(gradient), tensor.inputs
    parts = [] if hasattr(returned, "shape") else [x for x in returned if x is not None]
    if len(parts) != len(inputs):
        raise ValueError(
            f"the backward of {tensor.made_by.name} must return a tuple "
            f"with a gradient for each of its {len(inputs)} inputs"
        )
    pairs = list(zip(inputs, parts, strict=True))
    for source, part in pairs:
        shape = getattr(part, "shape", source.shape)  # a kernel may leave it uncomputed
        if shape != source.shape and not _broadcasts(source.shape, shape):
            raise ValueError(
                f"the backward of {tensor.made_by.name} returned a gradient of shape {shape} "
                f"for an input of shape {source.shape}"
            )
    return pairs


def _broadcasts(small: tuple[int, ...], large: tuple[int, ...]) -> bool:
    sizes = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(size in (1, other) for size, other in sizes)


def _used_up(gradient: Array) -> Sequence[Array]:
    raise RuntimeError("this graph has been backpropagated already: run the forward pass again")


def gradients(output: Tensor, leaves: Sequence[Tensor], seed: Array | None = None) -> list[Array]:
    """The gradient of `output` with respect to each of `leaves`."""
    zeros = output.backend.xp.zeros
    into = {
        leaf: zeros(leaf.shape, np.promote_types(leaf.data.dtype, np.float32)) for leaf in leaves
    }
    backward(output, into, seed)
    return [into[leaf] for leaf in leaves]
