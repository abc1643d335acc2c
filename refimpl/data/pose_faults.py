"""Faults in a take's poses. Messages give seconds into the motion capture, where one mends them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, compress

import numpy as np

from ...autograd import Array
from ..formats.conventions import nan_median, sample
from ..formats.stretches import stretches
from ..skeleton import Skeleton
from .clock import Clock
from .findings import Finding, blemish, when

LONGEST_BONE = 0.65  # metres: the thigh of someone 2.4 m tall
STRETCH = 0.1  # metres off a bone's usual length; Motive's forearms vary by 0.07
LOST_SHARE = 0.05  # of a person's joints, over the time that they are there
SHORT_GAP = 0.2  # seconds. A person who is lost for longer may be missing from a whole window.
LONG_GAP = 2.0  # seconds. A person who is gone for longer has left.
LEAP = 0.3  # metres, which no hips cover from one frame to the next
MIRRORED = -0.3  # a handedness, which is near 1 for people and near −1 for their mirror images


def pose_faults(
    poses: Array, skeleton: Skeleton, names: Sequence[str], times: Array, clock: Clock
) -> Iterator[Finding]:
    """`poses` (frames, people, joints, 3) has frame i from `times[i]` to `times[i + 1]`."""

    def local(kind: str, cause: str, spans: Array, detail: str = "") -> Finding:
        remedy = "Mend it in the motion-capture program, or `trim` the take"
        cause = f"{cause} {when(spans)}{detail}"
        return blemish(kind, cause, remedy, clock.to_audio(spans), times[-1] - times[0])

    if wrong := not_upright(poses, skeleton):
        remedy = 'Write up = "y" or up = "z", whichever the files have, or put their axes in order'
        yield Finding("upright", f"{wrong}. {remedy}")
    if mirrored := list(compress(names, _handedness(poses, skeleton) < MIRRORED)):
        yield Finding(
            "sides",
            f"{', '.join(mirrored)}: the toes point backwards, going by which side is left. Either "
            "an axis is mirrored, or left and right are swapped: put right whichever it is",
        )
    fps, lost = 1 / (times[1] - times[0]), np.isnan(poses[..., 0])
    lengths, impossible = _bones(poses, skeleton)
    for index, name in enumerate(names):
        if lost[:, index].any():
            if len(dropouts := _dropouts(lost[:, index], fps)):
                yield local("gaps", f"{name} is lost", times[dropouts])
            if gaps := _gaps(lost[:, index], skeleton, times):
                yield Finding("gaps", f"{name}: {gaps}; those are left out", is_fault=False)
        if (wrong_bones := impossible[:, index]).any():
            frame, bone = np.argwhere(wrong_bones)[0]
            example = f", such as {'-'.join(skeleton.bones[bone])}"
            example += f" of {lengths[frame, index, bone]:.2f} m"
            spans = times[stretches(wrong_bones.any(axis=1))]
            yield local("bones", f"{name}: impossible bone lengths", spans, example)
    roots = skeleton.roots(poses)[:, :, 0].swapaxes(0, 1)
    for (one, first), (other, second) in combinations(zip(names, roots, strict=True), 2):
        if len(swaps := _swaps(first, second, times)):
            yield local("swaps", f"{one} and {other} swap skeletons", swaps)


def not_upright(poses: Array, skeleton: Skeleton) -> str | None:
    """A complaint, if people stand along another direction than z."""
    joint = _by_name(poses, skeleton)
    feet, neck = (joint["LeftFoot"] + joint["RightFoot"]) / 2, joint[skeleton.neck]
    for body, low, high in nan_median(np.stack([neck - feet, feet, neck], axis=2)):  # each person
        axis = int(np.abs(body).argmax())
        along_an_axis = abs(body[axis]) > max(0.5, 0.9 * np.linalg.norm(body))
        # Whoever lies on the floor is low down, with feet away from where another floor would be.
        lies = axis != 2 and 0 < min(low[2], high[2]) < 0.4 and abs(low[axis]) > 0.3
        if along_an_axis and not (lies or (axis == 2 and body[2] > 0)):
            return f"people stand along {'−' * int(body[axis] < 0)}{'xyz'[axis]}, but z must be up"
    return None


def _by_name(poses: Array, skeleton: Skeleton) -> defaultdict[str, Array]:
    """A sample (frames, people, 3) of each joint; NaN of one that the skeleton lacks."""
    joints = np.moveaxis(sample(poses), 2, 0)
    return defaultdict(lambda: joints[0] * np.nan, zip(skeleton.joints, joints, strict=True))


def _handedness(poses: Array, skeleton: Skeleton) -> Array:
    """Of each person: whether the toes point ahead, by the hips' left or else by the arms'."""
    joint = _by_name(poses, skeleton)
    # At right angles to a foot and its shin is the left, however the leg is raised or bent.
    knees, ankles, toes = (
        np.stack([joint[f"Left{name}"], joint[f"Right{name}"]])
        for name in ("Leg", "Foot", "ToeBase")
    )
    left = np.nansum(np.cross(knees - ankles, toes - ankles), axis=0)
    named = np.stack([joint[f"Left{end}"] - joint[f"Right{end}"] for end in ("UpLeg", "Arm")], 1)
    sizes = np.linalg.norm(left, axis=-1)[:, None] + 0.02  # so that pointed feet say little
    cosines = np.vecdot(left[:, None], named) / (sizes * np.linalg.norm(named, axis=-1) + 1e-12)
    handedness: Array = np.fmin(*nan_median(cosines))
    return handedness


def _dropouts(lost: Array, fps: float) -> Array:
    """The runs of frames in which a whole person is lost, and has not left."""
    runs = stretches(lost.all(axis=1), at_least=SHORT_GAP * fps)
    first, end = runs.T
    dropouts: Array = runs[(end - first < LONG_GAP * fps) & (first > 0) & (end < len(lost))]
    return dropouts


def _gaps(lost: Array, skeleton: Skeleton, times: Array) -> str | None:
    """A complaint about the lost joints of a person who is seen, but for those never exported."""
    present = ~lost.all(axis=1, keepdims=True)
    lost = lost & present & ~lost.all(axis=0)
    gaps = [stretches(joint, at_least=LONG_GAP / (times[1] - times[0])) for joint in lost.T]
    share = lost.sum() / max(present.sum() * lost.shape[1], 1)
    if gapped := list(compress(skeleton.joints, map(len, gaps))):
        longest = max((run for runs in gaps for run in runs), key=np.ptp)
        return f"gaps in {', '.join(gapped)}, the longest {when(times[longest][None])}"
    worst = skeleton.joints[lost.sum(axis=0).argmax()]
    return f"{share:.1%} of all joints are lost, {worst} most often" if share > LOST_SHARE else None


def _bones(poses: Array, skeleton: Skeleton) -> tuple[Array, Array]:
    """Their lengths (frames, people, bones), and which are impossible."""
    parents, children = (skeleton.indices(*(b[end] for b in skeleton.bones)) for end in (0, 1))
    bones = poses[:, :, children] - poses[:, :, parents]
    lengths = np.sqrt(np.einsum("...i,...i", bones, bones))
    stretched = np.abs(lengths - nan_median(sample(lengths))) > STRETCH
    collapsed = (lengths == 0).all(axis=2, keepdims=True)
    return lengths, stretched | collapsed | (lengths > LONGEST_BONE)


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
