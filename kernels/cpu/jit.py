"""How kernels are compiled, and what they accept."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...autograd import Array
from ..compiling import Function, cached_jit

# Sums may be reordered and fused, which vectorises them. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Function) -> Function:
    """Compile for calls from Python, which release the GIL."""
    return cached_jit(function, **_OPTIONS)


def helper(function: Function) -> Function:
    """Compile for calls from kernels. A helper allocates nothing, so it counts no references."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


def instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from kernels. An array arrives as its address."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True
                )
            ]
            emitted = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else emitted

        def declare(typing_context: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(declare)

    return decorate


@helper
def copy(source: Array, target: Array) -> None:
    """Fill the vector `target`. Numba's own `target[:] = source` is many times slower."""
    for i in range(len(target)):
        target[i] = source[i]


def dense(array: Array) -> Array:
    """`array` as the kernels need it: float32 and contiguous."""
    if array.dtype != np.float32:
        raise TypeError(f"the cpu device computes in float32, not {array.dtype}")
    return np.ascontiguousarray(array)


def rows_of(array: Array) -> Array:
    """The same, as a matrix whose rows are the last axis."""
    return dense(array).reshape(-1, array.shape[-1])
