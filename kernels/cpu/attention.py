"""Attention, one group and one head at a time, so that what a grouping excludes costs nothing.

Scores have a row for each key and a lane for each query, so softmax never sums across lanes.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...autograd import Array
from ...autograd.ops import Grouping
from ...autograd.tensor import Result
from . import team
from .buffers import empty, scratch
from .gil import leave_python, rejoin_python
from .jit import dense, helper, kernel
from .linear import is_zero
from .simd import LANES, exp2, load, load_one, maximum, splat, store, where_equal
from .tiles import multiply, pack, padded, transpose, unpack

TILES, SQUARES = 5, 2  # of (tokens, head size) and (tokens, tokens), for each thread


class Plan(NamedTuple):
    """A grouping as dense blocks of (queries, keys)."""

    queries: Array  # token numbers, block after block
    keys: Array
    starts: Array  # (blocks + 1, 2): where each begins in `queries` and in `keys`
    groups: Array  # (2, tokens): the queries' and the keys', as floats; empty if none is excluded


@lru_cache(maxsize=64)
def _plan(grouping: Grouping) -> Plan:
    queries, keys = grouping.queries, grouping.keys
    groups = np.zeros((2, max(len(queries), len(keys)) if grouping.others else 0), np.float32)
    if grouping.others:  # little is excluded, so one masked block is fastest
        blocks = [(np.arange(len(queries)), np.arange(len(keys)))]
        numbers = np.unique(np.concatenate([queries, keys]), return_inverse=True)[1]
        groups[0, : len(queries)], groups[1, : len(keys)] = np.split(numbers, [len(queries)])
    else:
        blocks = [
            (np.flatnonzero(queries == group), np.flatnonzero(keys == group))
            for group in np.unique(queries)
        ]
    starts = np.cumsum([(0, 0), *(tuple(map(len, block)) for block in blocks)], axis=0)
    all_queries, all_keys = map(np.concatenate, zip(*blocks, strict=True))
    return Plan(all_queries, all_keys, starts, groups)


def attention(*projections: Array, grouping: Grouping, heads: int) -> Result:
    packed = len(projections) == 1
    q, kv = dense(projections[0]), dense(projections[-1])
    windows, width = len(kv), kv.shape[2] // (3 if packed else 2)
    if (
        (q.shape[1], kv.shape[1]) != grouping.allowed.shape
        or (q.shape[2], kv.shape[2]) not in ((3 * width, 3 * width), (width, 2 * width))
        or len(q) not in (1, windows)
        or width % heads
    ):
        raise ValueError(f"{q.shape} and {kv.shape} do not fit this grouping and {heads} heads")
    plan, board = _plan(grouping), team.current.get()
    y = empty(windows, q.shape[1], width)
    longest, size = (n + -n % LANES for n in (max(grouping.allowed.shape) + LANES, width // heads))
    space = longest * (TILES * size + SQUARES * longest)
    _forward(q, kv, heads, *plan, scratch(board.item(team.MEMBERS), space), y, board)

    def backward(dy: Array) -> tuple[Array, ...]:
        dkv = empty(*kv.shape)
        dq = dkv if packed else empty(*y.shape)
        if len(plan.keys) < kv.shape[1]:  # some keys are in no query's group
            dkv.fill(0)
        _backward(q, kv, heads, *plan, scratch(space), dense(dy), dq, dkv)
        return (dkv,) if packed else (dq, dkv)

    return y, backward


@helper
def _columns(queries: int) -> int:
    """Rows a whole number of kilobytes long would all compete for the same places in the cache."""
    columns = padded(queries, LANES)
    return columns + LANES if queries and columns % 256 == 0 else columns


@helper
def _divide(space: Array, rows: int, columns: int, depth: int) -> tuple[Array, ...]:
    """Its TILES and SQUARES: Q, K, a transpose, two spare tiles, the weights, their gradient.

    For helpers only: a kernel would release these views, which nobody has counted.
    """
    tile, square = max(padded(rows, LANES), columns) * depth, padded(rows, LANES) * columns
    tiles = space, space[tile:], space[2 * tile :], space[3 * tile :], space[4 * tile :]
    return (*tiles, space[5 * tile :], space[5 * tile + square :])


@helper
def _exclude(scores: Array, queries: Array, keys: Array, groups: Array, lanes: Array) -> None:
    """Minus infinity wherever a key is in its query's group. `lanes` is scratch for a row."""
    for place in range(len(lanes)):
        lanes[place] = groups[0, queries[place]] if place < len(queries) else np.nan
    for row, key in enumerate(keys):
        group, own = load_one(groups[1], key), scores[row * len(lanes) :]
        for i in range(0, len(lanes), LANES):
            store(own, i, where_equal(load(lanes, i), group, splat(-np.inf), load(own, i)))


@helper
def _softmax(scores: Array, rows: int, columns: int) -> None:
    """In place, down each column, and in base 2."""
    end = rows * columns
    for first in range(0, columns, LANES):
        top, total = splat(-np.inf), splat(0.0)
        for i in range(first, end, columns):
            top = maximum(top, load(scores, i))
        for i in range(first, end, columns):
            weight = exp2(load(scores, i) - top)
            store(scores, i, weight)
            total = total + weight
        inverse = splat(1.0) / total
        for i in range(first, end, columns):
            store(scores, i, load(scores, i) * inverse)


