"""How one take's audio and poses line up, and which part of it can be used."""

from typing import NamedTuple

import numpy as np

from ...autograd import Array
from ..errors import UserError
from .agreement import Agreement, measure_agreement
from .audio_events import AudioEvents
from .clock import Clock, Fit, NotSynchronised, fit_clock
from .periods import Periods
from .pose_events import Motion, clapper_claps, hand_claps, measure_motion
from .sources import Sources

FLIGHT = 1 / 343  # seconds for a clap to reach the microphone, from a metre away
SCATTER = 0.01  # seconds by which a clap may be off, beside half a frame of the cameras


class Alignment(NamedTuple):
    """Times are seconds into the audio."""

    clock: Clock
    start: float
    stop: float
    agreement: Agreement = Agreement()
    note: str = ""  # what was measured, for the user


def align(take: Sources, periods: Periods, events: AudioEvents) -> Alignment:
    """As the manifest says."""
    entry, (start, stop) = take.entry, usable_audio(take, events)
    clock, agreement, how = Clock(entry.offset or 0, entry.drift_ppm or 0), Agreement(), ""
    if take.captures:
        motion, claps, how = measure_motion(take.captures), np.empty(0), "as stated"
        if entry.offset is None and entry.sync != "aligned":
            fit = synchronise(periods, events, motion, _claps_seen(take), stop - start)
            clock, claps = fit.clock, fit.claps
            spread = "none" if fit.residual is None else f"{fit.residual * 1e3:.1f} ms"
            how = f"from {len(claps)} claps, residual {spread}"
        start, stop = max(start, clock.offset), min(stop, clock.offset + clock.rate * take.seconds)
        agreement = agreement_under(clock, periods, motion, claps, start, stop)
        if agreement.is_known:
            how += f", correlation {agreement.correlation:.2f}"
        else:
            how += ", too little motion or too much noise to confirm it"
        how = f"offset {clock.offset:+.4f} s, drift {clock.drift_ppm:+.1f} ppm, {how}; "
    if stop <= start:
        raise NotSynchronised(
            f"{how}the probe, the audio and the poses have no time in common. "
            "Are the files, `trim` and `offset` right?"
        )
    marks = [word for word, at in (("start", events.start), ("end", events.stop)) if at is not None]
    found = f"{' and '.join(marks)} mark found" if marks else "no mark found"
    note = "" if take.is_aligned else f"{how}{found}; using {start:.2f} to {stop:.2f} s"
    return Alignment(clock, start, stop, agreement, note)


def usable_audio(take: Sources, events: AudioEvents) -> tuple[float, float]:
    """Within the manifest's `trim`, and between the probe's marks."""
    start, stop = take.entry.trim or (0.0, take.audio.seconds)
    if start >= take.audio.seconds:
        raise UserError(f"trim begins after the audio, which lasts {take.audio.seconds:.2f} s")
    return max(start, events.start or 0), min(stop, events.stop or stop, take.audio.seconds)


def synchronise(
    periods: Periods, events: AudioEvents, motion: Motion, seen: Array, seconds: float
) -> Fit:
    """The clock by the claps that were heard and `seen`, where `seconds` of audio can be used."""
    try:
        return fit_clock(
            events.claps - FLIGHT,
            events.loudness,
            seen,
            seconds=max(min(seconds, motion.seconds), 1),
            tolerance=SCATTER + 0.5 / motion.fps,
            agreement=lambda fit: agreement_under(fit.clock, periods, motion, fit.claps),
        )
    except NotSynchronised as error:
        raise NotSynchronised(
            f"cannot be synchronised: {error}. Heard: {_listed(events.claps)}. "
            f"Seen: {_listed(seen)}. If these files are of one take, write offset (the seconds "
            "into the audio at which the motion capture begins) and drift_ppm under its [[take]]"
        ) from error


def agreement_under(
    clock: Clock,
    periods: Periods,
    motion: Motion,
    claps: Array,
    start: float = 0,
    stop: float = np.inf,
) -> Agreement:
    times = periods.edges[:-1]  # midway between a period's middle and that of the one before
    speed = np.interp(clock.to_capture(times), motion.times, motion.speed, np.nan, np.nan)
    speed[(times < start) | (times > stop)] = np.nan
    return measure_agreement(periods, speed, claps)


def _claps_seen(take: Sources) -> Array:
    if take.entry.sync == "clapper":
        return clapper_claps(take.captures, take.entry.clapper)
    return hand_claps(take.captures, take.layout.skeleton)


def _listed(times: Array) -> str:
    """The first and the last few."""
    words = [f"{time:.3f}" for time in times]
    if len(words) > 8:
        words[4:-4] = [f"{len(words) - 8} more"]
    return f"{', '.join(words)} s" if words else "none"
