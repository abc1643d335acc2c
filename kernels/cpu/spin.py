"""Waiting without sleeping: a thread can take longer to wake than a kernel takes to run."""

import ctypes
import sys
from typing import Any

from llvmlite import binding
from numba import types

from .jit import instruction

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("soundmhpe_yield", ctypes.cast(_yield, ctypes.c_void_p).value)
give_way = types.ExternalFunction("soundmhpe_yield", types.int32())  # to any thread without a core


@instruction(types.int64)
def read(builder: Any, array: Any, index: Any) -> Any:
    """`array[index]`, with all that its writer had written before it."""
    return builder.load_atomic(builder.gep(array, [index]), "acquire", align=8)


@instruction(types.int64)
def add(builder: Any, array: Any, index: Any, amount: Any) -> Any:
    """`array[index] += amount` as one step. Returns the value before."""
    return builder.atomic_rmw("add", builder.gep(array, [index]), amount, "seq_cst")


@instruction(types.boolean)
def replace(builder: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Whether `array[index]` was `old`, in which case it is now `new`."""
    outcome = builder.cmpxchg(builder.gep(array, [index]), old, new, "seq_cst")
    return builder.extract_value(outcome, 1)
