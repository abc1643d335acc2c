"""Faults in a take's poses. Times are seconds into the motion capture, where they are mended."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ....autograd import Array
from ...formats.conventions import infer_up, typical
from ...formats.stretches import stretches
from ...skeleton import AMP_SKELETON
from .wording import when

LONGEST_BONE = 0.65  # metres: the thigh of someone 2.4 m tall
STRETCH = 0.1  # metres off a bone's usual length; Motive's forearms vary by 0.07
LOST_SHARE = 0.05  # of a person's joints, over the time that they are there
LONG_GAP = 2.0  # seconds. A whole person who is gone for longer has left.
LEAP = 0.3  # metres, which no hips cover from one frame to the next

_JOINTS = AMP_SKELETON.joints


def motion_faults(poses: Array, names: list[str], times: Array) -> Iterator[str]:
    """`poses` (frames, people, 21, 3) has frame i from `times[i]` to `times[i + 1]`."""
    for name, person in zip(names, poses.swapaxes(0, 1), strict=True):
        for fault in (*_gaps(person, times), *_bones(person, times)):
            yield f"{name}: {fault}"
    for (one, other), pair in zip(
        combinations(names, 2), combinations(poses[:, :, 0].swapaxes(0, 1), 2), strict=True
    ):
        if len(swaps := _swaps(*pair, times)):
            yield f"{one} and {other} swap skeletons {when(swaps)}"
    if infer_up(poses) == "y":
        yield "the people lie along y: z must be up"


def _gaps(person: Array, times: Array) -> Iterator[str]:
    lost = np.isnan(person[..., 0])
    if lost.all():
        yield "never seen"
        return
    long, there = LONG_GAP / (times[1] - times[0]), np.ones(len(lost), bool)
    for start, stop in stretches(np.asarray(lost.all(axis=1))):
        there[start:stop] = stop - start < long and start > 0 and stop < len(there)
    lost &= there[:, None]
    gaps = [stretches(joint, at_least=long) for joint in lost.T]
    share = lost[there].mean()
    if gapped := [joint for joint, runs in zip(_JOINTS, gaps, strict=True) if len(runs)]:
        longest = max((run for runs in gaps for run in runs), key=np.ptp)
        yield (
            f"gaps of over {LONG_GAP:g} s in {', '.join(gapped)}, the longest "
            f"{when(times[longest][None])}; {share:.1%} of all joints are lost"
        )
    elif share > LOST_SHARE:
        worst = _JOINTS[lost.sum(axis=0).argmax()]
        yield f"gaps: {share:.1%} of all joints are lost, {worst} most often"


def _bones(person: Array, times: Array) -> Iterator[str]:
    wrong, bones = np.zeros(len(person), bool), []
    for bone in AMP_SKELETON.bones:
        parent, child = AMP_SKELETON.indices(*bone)
        lengths = np.linalg.norm(person[:, child] - person[:, parent], axis=1)
        off = np.abs(lengths - typical(lengths))
        if (impossible := (lengths > LONGEST_BONE) | (off > STRETCH)).any():
            wrong |= impossible
            bones.append(
                f"{'-'.join(bone)} of {lengths[impossible][off[impossible].argmax()]:.2f} m"
            )
    if bones:
        more = f" and {len(bones) - 3} more" if len(bones) > 3 else ""
        where = when(times[stretches(wrong)])
        yield f"impossible bone lengths {where}: {', '.join(bones[:3])}{more}"


def _swaps(one: Array, other: Array, times: Array) -> Array:
    """(start, stop) of each step, over a gap or not, in which two hips change places."""
    seen = np.flatnonzero(~np.isnan(one[:, 0] + other[:, 0]))
    hips = np.stack([one[seen], other[seen]], axis=1)
    straight = np.linalg.norm(hips[1:] - hips[:-1], axis=2).mean(axis=1)
    crossed = np.linalg.norm(hips[1:] - hips[:-1, ::-1], axis=2).mean(axis=1)
    steps = times[np.stack([seen[:-1], seen[1:]], axis=1)]
    brief = steps[:, 1] - steps[:, 0] < LONG_GAP / 2  # too brief to have walked round each other
    swaps: Array = steps[brief & (straight > LEAP) & (crossed < straight / 2)]
    return swaps
