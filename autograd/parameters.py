"""A model's parameters, as named views of one flat buffer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .backend import Array, Backend
from .runtime import to_host
from .tensor import Tensor

ALIGNMENT = 64  # elements; tensor cores want every matrix to start on such a boundary
MOMENTUM = 0.1  # the latest batch's share of a running average


class RunningAverage:
    """Of a statistic that training measures on each whole batch. It has no gradient."""

    def __init__(self, initial: Array) -> None:
        self.average = self.latest = initial

    def observe(self, latest: Array) -> None:
        self.latest = latest


def update_average(average: Array, latest: Array, loss: Array, norm: Array) -> None:
    """Move `average` toward `latest` in place, unless the step failed and so changed no weight."""
    if np.isfinite(loss) and np.isfinite(norm):
        average += MOMENTUM * np.where(np.isfinite(latest), latest - average, 0)


@dataclass(frozen=True)
class Scope:
    """Where layers declare their parameters: `scope / "ffn"` prefixes the names with `ffn.`."""

    random: np.random.Generator
    declared: dict[str, Tensor] = field(default_factory=dict)
    prefix: str = ""
    averaged: dict[str, RunningAverage] = field(default_factory=dict)

    def __truediv__(self, name: str | int) -> "Scope":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def parameter(self, name: str, initial: Array) -> Tensor:
        if self.prefix + name in self.declared:
            raise ValueError(f"the parameter {self.prefix + name} is declared twice")
        tensor = self.declared[self.prefix + name] = Tensor(initial, requires_grad=True)
        return tensor

    def running(self, name: str, initial: Array) -> RunningAverage:
        running = self.averaged[self.prefix + name] = RunningAverage(initial)
        return running


class Parameters:
    """Moves what a scope has declared into one buffer, which an optimiser updates in one pass.

    The tensors view `working`. That is `values` itself unless the backend computes in less than
    float32; then it is a rounded copy, which the optimiser keeps up to date. Running averages
    lie outside that buffer, where the optimiser cannot decay them.
    """

    def __init__(self, scope: Scope, backend: Backend) -> None:
        self.backend = backend
        self.tensors = scope.declared
        self._spans: dict[str, slice] = {}
        size = 0
        for name, tensor in self.tensors.items():
            self._spans[name] = slice(size, size + tensor.data.size)
            size += -(-tensor.data.size // ALIGNMENT) * ALIGNMENT
        self.values: Array = backend.xp.zeros(size, backend.master_dtype)
        self.working = self.values.astype(backend.dtype, copy=False)
        self.load({name: tensor.data for name, tensor in self.tensors.items()})
        for tensor, view in self.views(self.working).items():
            tensor.data, tensor.backend = view, backend
        self.running = scope.averaged
        for running in self.running.values():
            running.average = backend.array(running.average, backend.master_dtype)

    @property
    def count(self) -> int:
        return sum(tensor.data.size for tensor in self.tensors.values())

    def views(self, flat: Array) -> dict[Tensor, Array]:
        """Each parameter's part of a buffer that is laid out like `values`."""
        return {t: flat[self._spans[name]].reshape(t.shape) for name, t in self.tensors.items()}

    def unpack(self, flat: Array) -> dict[str, Array]:
        """Host copies, by name, of the parts of such a buffer."""
        host = self.backend.implementation(to_host)(flat).copy()
        return dict(zip(self.tensors, self.views(host).values(), strict=True))

    def pack(self, named: Mapping[str, Array]) -> Array:
        """The inverse of `unpack`."""
        _require_shapes({name: tensor.shape for name, tensor in self.tensors.items()}, named)
        flat = np.zeros(self.values.size, self.values.dtype)
        for name, span in self._spans.items():
            flat[span] = named[name].ravel()
        return self.backend.array(flat)

    def load(self, named: Mapping[str, Array]) -> None:
        self.values[...] = self.pack(named)
        self.working[...] = self.values

    def averages(self) -> dict[str, Array]:
        """Host copies of the running averages, by name."""
        fetch = self.backend.implementation(to_host)
        return {name: fetch(running.average).copy() for name, running in self.running.items()}

    def load_averages(self, named: Mapping[str, Array]) -> None:
        _require_shapes({name: r.average.shape for name, r in self.running.items()}, named)
        for name, running in self.running.items():
            running.average[...] = self.backend.array(named[name], running.average.dtype)

    def update_averages(self, loss: Array, norm: Array) -> None:
        """After a training step with this loss and gradient norm."""
        update = self.backend.implementation(update_average)
        for running in self.running.values():
            update(running.average, running.latest, loss, norm)


def _require_shapes(shapes: Mapping[str, tuple[int, ...]], named: Mapping[str, Array]) -> None:
    if wrong := shapes.items() ^ {name: part.shape for name, part in named.items()}.items():
        raise ValueError(f"parameters are missing, unknown or misshapen: {sorted(wrong)}")
