"""Several threads inside one kernel, for a batch that is too small to be cut into shards.

The leader runs Python, and its kernels post jobs on a board that the other members watch. A job is
a number of items. They are independent, so the result does not depend on who takes which.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...autograd import Array
from .jit import helper, instruction, kernel
from .spin import add, give_way, read, replace

# A board's fields. LAST is the next item from the back; UNFINISHED includes those of the leader.
MEMBERS, DISMISSED, CODE, ARGUMENTS, UNCLAIMED, LAST, UNFINISHED = _FIELDS = range(7)
Job = tuple[int, int]  # the addresses of its code and of its arguments
_INTEGER = ir.IntType(64)
_CODE = ir.FunctionType(ir.VoidType(), [_INTEGER] * 3)  # of an item, a member and the arguments


def _new_board(members: int) -> Array:
    board = np.zeros(len(_FIELDS), np.int64)
    board[MEMBERS] = members
    return board


# The board of the team that this thread leads. Nothing is ever posted on the default.
current = ContextVar("board", default=_new_board(1))  # noqa: B039


@contextmanager
def assembled(pool: Executor, members: int) -> Iterator[None]:
    """Nobody waits for a member to arrive or to leave: one that is late takes fewer items."""
    board = _new_board(members)
    token = current.set(board)
    try:
        for member in range(1, members):
            pool.submit(_serve, board, member)
        yield
    finally:
        board[DISMISSED] = True
        current.reset(token)


def job(function: Callable[..., None]) -> Callable[..., Job]:
    """Turn `function(item, member, *arguments)` into `function(*arguments)`, a `Job` for `run`.

    The arguments stay in the frame of the kernel that made the job, so that one must run it.
    """
    compiled: Any = helper(function)

    def declare(typing_context: Any, *kinds: Any) -> Any:
        compiled.compile((types.int64, types.int64, *kinds))
        target = compiled.overloads[types.int64, types.int64, *kinds]

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            stored = cgutils.alloca_once_value(builder, packed[0])
            code = ir.Function(builder.module, _CODE, builder.module.get_unique_name("job"))
            code.linkage = "internal"
            body, (item, member, address) = ir.IRBuilder(code.append_basic_block()), code.args
            arguments = cgutils.unpack_tuple(body, body.load(body.inttoptr(address, stored.type)))
            context.add_linking_libs([target.library])
            context.call_internal_no_propagate(
                body, target.fndesc, target.signature, [item, member, *arguments]
            )
            body.ret_void()
            addresses = [builder.ptrtoint(pointer, _INTEGER) for pointer in (code, stored)]
            return context.make_tuple(builder, signature.return_type, addresses)

        return types.UniTuple(types.int64, 2)(types.StarArgTuple.from_types(kinds)), generate

    bind: Callable[..., Job] = intrinsic(declare)
    return bind


@instruction(types.none)
def _call(builder: Any, code: Any, *arguments: Any) -> None:
    builder.call(builder.inttoptr(code, _CODE.as_pointer()), arguments)


@helper
def run(board: Array, items: int, job: Job) -> None:
    """The leader takes items from the front and the others from the back, to keep them apart."""
    code, arguments = job
    if board[MEMBERS] == 1:
        for item in range(items):
            _call(code, item, 0, arguments)
        return
    board[CODE], board[ARGUMENTS] = job
    board[LAST], board[UNFINISHED] = items - 1, items
    add(board, UNCLAIMED, items)
    mine = 0
    while _claim(board):
        _call(code, mine, 0, arguments)
        mine += 1
    while read(board, UNFINISHED) > mine:
        give_way()


@kernel
def _serve(board: Array, member: int) -> None:
    while not read(board, DISMISSED):
        if _claim(board):
            _call(board[CODE], add(board, LAST, -1), member, board[ARGUMENTS])
            add(board, UNFINISHED, -1)
        else:
            give_way()


@helper
def _claim(board: Array) -> bool:
    """Whether an item was left. If so, the job stays on the board until that item is finished."""
    while True:
        left = read(board, UNCLAIMED)
        if not left or replace(board, UNCLAIMED, left, left - 1):
            return bool(left)
