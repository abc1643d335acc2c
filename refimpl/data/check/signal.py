"""Faults in a take's audio."""

from collections.abc import Iterator

import numpy as np

from ....autograd import Array
from ...formats.audio import Audio
from ...formats.stretches import stretches
from ..sync import listening
from ..sync.alignment import Alignment
from .wording import when

FULL_SCALE = 0.999  # some recorders stop a step or two short of 1
SILENCE = 1e-4  # of the loudest channel's power

_SLICE = 0.1  # seconds, in which levels are measured
_BRIEF = 1.0  # seconds of silence, or without the probe, that are let pass
_RINGING = 0.4  # seconds for which a clap may drown the probe


def level_faults(audio: Audio, heard: listening.Heard, alignment: Alignment) -> Iterator[str]:
    """Clipping and silent channels, in the part that is used. A clap may clip."""
    rate = audio.recorded_rate
    size, first = round(_SLICE * rate), round(alignment.start * rate)
    slices = round(alignment.stop * rate - first) // size
    if slices < 1:
        return
    levels = [
        _levels(audio.as_recorded(first + at * size, min(20, slices - at) * size), size)
        for at in range(0, slices, 20)
    ]
    peaks, powers = np.concatenate(levels, axis=-1)
    times = alignment.start + np.arange(slices + 1) * _SLICE

    clipped = (peaks >= FULL_SCALE) & (peaks.max() <= 1)  # a float file may go beyond unharmed
    clipped[:, _in_a_clap(times, heard.claps, _SLICE)] = False
    if clipped.any():
        channels = ", ".join(map(str, np.flatnonzero(clipped.any(axis=1)) + 1))
        where = when(times[stretches(clipped.any(axis=0))])
        yield f"clipping in channel {channels}, {where}: turn down the recorder or the speakers"
    for channel, silent in enumerate(powers <= SILENCE * powers.max(axis=0), 1):
        if len(runs := stretches(silent, at_least=min(_BRIEF / _SLICE, slices))):
            yield f"channel {channel} is silent {when(times[runs])}"


def probe_faults(heard: listening.Heard, alignment: Alignment) -> Iterator[str]:
    """Stretches of the used part in which nothing repeats at the probe's period."""
    step = listening.BLOCK / listening.RATE
    times = (np.arange(len(heard.probing) + 1) * step).clip(alignment.start, alignment.stop)
    audible = np.cumsum([0, *np.diff(times) * ~_in_a_clap(times, heard.claps, _RINGING)])
    runs = stretches(~heard.probing)
    runs = runs[np.diff(audible[runs])[:, 0] > min(_BRIEF, 0.9 * audible[-1])]
    if len(runs) and alignment.stop > step:
        yield f"the probe is missing {when(times[runs])}: was it played, and at its own speed?"


def _in_a_clap(times: Array, claps: Array, lasting: float) -> Array:
    """Whether each stretch between `times` overlaps one of `claps`, which are in order."""
    begun, over = (
        np.searchsorted(claps, times[1:] + 0.01),
        np.searchsorted(claps + lasting, times[:-1]),
    )
    overlaps: Array = begun > over
    return overlaps


def _levels(samples: Array, size: int) -> Array:
    """The peak and the power of each slice: (2, channels, slices)."""
    slices = np.ascontiguousarray(samples).reshape(len(samples), -1, size)
    return np.stack([np.abs(slices).max(axis=2), slices.var(axis=2)])
