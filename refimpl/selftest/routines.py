"""What is not differentiated, against its definition: matching, AdamW and the like."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...autograd import Array, Backend
from ...autograd.ops.matching import ABSENT, match, matching_costs
from ...autograd.optimiser import AdamWSettings, adamw
from ...autograd.parameters import update_average
from ..model.loss import CONFIDENCE_WEIGHT
from .findings import EXACT, Finding, fetch, largest_error, normal, worst
from .operations import widen

TOLERANCE = 1e-6  # these compute in float32 whatever the precision
Routine = Callable[..., Array]


def scene(
    dtype: DTypeLike, people: int, spare_slots: int, frames: int, coordinates: int
) -> tuple[Array, Array, Array]:
    """Poses, logits and targets, with lost coordinates, absent people and a window of nobody."""
    windows, slots, random = 4, people + spare_slots, np.random.default_rng(people)
    targets = normal((windows, frames, people, coordinates), np.float32, 2)
    lost = random.random(targets.shape) < 0.2
    absent = random.random((windows, 1, people, 1)) < 0.2
    targets[lost | absent] = targets[0] = np.nan
    poses = normal((windows, slots, frames, coordinates), dtype)
    return poses, normal((windows, slots), dtype), targets


def matched(backend: Backend, poses: Array, logits: Array, targets: Array) -> Array:
    poses, logits, targets = map(backend.array, (poses, logits, targets))
    slots = backend.implementation(match)(poses, logits, targets, CONFIDENCE_WEIGHT)
    return fetch(backend, slots).astype(np.int32)


def is_assignment(slots: Array, targets: Array, count: int) -> bool:
    """Whether everybody present, and nobody else, has one of `count` slots to themselves."""
    taken = [row[row != ABSENT].tolist() for row in slots]
    distinct = all(len(set(row) & set(range(count))) == len(row) for row in taken)
    return distinct and np.array_equal(slots == ABSENT, np.isnan(targets).all((1, 3)))


def compare_matching(
    backend: Backend, poses: Array, logits: Array, targets: Array
) -> Iterator[Finding]:
    """By cost, since assignments may tie."""
    slots = matched(backend, poses, logits, targets)
    poses, logits, targets = map(widen, (poses, logits, targets))
    costs = matching_costs(poses, logits, targets, CONFIDENCE_WEIGHT)

    def cost(slots: Array) -> Array:
        chosen = np.take_along_axis(costs, slots[..., None], 2)[..., 0]
        return np.asarray(chosen.sum(1, where=slots != ABSENT))

    error = np.inf
    if is_assignment(slots, targets, poses.shape[1]):
        error = largest_error(cost(slots), cost(matched(EXACT, poses, logits, targets)))
    yield Finding("cost", error, TOLERANCE)


def compare_exactly(backend: Backend, routine: Routine, *given: Any) -> Iterator[Finding]:
    """For what only counts, copies or sorts."""

    def run(backend: Backend, place: Callable[[Array], Array]) -> Array:
        placed = [place(x) if isinstance(x, np.ndarray) else x for x in given]
        return fetch(backend, backend.implementation(routine)(*placed))

    yield Finding("result", largest_error(run(backend, backend.array), run(EXACT, widen)), 0)


def compare_average(backend: Backend, average: Array, latest: Array) -> Iterator[Finding]:
    """After a sound step, one whose loss is not finite, and one whose gradient is not."""

    def averaged(backend: Backend) -> Array:
        result = backend.array(average.copy(), backend.master_dtype)
        for step in [(1, 1), (np.nan, 1), (1, np.inf)]:
            given = (backend.array(x, backend.master_dtype) for x in (latest, *step))
            backend.implementation(update_average)(result, *given)
        return fetch(backend, result)

    yield Finding("result", largest_error(averaged(backend), averaged(EXACT)), TOLERANCE)


def adamw_buffers(size: int, magnitude: float = 1.0) -> list[Array]:
    """Values, gradients of about that `magnitude`, and both moments."""
    values, gradients, first, second = (normal((size,), np.float32, seed) for seed in range(4))
    return [values, gradients * np.float32(magnitude), first, second**2 + 0.1]


def updated(
    backend: Backend, buffers: list[Array], loss: float, step: int, settings: AdamWSettings
) -> list[Array]:
    """The norm, then the values, their working copy and both moments after a step."""
    dtype = backend.master_dtype
    values, gradients, first, second = (backend.array(buffer.astype(dtype)) for buffer in buffers)
    working = values.astype(backend.dtype, copy=False)
    norm = backend.implementation(adamw)(
        values,
        working,
        gradients,
        first,
        second,
        loss=backend.array(loss, dtype),
        schedule=backend.array([0.1, step]),
        settings=settings,
    )
    return [fetch(backend, array) for array in (norm, values, working, first, second)]


def compare_adamw(
    backend: Backend, buffers: list[Array], step: int, settings: AdamWSettings
) -> Iterator[Finding]:
    norm, values, working, first, second = updated(backend, buffers, 1, step, settings)
    exact_norm, _, *exact = updated(EXACT, buffers, 1, step, settings)
    errors = map(largest_error, (values, first, second), exact)
    yield Finding("update", worst([largest_error(norm, exact_norm, 0), *errors]), TOLERANCE)
    rounded = values.astype(np.float32).astype(backend.dtype)
    yield Finding("working copy", largest_error(working, widen(rounded)), 0)
