"""What the cameras saw: how fast people move, and claps, which close fast and stop dead."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..formats.capture import Capture
from ..formats.poses import poses_at
from ..formats.stretches import stretches
from ..recording import PERIOD, SAMPLE_RATE
from ..skeleton import Skeleton
from .clock import spaced

HANDS = ("LeftHand", "RightHand")

_FAST = 0.6  # m/s: slower hands make no sound
_CLOSE = 0.25  # metres between the wrists, or the markers, at most
_SUDDEN = 0.05  # seconds from full speed to rest, at most: the cameras' software smooths
_RATE = 120  # at more frames a second, the speed from one to the next is mostly noise


class Motion(NamedTuple):
    times: Array  # seconds into the motion capture
    speed: Array  # m/s over a period of the probe: the mean of a person's joints, summed
    seconds: float
    fps: float


def measure_motion(captures: Sequence[Capture]) -> Motion:
    period, seconds = PERIOD / SAMPLE_RATE, min(capture.seconds for capture in captures)
    times = np.arange(0, max(seconds, 2 * period), period / 2)
    poses = poses_at(captures, times)
    steps = poses[2:] - poses[:-2]
    distances = np.sqrt(np.einsum("...i,...i", steps, steps))
    means = np.nansum(distances, axis=2) / np.sum(distances >= 0, axis=2).clip(1)
    return Motion(times[1:-1], means.sum(axis=1) / period, seconds, min(c.fps for c in captures))


def hand_claps(captures: Sequence[Capture], skeleton: Skeleton) -> Array:
    """Anyone's claps, in seconds into the motion capture."""
    if not set(HANDS) <= set(skeleton.joints):
        raise UserError(f"claps are found in the joints {' and '.join(HANDS)}")
    times = [
        impacts(hands[:, 0] - hands[:, 1], capture.fps)
        for capture in captures
        for hands in capture.poses[:, :, skeleton.indices(*HANDS)].swapaxes(0, 1)
    ]
    return spaced(np.concatenate([[], *times]))


def clapper_claps(captures: Sequence[Capture], markers: Sequence[str]) -> Array:
    """The same from the two `markers` on a clapper's jaws."""
    for capture in captures:
        if set(markers) <= capture.markers.keys():
            upper, lower = (capture.markers[name] for name in markers)
            return spaced(impacts(upper - lower, capture.fps))
    raise UserError(f"none of its CSV files has both markers {markers[0]!r} and {markers[1]!r}")


def impacts(apart: Array, fps: float) -> Array:
    """When the vector `apart` (frames, 3) stops shrinking, to a fraction of a frame.

    That is where the line of the fastest approach meets the distance at which the points stop.
    """
    every = max(int(fps // _RATE), 1)
    distance, step = np.linalg.norm(apart[::every].astype(np.float64), axis=1), every / fps
    reach = max(round(_SUDDEN / step), 2)
    closing = -np.diff(distance) / step
    ends = stretches(closing > _FAST)[:, 1]
    ends = ends[(ends >= reach) & (ends < len(distance) - reach), None]
    fastest = ends[:, 0] - reach + closing[ends + np.arange(-reach, 0)].argmax(axis=1)
    shut = distance[ends + np.arange(reach)].min(axis=1)  # NaN beside a gap, and then dropped
    times = fastest * step + (distance[fastest] - shut) / closing[fastest]
    sudden = times < ends[:, 0] * step + 1.01 * step
    found: Array = times[(shut < _CLOSE) & sudden] + 0.5 / fps
    return found
