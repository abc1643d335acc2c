"""How one take's audio and poses line up, and which part of it can be used."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ....autograd import Array
from ...errors import UserError
from ..sources import Sources
from .clock import Clock, Fit, NotSynchronised, fit_clock
from .watching import clapper_claps, hand_claps

if TYPE_CHECKING:
    from .listening import Heard

FLIGHT = 1 / 343  # seconds for a clap to reach the microphone, from a metre away
SCATTER = 0.01  # seconds by which a clap may be off, beside half a frame of the cameras


@dataclass(frozen=True)
class Alignment:
    """Times are seconds into the audio."""

    clock: Clock
    start: float
    stop: float
    note: str | None = None  # what was measured, for the user


def align(take: Sources, heard: "Heard | None" = None) -> Alignment:
    """As the manifest says. A take that is not "aligned" is listened to, unless it was `heard`."""
    entry, audio = take.entry, take.audio
    if entry.sync == "aligned" and entry.offset is None:
        return _already_aligned(take)
    if heard is None:
        from .listening import listen  # which loads scipy.signal

        heard = listen(audio)
    start, stop = usable_audio(take, heard)
    how = ""
    if entry.offset is not None:
        clock, how = Clock(entry.offset, entry.drift_ppm or 0), "as stated"
    elif take.captures:
        clock, claps, residual = _from_claps(take, heard, stop - start)
        spread = "no residual from two" if residual is None else f"residual {residual * 1e3:.1f} ms"
        how = f"from {len(claps)} claps, {spread}"
    else:
        clock = Clock()
    if take.captures:
        start, stop = max(start, clock.offset), min(stop, clock.offset + clock.rate * take.seconds)
        how = f"offset {clock.offset:+.4f} s, drift {clock.drift_ppm:+.1f} ppm, {how}; "
    if stop <= start:
        raise NotSynchronised(f"{how}the probe, the audio and the poses have no time in common")
    marks = [name for name, at in (("start", heard.start), ("end", heard.stop)) if at is not None]
    found = f"{' and '.join(marks)} mark found" if marks else "no mark found"
    return Alignment(clock, start, stop, f"{how}{found}; using {start:.2f} to {stop:.2f} s")


def usable_audio(take: Sources, heard: "Heard | None") -> tuple[float, float]:
    """Within the manifest's `trim`, and between the probe's marks."""
    start, stop = take.entry.trim or (0.0, take.audio.seconds)
    if start >= take.audio.seconds:
        raise UserError(f"trim begins after the audio, which lasts {take.audio.seconds:.2f} s")
    if heard is not None:
        start, stop = max(start, heard.start or 0), min(stop, heard.stop or stop)
    return start, min(stop, take.audio.seconds)


def _already_aligned(take: Sources) -> Alignment:
    start, stop = usable_audio(take, None)
    if not take.captures:
        return Alignment(Clock(), start, stop)
    if not take.entry.trim and stop < take.seconds - 1 / take.layout.fps:
        raise UserError(
            f"{take.audio.files[-1].path} ends at {stop:.3f} s, which is shorter than its poses: "
            f"{', '.join(take.entry.poses)} last {take.seconds:.3f} s"
        )
    if start >= take.seconds:
        raise UserError(f"trim begins after the poses, which last {take.seconds:.2f} s")
    return Alignment(Clock(), start, min(stop, take.seconds))


def _from_claps(take: Sources, heard: "Heard", seconds: float) -> Fit:
    if take.entry.sync == "clapper":
        seen = clapper_claps(take.captures, take.entry.clapper)
    else:
        seen = hand_claps(take.captures, take.layout.skeleton)
    tolerance = SCATTER + 0.5 / min(capture.fps for capture in take.captures)
    seconds = max(min(seconds, take.seconds), 1)
    try:
        return fit_clock(
            heard.claps - FLIGHT, heard.loudness, seen, seconds=seconds, tolerance=tolerance
        )
    except NotSynchronised as error:
        raise NotSynchronised(
            f"cannot be synchronised: {error}. Heard: {_listed(heard.claps)}. "
            f"Seen: {_listed(seen)}. If you know them, write offset (the seconds into the audio "
            "at which the motion capture begins) and drift_ppm under its [[take]]"
        ) from error


def _listed(times: Array) -> str:
    """The first and the last few."""
    words = [f"{time:.3f}" for time in times]
    if len(words) > 8:
        words[4:-4] = [f"{len(words) - 8} more"]
    return f"{', '.join(words)} s" if words else "none"
