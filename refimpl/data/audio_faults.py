"""Faults in the part of a take's audio that is used."""

from collections.abc import Iterator

import numpy as np

from ...autograd import Array
from ..formats.stretches import stretches
from .findings import Finding, blemish, when
from .periods import Periods

CLIPPED = 0.001  # of a period's samples; normalised audio has fewer at full scale
SILENCE = 1e-4  # of the loudest channel's power
NO_PROBE = 0.7  # change from period to period: 1 in noise, and under 0.1 as people move

_BRIEF = 1.0  # seconds without the probe that are let pass
_RINGING = 0.4  # seconds for which a clap may clip, or drown the probe


def audio_faults(periods: Periods, start: float, stop: float, claps: Array) -> Iterator[Finding]:
    times, seconds = periods.edges.clip(start, stop), stop - start
    begun, over = (
        np.searchsorted(claps, periods.edges[1:] + 0.01),
        np.searchsorted(claps + _RINGING, periods.edges[:-1]),
    )
    judged = np.diff(times) * (begun <= over)  # the seconds of each period that count

    clipped = (periods.clipped > CLIPPED) & (judged > 0)[:, None]
    silent = periods.power <= SILENCE * periods.power.max(axis=1, keepdims=True)
    for kind, spoilt, remedy in (
        ("clipping", clipped, "Turn down the recorder or the speakers, and record it again"),
        ("silence", silent & (judged > 0)[:, None], "Look at the recorder's inputs"),
    ):
        if spoilt.any():
            channels = ", ".join(map(str, np.flatnonzero(spoilt.any(axis=0)) + 1))
            spans = times[stretches(spoilt.any(axis=1))]
            cause = f"{kind} in channel {channels}, {when(spans)}"
            yield blemish(kind, cause, remedy, spans, seconds)

    runs, elapsed = stretches(periods.change > NO_PROBE), np.cumsum([0, *judged])
    runs = runs[np.diff(elapsed[runs])[:, 0] > min(_BRIEF, 0.9 * elapsed[-1])]
    if len(runs):
        remedy = "Play it at its own speed, or `trim` the take to where it plays"
        spans = times[runs]
        yield blemish("probe", f"the probe is missing {when(spans)}", remedy, spans, seconds)