@helper
def _softmax_backward(weights: Array, gradient: Array, rows: int, columns: int) -> None:
    for first in range(0, columns, LANES):
        mean = splat(0.0)
        for i in range(first, rows * columns, columns):
            mean = mean + load(weights, i) * load(gradient, i)
        for i in range(first, rows * columns, columns):
            store(gradient, i, load(weights, i) * (load(gradient, i) - mean))


@helper
def _weights(
    q: Array,
    kv: Array,
    queries: Array,
    keys: Array,
    groups: Array,
    q_at: int,
    k_at: int,
    size: int,
    space: tuple[Array, ...],
) -> None:
    """One head's attention weights. Leaves Q, scaled for `_softmax`, and K in their tiles."""
    q_tile, k_tile, transposed, _, _, weights, _ = space
    depth, columns = padded(size, LANES), _columns(len(queries))
    pack(q, queries, q_at, size, math.log2(math.e) / math.sqrt(size), q_tile)
    pack(kv, keys, k_at, size, 1.0, k_tile)
    transpose(q_tile, columns, depth, transposed)
    multiply(k_tile, depth, 1, transposed, len(keys), size, columns, weights)
    if groups.size:
        _exclude(weights, queries, keys, groups, transposed[:columns])
    _softmax(weights, len(keys), columns)


@team.job
def _head(
    item: int, member: int, q: Array, kv: Array, heads: int, plan: Plan, spaces: Array, y: Array
) -> None:
    """Items are numbered in the order (window, block, head)."""
    width = y.shape[2]
    size = width // heads
    window, block = divmod(item // heads, len(plan.starts) - 1)
    start, end = plan.starts[block], plan.starts[block + 1]
    queries, keys = plan.queries[start[0] : end[0]], plan.keys[start[1] : end[1]]
    q_at = item % heads * size
    k_at = kv.shape[2] - 2 * width + q_at
    depth, columns = padded(size, LANES), _columns(len(queries))
    space = _divide(spaces[member], len(keys), columns, depth)
    _, _, _, values, out, weights, _ = space
    _weights(q[window % len(q)], kv[window], queries, keys, plan.groups, q_at, k_at, size, space)
    pack(kv[window], keys, k_at + width, size, 1.0, values)
    multiply(weights, 1, columns, values, len(queries), len(keys), depth, out)
    unpack(out, queries, q_at, size, 1.0, y[window])


@kernel
def _forward(
    q: Array,
    kv: Array,
    heads: int,
    all_queries: Array,
    all_keys: Array,
    starts: Array,
    groups: Array,
    spaces: Array,
    y: Array,
    board: Array,
) -> None:
    leave_python()
    plan = Plan(all_queries, all_keys, starts, groups)
    team.run(board, len(y) * (len(starts) - 1) * heads, _head(q, kv, heads, plan, spaces, y))
    rejoin_python()


@helper
def _block_backward(
    q: Array,
    kv: Array,
    heads: int,
    queries: Array,
    keys: Array,
    groups: Array,
    whole: Array,
    dy: Array,
    dq: Array,
    dkv: Array,
) -> None:
    """For one window. The weights are computed again, in the cache."""
    width = dy.shape[1]
    size = width // heads
    rows, count = len(keys), len(queries)
    depth, columns = padded(size, LANES), _columns(count)
    space = _divide(whole, rows, columns, depth)
    q_tile, k_tile, transposed, dy_tile, out, weights, dscores = space
    for q_at in range(0, width, size):
        k_at = kv.shape[1] - 2 * width + q_at
        _weights(q, kv, queries, keys, groups, q_at, k_at, size, space)

        pack(dy, queries, q_at, size, 1.0, dy_tile)
        multiply(weights, columns, 1, dy_tile, rows, count, depth, out)
        unpack(out, keys, k_at + width, size, 1.0, dkv)

        pack(kv, keys, k_at + width, size, 1.0, out)
        transpose(dy_tile, columns, depth, transposed)
        multiply(out, depth, 1, transposed, rows, size, columns, dscores)
        _softmax_backward(weights, dscores, rows, columns)

        multiply(dscores, 1, columns, k_tile, count, rows, depth, out)
        unpack(out, queries, q_at, size, 1 / math.sqrt(size), dq)
        multiply(dscores, columns, 1, q_tile, rows, count, depth, out)
        unpack(out, keys, k_at, size, math.log(2), dkv)


@kernel
def _backward(
    q: Array,
    kv: Array,
    heads: int,
    all_queries: Array,
    all_keys: Array,
    starts: Array,
    groups: Array,
    space: Array,
    dy: Array,
    dq: Array,
    dkv: Array,
) -> None:
    """Queries that have no gradient are left out."""
    leave_python()
    live = np.empty_like(all_queries)
    for window in range(len(dy)):
        for block in range(len(starts) - 1):
            count = 0
            for query in all_queries[starts[block, 0] : starts[block + 1, 0]]:
                if is_zero(dy[window, query]):
                    dq[window, query, : dy.shape[2]] = 0
                else:
                    live[count] = query
                    count += 1
            keys = all_keys[starts[block, 1] : starts[block + 1, 1]]
            _block_backward(
                q[window % len(q)], kv[window], heads, live[:count], keys, groups, space,
                dy[window], dq[window], dkv[window],
            )  # fmt: skip
    rejoin_python()
