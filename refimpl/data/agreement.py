"""Whether audio and poses belong together: the sound changes most when people move fastest."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...autograd import Array
from .audio_faults import NO_PROBE
from .periods import Periods

FEWEST_PERIODS = 120  # with motion in them: 10 s
MOVING = 0.03  # m/s, as the mean of a person's joints; a skeleton's jitter is less
NOISY = 0.025  # a change that noise 16 dB below the probe makes, which hides slow motion
# Unrelated takes correlate by 0 ± 1.7 / √periods. Five times that is needed, within limits.
CHANCE, LEAST, MOST = 1.7, 0.1, 0.25

_TREND = 11  # periods. What is slower than this says little, since it has few ups and downs.
_CLAPPING = 1.5  # seconds around a clap. All takes have those, so they say nothing.


class Agreement(NamedTuple):
    """Over so many periods in which people move. Too few of them neither confirm nor refute."""

    correlation: float = 0.0
    periods: int = 0

    @property
    def is_known(self) -> bool:
        return self.periods >= FEWEST_PERIODS

    @property
    def needed(self) -> float:
        return min(max(5 * CHANCE / math.sqrt(max(self.periods, 1)), LEAST), MOST)

    @property
    def confirms(self) -> bool:
        return self.is_known and self.correlation >= self.needed

    @property
    def refutes(self) -> bool:
        return self.is_known and not self.confirms


def measure_agreement(periods: Periods, speed: Array, claps: Array) -> Agreement:
    """The rank correlation of each period's change with `speed`, which is NaN where not used."""
    used = ~np.isnan(speed) & (periods.change < NO_PROBE)
    for clap in claps:
        used &= np.abs(periods.edges[:-1] - clap) > _CLAPPING
    moving = speed[used] > MOVING
    if moving.sum() < 2:
        return Agreement()
    sound, motion = (_detrended_ranks(values[used])[moving] for values in (periods.change, speed))
    scale = math.sqrt((sound @ sound) * (motion @ motion)) + 1e-9
    agreement = Agreement(float(sound @ motion) / scale, len(sound))
    is_noisy = np.mean(periods.change[used] < NOISY) < 0.1
    return Agreement() if is_noisy and not agreement.confirms else agreement


def pooled(parts: Iterable[Agreement]) -> Agreement:
    correlations, periods = np.reshape([*parts], (-1, 2)).T
    return Agreement(float(correlations @ periods / max(periods.sum(), 1)), int(periods.sum()))


def _detrended_ranks(values: Array) -> Array:
    ranks, at = np.searchsorted(np.sort(values), values), np.arange(len(values))
    first, end = (at - _TREND // 2).clip(0), (at + _TREND // 2 + 1).clip(max=len(values))
    sums = np.concatenate([[0], ranks.cumsum()])
    rest: Array = ranks - (sums[end] - sums[first]) / (end - first)
    return rest
