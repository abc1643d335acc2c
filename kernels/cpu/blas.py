"""SciPy's BLAS, called from kernels: it can add to its output, and needs no GIL."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address
from threadpoolctl import ThreadpoolController

from ...autograd import Array
from .jit import helper, instruction

# Found by name when a kernel is loaded, so kernels that call it can be cached.
binding.add_symbol(
    "soundmhpe_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
)
_sgemm = types.ExternalFunction("soundmhpe_sgemm", types.void(*[types.voidptr] * 13))
_PLAIN, _TRANSPOSED = ord("N"), ord("T")

_LIBRARIES = ThreadpoolController().select(user_api="blas")
# With AVX-512, OpenBLAS multiplies small matrices where they lie, without packing them first.
FAST_WHEN_SMALL = any(
    library.get("architecture") in ("SkylakeX", "Cooperlake", "SapphireRapids")
    for library in _LIBRARIES.info()
)
held = ContextVar("held", default=False)  # whether this is inside `one_thread`


@contextmanager
def one_thread() -> Iterator[None]:
    token = held.set(True)
    try:
        with _LIBRARIES.limit(limits=1):
            yield
    finally:
        held.reset(token)


@instruction(types.voidptr)
def _at(builder: Any, value: Any) -> Any:
    """BLAS takes every number by its address."""
    return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)


@helper
def gemm(c: Array, a: Array, b: Array, add: bool) -> None:
    """`c = a @ b`, or `c += a @ b`, for blocks of matrices. `a` and `b` may be transposes."""
    if c.size == 0:
        return
    form_a, stride_a = _form(a)
    form_b, stride_b = _form(b)
    m, n, k = np.int32(c.shape[0]), np.int32(c.shape[1]), np.int32(a.shape[1])
    # BLAS is column-major, so to it this is cᵀ = bᵀ aᵀ.
    _sgemm(
        _at(form_b), _at(form_a), _at(n), _at(m), _at(k),
        _at(np.float32(1)), b.ctypes, _at(stride_b), a.ctypes, _at(stride_a),
        _at(np.float32(add)), c.ctypes, _at(_form(c)[1]),
    )  # fmt: skip


@helper
def _form(matrix: Array) -> tuple[np.uint8, np.int32]:
    """Whether its rows or its columns are contiguous, and how far apart those lie."""
    rows, columns = matrix.shape
    down, across = matrix.strides[0] // 4, matrix.strides[1] // 4  # arbitrary on an axis of 1
    if columns <= 1 or (across == 1 and (rows <= 1 or down >= columns)):
        return np.uint8(_PLAIN), np.int32(max(down, columns, 1))
    return np.uint8(_TRANSPOSED), np.int32(max(across, rows, 1))
