"""Where people's hips are, and which way they face, frame by frame."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..recording import FPS

Placement = Literal["marks", "free"]
Walks = NDArray[np.float64]  # (walks, 2): from and until which second someone may change places

MARKS = np.array([[0.0, -0.8], [0.0, 0.0], [0.0, 0.8]])
AREA = np.array([0.6, 1.1])  # either side of the origin
PERSONAL_SPACE = 0.7

_MARK_ERROR = 0.03
_MARK_SWAY = 0.10  # root mean square distance
_FREE_SWAY = 0.03
_FACING_SPREAD = np.radians(15)  # of a person's direction in a take
_FACING_SWAY = np.radians(8)
_TOP_SPEED = 0.5  # on average over a walk, in m/s
_TRIES = 16
_STILL_SECONDS = 4.0
_BRAKING = 0.4  # seconds


def own_time(frames: int, still: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """A person's seconds of motion by each frame. For the share `still` of the time they stop."""
    stretches = np.arange(frames) / FPS / _STILL_SECONDS + rng.random()
    stopped = rng.random(int(stretches[-1]) + 3) < still
    now, through = stretches.astype(np.int64) + 1, stretches % 1
    since = np.where(stopped[now - 1], through, 1)
    until = np.where(stopped[now + 1], 1 - through, 1)
    pace = ~stopped[now] * smoothstep(np.minimum(since, until) * _STILL_SECONDS / _BRAKING)
    return np.asarray((pace.cumsum() - pace[0]) / FPS)


def unbroken(walks: Walks, own: NDArray[np.float64]) -> Walks:
    """From a person's `own` time to the take's, without the walks in which they stop."""
    time = np.arange(len(own)) / FPS
    stops = own[1:][np.diff(own) == 0]
    kept = walks[
        np.searchsorted(stops, walks[:, 0]) == np.searchsorted(stops, walks[:, 1], "right")
    ]
    return np.asarray(kept + np.interp(kept, own, time - own))


def place(
    placement: Placement,
    walks: Sequence[Walks],
    own_times: NDArray[np.float64],
    rng: np.random.Generator,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """Spots and the sway around them, (people, frames, 2) each, and headings (people, frames)."""
    people, frames = own_times.shape
    time, wander = np.arange(frames) / FPS, _wander(own_times, rng)
    headings = rng.normal(0, _FACING_SPREAD, (people, 1)) + _FACING_SWAY * wander[..., 2]
    sway = wander[..., :2] / np.sqrt(2)
    if placement == "marks":
        marks = rng.permutation(MARKS)[:people] + rng.normal(0, _MARK_ERROR, (people, 2))
        return np.repeat(marks[:, None], frames, axis=1), _MARK_SWAY * sway, headings
    spots = _roam(walks, time, rng)
    # Nobody sways further than the edge of the area, or than half of the room between two.
    gaps = np.linalg.norm(spots[:, None] - spots, axis=-1)
    gaps[np.diag_indices(people)] = np.inf
    room = np.minimum((gaps.min(axis=1) - PERSONAL_SPACE) / 2, (AREA - np.abs(spots)).min(axis=-1))
    return spots, np.minimum(_FREE_SWAY, room / 2)[..., None] * sway, headings


def smoothstep(x: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 0 at x ≤ 0 to 1 at x ≥ 1, starting and ending at rest."""
    x = np.minimum(np.maximum(x, 0), 1)
    return x * x * (3 - 2 * x)


def _wander(times: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    """Slow curves (people, frames, 3) with a root mean square of 1, never beyond ±2."""
    hertz, phase = rng.uniform(0.04, 0.2, (2, len(times), 1, 3)), rng.random((2, len(times), 1, 3))
    return np.asarray(np.sin(2 * np.pi * (hertz * times[..., None] + phase)).sum(axis=0))


def _roam(
    walks: Sequence[Walks], time: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Whoever sets off picks a straight path that stays clear of all that were picked before."""
    people = len(walks)
    origins = _spread_out(people, rng)
    targets, spans = origins.copy(), np.tile([-1.0, 0.0], (people, 1))

    def whereabouts(at: NDArray[np.float64]) -> NDArray[np.float64]:
        progress = smoothstep((at - spans[:, :1]) / (spans[:, 1:] - spans[:, :1]))
        return np.asarray(origins[:, None] + progress[..., None] * (targets - origins)[:, None])

    spots, done = np.empty((people, len(time), 2)), 0
    for start, end, walker in sorted((*span, i) for i, own in enumerate(walks) for span in own):
        now = int(np.searchsorted(time, start))
        spots[:, done:now], done = whereabouts(time[done:now]), now
        # Until everyone has arrived, for the others may yet walk up to where this path ends.
        ahead = np.arange(np.floor(start * FPS), max(end, spans.max()) * FPS + 1) / FPS
        others = np.delete(whereabouts(ahead), walker, axis=0)
        here = targets[walker].copy()
        steps = rng.uniform(-AREA, AREA, (_TRIES, 2)) - here
        reach = _TOP_SPEED * (end - start)
        steps *= reach / np.maximum(np.hypot(*steps.T), reach)[:, None]
        paths = here + smoothstep((ahead - start) / (end - start))[:, None] * steps[:, None]
        apart = paths[:, None] - others
        clear = (np.hypot(apart[..., 0], apart[..., 1]) > PERSONAL_SPACE).all(axis=(1, 2))
        if clear.any():
            origins[walker], targets[walker] = here, here + steps[clear.argmax()]
            spans[walker] = start, end
    spots[:, done:] = whereabouts(time[done:])
    return spots


def _spread_out(people: int, rng: np.random.Generator) -> NDArray[np.float64]:
    while True:
        spots = rng.uniform(-AREA, AREA, (people, 2))
        if (np.linalg.norm(spots[:, None] - spots, axis=-1) <= PERSONAL_SPACE).sum() == people:
            return spots
