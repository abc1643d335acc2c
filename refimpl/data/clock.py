"""The line from the cameras' time to the recorder's, through the claps that both recorded."""

import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...autograd import Array
from ..errors import UserError
from .agreement import Agreement

LARGEST_DRIFT = 500e-6  # quartz clocks differ by up to about 150 ppm
QUICKEST = 0.15  # seconds from one clap to the next

_CANDIDATES = 30  # matches, those of most claps, that are held against the motion
_NEARLY = 0.8  # of the best correlation; a match that is off by one clap has far less
_FALSE_MATCHES = 0.1  # as good as the one found, that may be expected among unrelated events


class NotSynchronised(UserError):
    """The files are readable, but do not settle how they are aligned."""


class Clock(NamedTuple):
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
    heard: Array,
    loudness: Array,
    seen: Array,
    *,
    seconds: float,
    tolerance: float,
    agreement: Callable[[Fit], Agreement] = lambda _: Agreement(),
) -> Fit:
    """The one clock under which claps coincide within `tolerance`, in a take of `seconds`.

    Either list may lack some claps, and have events that are none. Of the matches that
    `agreement` confirms best, that of most claps is taken. If it confirms none, that of most claps
    is taken only if it has no rival and chance could not have made it.
    """
    if min(len(heard), len(seen)) < 2:
        raise NotSynchronised("a clap at each end must be both heard and seen")
    drifts = np.linspace(-1, 1, 2 * math.ceil(LARGEST_DRIFT * seconds / tolerance) + 1)
    matches = _largest_matches(heard, seen, drifts * LARGEST_DRIFT, tolerance, seconds / 2)
    if not matches:
        raise NotSynchronised(
            "no two claps, half the take or more apart, are as far apart in the audio as in the "
            "motion"
        )
    fits = [_fit_line(*match) for match in matches]
    scores = [one.correlation if one.confirms else 0 for one in map(agreement, fits)]
    fit, *others = compress(fits, [score >= _NEARLY * max(scores) for score in scores])

    first, last = fit.claps[[0, -1]]
    ends = fit.clock.to_capture(fit.claps[[0, -1]])
    rivals = [other.clock for other in others if len(other.claps) == len(fit.claps)]
    if any(np.abs(rival.to_audio(ends) - [first, last]).max() > 2 * tolerance for rival in rivals):
        raise NotSynchronised("the claps match equally well in more than one way")

    # Under one wrong clock, the number of such loud events that coincide with one seen is Poisson.
    # All drifts were tried for one end given the other, and all offsets too for the whole.
    faintest = loudness[np.isin(heard, fit.claps)].min()
    mean = np.sum(loudness > faintest / 4) * len(seen) * 2 * tolerance / seconds
    count, early = len(fit.claps), int(np.sum(fit.claps < (first + last) / 2))
    offsets = 1 if max(scores) else seconds / tolerance / 2
    for hits, tries in ((count, offsets), (early, 1), (count - early, 1)):
        log_chance = hits * math.log(mean) - math.lgamma(hits + 1)
        if log_chance + math.log(tries * len(drifts) / 2) > math.log(_FALSE_MATCHES):
            raise NotSynchronised(f"among so many events, {count} could match by chance")
    return fit


def _largest_matches(
    heard: Array, seen: Array, drifts: Array, tolerance: float, span: float
) -> list[tuple[Array, Array]]:
    """Claps (heard, seen) that agree on the offset under one drift, and lie `span` apart."""
    heard, seen = (grid.ravel() for grid in np.meshgrid(heard, seen))
    matches = set[tuple[int, ...]]()
    for drift in drifts:
        offsets = heard - (1 + drift) * seen
        order = offsets.argsort()
        offsets = offsets[order]
        agreeing = np.searchsorted(offsets, offsets + 2 * tolerance) - np.arange(len(order))
        firsts = np.argsort(-agreeing, kind="stable")[:_CANDIDATES]
        for first in firsts[agreeing[firsts] > 1]:
            match = sorted(order[first : first + agreeing[first]].tolist())
            if heard[match[-1]] - heard[match[0]] >= span:
                matches.add(tuple(match))
    largest = sorted(matches, key=lambda match: (-len(match), match))[:_CANDIDATES]
    return [(heard[list(match)], seen[list(match)]) for match in largest]


def _fit_line(heard: Array, seen: Array) -> Fit:
    slope = np.polynomial.polynomial.polyfit(seen, heard - seen, 1)[1]
    drift = float(np.clip(slope, -LARGEST_DRIFT, LARGEST_DRIFT))  # a short take may seem beyond
    clock = Clock(float(np.mean(heard - (1 + drift) * seen)), drift * 1e6)
    misses = heard - clock.to_audio(seen)
    residual = math.sqrt(misses @ misses / (len(seen) - 2)) if len(seen) > 2 else None
    return Fit(clock, heard, residual)
