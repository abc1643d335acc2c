"""Where arrays live, and which kernel replaces each NumPy definition."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]  # or CuPy's array of the same interface
Function = TypeVar("Function", bound=Callable[..., Any])


class NoKernel(NotImplementedError):
    """An operation was asked of a device that cannot run its NumPy definition."""


@dataclass(frozen=True, eq=False)
class Backend:
    """An array module, a precision, and kernels keyed by the NumPy definitions they replace."""

    name: str
    dtype: np.dtype[Any]  # of activations, and of the weights that they are computed from
    xp: Any = np
    kernels: Mapping[Callable[..., Any], Callable[..., Any]] = field(default_factory=dict)
    needs_kernels: bool = False  # its arrays are not NumPy's, so no definition can run on them
    fallback: Callable[[], "Backend"] | None = None  # for a model that it lacks a kernel for

    def implementation(self, definition: Function) -> Function:
        """This backend's kernel for `definition`; without one, the definition itself."""
        return cast(Function, self.kernels.get(definition, definition))

    @property
    def master_dtype(self) -> np.dtype[Any]:
        """Of what is summed over many steps or windows: never less than float32."""
        return self.dtype if self.dtype.itemsize >= 4 else np.dtype(np.float32)

    def array(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        """Host values on this backend's device."""
        return cast(Array, self.xp.asarray(np.asarray(values, dtype, order="C")))


REFERENCE = Backend("reference", np.dtype(np.float32))
