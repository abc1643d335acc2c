"""Tensors, and the operations that link them into a graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

from .backend import REFERENCE, Array, Backend

# From the gradient of an operation's result to the gradient of each of its inputs.
Backward = Callable[[Array], Sequence[Array]]
Result = tuple[Array, Backward]

_serials = count()
_recording = ContextVar("recording", default=True)


@contextmanager
def no_grad() -> Iterator[None]:
    """Within this, and in this thread alone, no graph is built, so activations are not kept."""
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)


class Tensor:
    """An array that remembers how it was made. Links run only to inputs, so there are no cycles."""

    __slots__ = ("backend", "backward", "data", "inputs", "requires_grad", "serial")

    def __init__(
        self, data: Array, backend: Backend = REFERENCE, *, requires_grad: bool = False
    ) -> None:
        self.data = data
        self.backend = backend
        self.requires_grad = requires_grad
        self.inputs: tuple[Tensor, ...] = ()
        self.backward: Backward | None = None
        self.serial = next(_serials)  # a tensor is always younger than its inputs

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def __repr__(self) -> str:
        return f"Tensor({self.data!r}, {self.backend.name})"


class Operation:
    """Decorates a NumPy definition, `(*arrays, **settings) -> (result, backward)`, to take tensors.

    Positional inputs are differentiated; keyword settings are not. Neither function may change
    an array that it is given. Where an input was broadcast, `backward` may return its gradient
    in the broadcast shape, and the tape sums it.
    """

    def __init__(self, definition: Callable[..., Result]) -> None:
        self.definition = definition
        self.__doc__ = definition.__doc__

    def __call__(self, *inputs: Tensor, **settings: Any) -> Tensor:
        backend = inputs[0].backend
        function = backend.implementation(self.definition)
        data, backward = function(*[tensor.data for tensor in inputs], **settings)
        result = Tensor(data, backend)
        if _recording.get() and any(tensor.requires_grad for tensor in inputs):
            result.requires_grad, result.inputs, result.backward = True, inputs, backward
        return result
