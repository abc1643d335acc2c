"""The line from the cameras' time to the recorder's, through the claps that both recorded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....autograd import Array
from ...errors import UserError

LARGEST_DRIFT = 500e-6  # quartz clocks differ by up to about 150 ppm
QUICKEST = 0.15  # seconds from one clap to the next

_LUCK = 0.1  # how many matches as good may be expected among unrelated events


class NotSynchronised(UserError):
    """The files are readable, but do not settle how they are aligned."""


@dataclass(frozen=True)
class Clock:
    """The motion capture begins `offset` seconds into the audio; the recorder runs fast by
    `drift_ppm` millionths."""

    offset: float = 0.0
    drift_ppm: float = 0.0

    @property
    def rate(self) -> float:
        return 1 + self.drift_ppm / 1e6

    def to_audio(self, seconds: Array) -> Array:
        return self.offset + self.rate * seconds

    def to_capture(self, seconds: Array) -> Array:
        return (seconds - self.offset) / self.rate


class Fit(NamedTuple):
    clock: Clock
    claps: Array  # those matched, in seconds into the audio
    residual: float | None  # their deviation from the line in seconds; any two lie on a line


def spaced(times: Array) -> Array:
    """In order, without those that follow another sooner than a clap could."""
    times = np.sort(times)
    kept: Array = times[np.diff(times, prepend=-np.inf) > QUICKEST]
    return kept


def fit_clock(
    heard: Array, loudness: Array, seen: Array, *, seconds: float, tolerance: float
) -> Fit:
    """The one clock under which most claps coincide within `tolerance`, in a take of `seconds`.

    Either list may lack some claps, and have events that are none. A match that has a rival, or
    that chance could have made, is refused.
    """
    if min(len(heard), len(seen)) < 2:
        raise NotSynchronised("a clap at each end must be both heard and seen")
    heard_at, seen_at = (grid.ravel() for grid in np.meshgrid(heard, seen))
    drifts = np.linspace(-1, 1, 2 * math.ceil(LARGEST_DRIFT * seconds / tolerance) + 1)
    matches = _largest_matches(heard_at, seen_at, drifts * LARGEST_DRIFT, tolerance)
    if not matches:
        raise NotSynchronised("no two claps are as far apart in the audio as in the motion")
    fit, *rivals = (_fit_line(heard_at[match], seen_at[match]) for match in matches)

    first, last = fit.claps[[0, -1]]
    if last - first < seconds / 2:
        raise NotSynchronised(
            f"the claps match only from {first:.1f} to {last:.1f} s of the audio, "
            "which is too short a part of the take to tell the drift"
        )
    ends = fit.clock.to_capture(fit.claps[[0, -1]])
    if any(np.abs(r.clock.to_audio(ends) - [first, last]).max() > 2 * tolerance for r in rivals):
        raise NotSynchronised("the claps match equally well in more than one way")

    # Under one wrong clock, the number of such loud events that coincide with one seen is Poisson.
    # All offsets and drifts were tried for the whole, and all drifts for one end given the other.
    faintest = loudness[np.isin(heard, fit.claps)].min()
    mean = np.sum(loudness > faintest / 4) * len(seen) * 2 * tolerance / seconds
    count, early = len(fit.claps), int(np.sum(fit.claps < (first + last) / 2))
    tries = [(count, seconds / tolerance / 2), (early, 1), (count - early, 1)]
    for hits, offsets in tries:
        log_chance = hits * math.log(mean) - math.lgamma(hits + 1)
        if log_chance + math.log(offsets * len(drifts) / 2) > math.log(_LUCK):
            raise NotSynchronised(f"among so many events, {count} could match by chance")
    return fit


def _largest_matches(heard: Array, seen: Array, drifts: Array, tolerance: float) -> list[Array]:
    """The largest sets, of two or more, of pairs that agree on the offset under one drift."""
    size, matches = 2, set[tuple[int, ...]]()
    for drift in drifts:
        offsets = heard - (1 + drift) * seen
        order = offsets.argsort()
        offsets = offsets[order]
        agreeing = np.searchsorted(offsets, offsets + 2 * tolerance) - np.arange(len(order))
        if agreeing.max() > size:
            size, matches = int(agreeing.max()), set()
        firsts = np.flatnonzero(agreeing == size)[:10]  # one rival is enough
        matches |= {tuple(sorted(order[first : first + size])) for first in firsts}
    return [np.array(match) for match in sorted(matches)]


def _fit_line(heard: Array, seen: Array) -> Fit:
    offset, drift = np.polynomial.polynomial.polyfit(seen, heard - seen, 1)
    clock = Clock(float(offset), float(drift * 1e6))
    misses = heard - clock.to_audio(seen)
    residual = math.sqrt(misses @ misses / (len(seen) - 2)) if len(seen) > 2 else None
    return Fit(clock, heard, residual)
