"""Taking turns at the GIL without falling asleep.

A thread that leaves a kernel while another runs Python would sleep on the GIL. So a flag says
that someone is in Python, and a kernel ends by spinning until it is lowered. The flag is only a
hint: code that ignores it is still right, and is waited for only briefly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from .jit import helper, instruction
from .spin import give_way

PATIENCE = 400  # calls of `give_way`, each a fraction of a microsecond
_NAME, _flag = "soundmhpe_in_python", np.zeros(1, np.int64)
binding.add_symbol(_NAME, _flag.ctypes.data)


@instruction(types.int64)
def _swap_flag(builder: Any, value: Any) -> Any:
    flag = builder.module.globals.get(_NAME) or ir.GlobalVariable(builder.module, value.type, _NAME)
    return builder.atomic_rmw("xchg", flag, value, "seq_cst")


@helper
def leave_python() -> None:
    """The first thing that a kernel does."""
    _swap_flag(0)


@helper
def rejoin_python() -> None:
    """The last."""
    for _ in range(PATIENCE):
        if not _swap_flag(1):
            return
        give_way()


@contextmanager
def taking_turns() -> Iterator[None]:
    """Round a thread's share of the work, which starts and ends in Python."""
    _flag[0] = 1
    try:
        yield
    finally:
        _flag[0] = 0
