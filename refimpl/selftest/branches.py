"""Making the reference take the same branches as the device.

Rounding decides some of a baseline's signs, maxima, ranks and matches, and the other branch is far
off though not wrong. So each of those is given the device's input, once that has been compared.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...autograd import Array, Backend, ops
from ...autograd.ops.matching import match
from ...autograd.ops.rearranging import top_k
from ...autograd.runtime import Step, record
from .findings import EXACT, fetch, relative_error

Function = Callable[..., Any]
DECIDING: dict[Function, int] = {  # how many of its first arguments decide the branch
    ops.linear.definition: 1,  # with a ReLU
    ops.leaky_batch_norm.definition: 1,
    ops.max_pool.definition: 1,
    top_k: 1,
    match: 2,
}


class Branches:
    """Run a step on `device`, then on `reference`. The batch must be too small to be split."""

    def __init__(self, backend: Backend) -> None:
        self.errors: list[float] = []  # of the inputs that were replaced
        self._inputs: list[Array] = []  # while held, a replayed graph leaves its values in them
        self._unread: Iterator[Array] = iter(())
        saving = {f: partial(self._save, f, backend.implementation(f)) for f in DECIDING}
        recording = partial(self._record, backend.implementation(record))
        self.device = replace(backend, kernels={**backend.kernels, **saving, record: recording})
        self.reference = replace(EXACT, kernels={f: partial(self._reuse, f) for f in DECIDING})

    def _record(self, kernel: Callable[[Step], Step], step: Step) -> Step:
        def from_empty(*inputs: Array) -> tuple[Array, ...]:
            self._inputs.clear()
            return step(*inputs)

        recorded = kernel(from_empty)

        def run(*inputs: Array) -> tuple[Array, ...]:
            self._unread = iter(self._inputs)
            return recorded(*inputs)

        return run

    def _save(self, definition: Function, kernel: Function, *given: Any, **settings: Any) -> Any:
        self._inputs += given[: _deciding(definition, settings)]
        return kernel(*given, **settings)

    def _reuse(self, definition: Function, *given: Any, **settings: Any) -> Any:
        count = _deciding(definition, settings)
        theirs = [fetch(self.device, next(self._unread)) for _ in range(count)]
        self.errors += map(relative_error, theirs, given)
        return definition(*theirs, *given[count:], **settings)


def _deciding(definition: Function, settings: dict[str, Any]) -> int:
    return DECIDING[definition] if settings.get("relu", True) else 0
