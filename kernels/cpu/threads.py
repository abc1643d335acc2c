"""One pool of threads, each taking whole shards of a batch with BLAS held to a single thread.

Two pools that take turns, such as BLAS's and Numba's, spin against each other. A batch that
cannot be split gets the same threads as a `team`.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import TypeVar

import numba
import numpy as np

from ...autograd import Array
from ...autograd.runtime import ShardWork
from . import blas, gil, team

T = TypeVar("T")

THREADS: int = numba.config.NUMBA_NUM_THREADS
# Values in one activation of a shard. Larger shards pack the weights less often, but outgrow the
# cache, and in training each thread holds all of its shard's activations.
TRAINING_SHARD, PREDICTION_SHARD = 180_000, 350_000
MODEL_OVERHEAD = 7_000  # see `in_parallel`: for a pass through the model
PASS_OVERHEAD = 100_000  # and for one pass over an array
TEAM_SHARE = 10_000  # values in an activation, for each member of a team


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits the pool but not its threads."""
    return ThreadPoolExecutor(max(THREADS - 1, 1), "soundmhpe")


def split(count: int, parts: int) -> list[slice]:
    """At most `parts` slices of nearly equal length that cover `range(count)`."""
    parts = max(min(parts, count), 1)
    return [slice(*ends) for ends in pairwise(count * i // parts for i in range(parts + 1))]


def _may_fan_out() -> bool:
    """Only the main thread fans out, and only once: any other caller is one of several already."""
    return threading.current_thread() is threading.main_thread() and not blas.held.get()


def in_parallel(work: Callable[[slice], T], count: int, size: int, overhead: int) -> list[T]:
    """`work` on one slice of `range(count)` for each thread that is worth waking.

    An item holds `size` values, and each thread costs as much time under the GIL as `overhead`
    values. The sum of both parts is least for √(values / overhead) threads.

    The slices are fixed, not taken as threads fall idle, so that sums are repeatable.
    """
    worth_waking = math.isqrt(count * size // overhead)
    mine, *others = split(count, min(THREADS, worth_waking) if _may_fan_out() else 1)
    if not others:
        return [work(mine)]
    work = gil.taking_turns()(work)
    with blas.one_thread():
        # NumPy keeps its error settings in the context.
        futures = [_pool(os.getpid()).submit(copy_context().run, work, part) for part in others]
        try:
            first = work(mine)
        finally:
            wait(futures)
    return [first, *(future.result() for future in futures)]


@contextmanager
def _team(worth_waking: int) -> Iterator[None]:
    """If the batch was not shared out, the idle threads help inside this one's kernels."""
    if worth_waking < 2 or not _may_fan_out():
        yield
        return
    with blas.one_thread(), team.assembled(_pool(os.getpid()), min(THREADS, worth_waking)):
        yield


def _shards(part: slice, window_size: int, size: int) -> list[slice]:
    windows = part.stop - part.start
    shards = split(windows, -(-windows * window_size // size))
    return [slice(part.start + shard.start, part.start + shard.stop) for shard in shards]


def map_shards(
    work: Callable[[slice], tuple[Array, ...]], windows: int, window_size: int
) -> tuple[Array, ...]:
    def run(part: slice) -> list[tuple[Array, ...]]:
        with _team(windows * window_size // TEAM_SHARE):
            return [work(shard) for shard in _shards(part, window_size, PREDICTION_SHARD)]

    results = chain.from_iterable(in_parallel(run, windows, window_size, MODEL_OVERHEAD))
    return tuple(map(np.concatenate, zip(*results, strict=True)))


@lru_cache(maxsize=THREADS)
def _private_gradient(size: int, owner: int) -> Array:
    return np.empty(size, np.float32)


def sum_shards(work: ShardWork, windows: int, window_size: int, gradients: Array) -> Array:
    def run(part: slice) -> tuple[Array, Array]:
        own = _private_gradient(gradients.size, part.start) if part.start else gradients
        own.fill(0)
        shards = _shards(part, window_size, TRAINING_SHARD)
        return np.sum([work(shard, own) for shard in shards]), own

    losses, buffers = zip(*in_parallel(run, windows, window_size, MODEL_OVERHEAD), strict=True)

    def merge(span: slice) -> None:
        for buffer in buffers[1:]:
            gradients[span] += buffer[span]

    in_parallel(merge, gradients.size, 1, PASS_OVERHEAD)
    return np.asarray(np.sum(losses))
