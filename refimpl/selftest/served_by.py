"""Which kernel ran in a check, so that a definition never passes by agreeing with itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from ...autograd import Array, Backend, Operation
from ...autograd.tensor import Result
from .checks import Check
from .findings import EXACT

DEFINITION = "the definition"


class KernelLog:
    def __init__(self, backend: Backend, check: Check) -> None:
        self._backend, self._subject = backend, check.subject
        self._launched: set[str] = set()
        if check.subject is None:
            self._name = f"the {backend.name} backend" if backend.kernels else DEFINITION
        else:
            definition: Any = getattr(check.subject, "definition", check.subject)
            kernel = backend.implementation(definition)
            self._name = DEFINITION if kernel is definition else _module(kernel)

    def served_by(self) -> str:
        """The kernels that have run since this was last asked."""
        launched = ", ".join(sorted(self._launched))
        self._launched.clear()
        return launched if launched and self._subject else self._name

    @contextmanager
    def recording(self) -> Iterator[Backend]:
        """The backend to run the check on."""
        backend, subject = self._backend, self._subject
        # In a GPU's `checking`, new memory starts as NaN, and each launch's name is put in a set.
        checking = getattr(backend, "checking", lambda: nullcontext(set[str]()))()
        spied = self._intercepting(subject) if isinstance(subject, Operation) else None
        with checking as self._launched, spied or nullcontext(backend) as backend:
            yield backend

    @contextmanager
    def _intercepting(self, operation: Operation) -> Iterator[Backend]:
        """A kernel may hand some of its work back to the definition."""
        definition, kernels = operation.definition, self._backend.kernels

        def intercepted(*inputs: Array, **settings: Any) -> Result:
            if inputs[0].dtype != EXACT.dtype:
                self._name = DEFINITION
            return definition(*inputs, **settings)

        operation.definition = intercepted
        try:
            yield replace(self._backend, kernels={**kernels, intercepted: kernels[definition]})
        finally:
            operation.definition = definition


def _module(kernel: Callable[..., Any]) -> str:
    function = getattr(kernel, "func", kernel)  # of a `partial`
    return function.__module__.removeprefix("soundmhpe.")
