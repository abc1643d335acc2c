"""Tensors, the decorator that links them into a graph, and the operations behind `+`, `@`, …"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .backend import REFERENCE, Array, Backend, NoKernel
from .runtime import full

# From the gradient of an operation's result to the gradient of each of its inputs.
Backward = Callable[[Array], Sequence[Array]]
Result = tuple[Array, Backward]
Operand: TypeAlias = "Tensor | ArrayLike"
Axes = int | tuple[int, ...] | None

_serials = count()
_recording = ContextVar("recording", default=True)


class Tensor:
    """An array that remembers how it was made. Its operators broadcast as NumPy's do."""

    __slots__ = ("backend", "backward", "data", "inputs", "made_by", "requires_grad", "serial")
    __array_ufunc__ = None  # so that `array + tensor` is left to the tensor

    def __init__(
        self, data: Array, backend: Backend = REFERENCE, *, requires_grad: bool = False
    ) -> None:
        self.data = data
        self.backend = backend
        self.requires_grad = requires_grad
        self.inputs: tuple[Tensor, ...] = ()  # links run only to inputs, so there are no cycles
        self.backward: Backward | None = None
        self.made_by: Operation | None = None
        self.serial = next(_serials)  # a tensor is always younger than its inputs

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def __repr__(self) -> str:
        return f"Tensor({self.data!r}, {self.backend.name})"

    def __add__(self, other: Operand) -> "Tensor":
        return add(self, self._as_tensor(other))

    def __mul__(self, other: Operand) -> "Tensor":
        if isinstance(other, Real):
            return scale(self, by=other)
        return multiply(self, self._as_tensor(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Tensor":
        return self * -1

    def __sub__(self, other: Operand) -> "Tensor":
        return self + -self._as_tensor(other)

    def __rsub__(self, other: Operand) -> "Tensor":
        return -self + other

    def __truediv__(self, other: Operand) -> "Tensor":
        return divide(self, self._as_tensor(other))

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return divide(self._as_tensor(other), self)

    def __pow__(self, exponent: float) -> "Tensor":
        return power(self, exponent=exponent)

    def __matmul__(self, other: Operand) -> "Tensor":
        return matmul(self, self._as_tensor(other))

    def __rmatmul__(self, other: Operand) -> "Tensor":
        return matmul(self._as_tensor(other), self)

    def __getitem__(self, where: Any) -> "Tensor":
        return index(self, where=where)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        if axis is None and not keepdims:
            return total(self)
        return sum_along(self, axis=axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        summed = self.sum(axis, keepdims)
        return summed * (summed.data.size / self.data.size)

    def reshape(self, *shape: Any) -> "Tensor":
        """To `reshape(2, 3)` or `reshape((2, 3))`."""
        return reshape(self, shape=shape[0] if len(shape) == 1 else shape)

    @property
    def T(self) -> "Tensor":
        return transpose(self)

    def _as_tensor(self, other: Operand) -> "Tensor":
        """A number or an array becomes a constant of this tensor's precision."""
        if isinstance(other, Tensor):
            return other
        dtype = np.dtype(float) if self.data.dtype.kind in "biu" else self.data.dtype
        if isinstance(other, Real):  # made on the device, since a recorded step uploads nothing
            return Tensor(self.backend.implementation(full)((), float(other), dtype), self.backend)
        return Tensor(np.asarray(other, dtype), self.backend)


class Operation:
    """Decorates a NumPy definition, `(*arrays, **settings) -> (result, backward)`, to take tensors.

    Positional inputs are differentiated; keyword settings are not. Neither function may change
    an array that it is given. Where an input was broadcast, `backward` may return its gradient
    in the broadcast shape, and the tape sums it.
    """

    def __init__(self, definition: Callable[..., Result]) -> None:
        self.definition = definition
        self.name, self.__doc__ = getattr(definition, "__name__", "?"), definition.__doc__

    def __call__(self, *inputs: Tensor, **settings: Any) -> Tensor:
        backend = next((x.backend for x in inputs if x.backend is not REFERENCE), REFERENCE)
        if backend.needs_kernels and self.definition not in backend.kernels:
            raise NoKernel(f"the {backend.name} device has no kernel for the operation {self.name}")
        function = backend.implementation(self.definition)
        data, backward = function(*[tensor.data for tensor in inputs], **settings)
        result = Tensor(data, backend)
        if _recording.get() and any(tensor.requires_grad for tensor in inputs):
            result.requires_grad, result.made_by = True, self
            result.inputs, result.backward = inputs, backward
        return result


@contextmanager
def no_grad() -> Iterator[None]:
    """Within this, and in this thread alone, no graph is built, so activations are not kept."""
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)


@Operation
def add(a: Array, b: Array) -> Result:
    return a + b, lambda dy: (dy, dy)


@Operation
def multiply(a: Array, b: Array) -> Result:
    return a * b, lambda dy: (dy * b, dy * a)


@Operation
def divide(a: Array, b: Array) -> Result:
    y = a / b
    return y, lambda dy: (dy / b, -dy * y / b)


@Operation
def scale(x: Array, *, by: float) -> Result:
    by = float(by)  # a NumPy float64 would promote float32
    return x * by, lambda dy: (dy * by,)


@Operation
def power(x: Array, *, exponent: float) -> Result:
    n = float(exponent)
    return x**n, lambda dy: (dy * n * x ** (n - 1) if n else dy * 0,)


@Operation
def matmul(a: Array, b: Array) -> Result:
    """`a @ b`. A vector counts as a row on the left, and as a column on the right."""

    def backward(dy: Array) -> tuple[Array, Array]:
        left, right = a, b
        if b.ndim == 1:
            right, dy = b[:, None], dy[..., None]
        if a.ndim == 1:
            left, dy = a[None], dy[..., None, :]
        da, db = dy @ right.mT, left.mT @ dy
        return da, db[..., 0] if b.ndim == 1 else db

    return a @ b, backward


@Operation
def total(x: Array) -> Result:
    """The sum of all elements."""
    return x.sum(), lambda dy: (np.full_like(x, dy),)


@Operation
def sum_along(x: Array, *, axis: Axes, keepdims: bool) -> Result:
    kept = x.sum(axis, keepdims=True)
    y = kept if keepdims else kept.squeeze(axis)
    return y, lambda dy: (np.broadcast_to(dy.reshape(kept.shape), x.shape),)


@Operation
def reshape(x: Array, *, shape: tuple[int, ...]) -> Result:
    return x.reshape(shape), lambda dy: (dy.reshape(x.shape),)


@Operation
def transpose(x: Array) -> Result:
    return x.T, lambda dy: (dy.T,)


@Operation
def index(x: Array, *, where: Any) -> Result:
    """`x[where]`. An element that is picked twice gets both gradients."""

    def backward(dy: Array) -> tuple[Array]:
        dx = np.zeros_like(x)
        np.add.at(dx, where, dy)
        return (dx,)

    return x[where], backward
