"""The fifteen people: their bones, their habits, and the spheres that stand in for their flesh."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..skeleton import AMP_SKELETON
from .spheres import RADII, Spheres

GROUPS = ("A", "B", "C")
GROUP_SIZE = 5
PARENTS = AMP_SKELETON.indices(*(parent for parent, _ in AMP_SKELETON.bones))

# Each joint from its parent, upright with the arms down and facing +x, in body heights; and the
# measure that it varies with from one person to the next.
_LEFT_AND_MIDDLE = {
    "Spine": ((0, 0, 0.050), "trunk"),
    "Spine1": ((0, 0, 0.115), "trunk"),
    "Neck": ((0, 0, 0.130), "trunk"),
    "Head": ((0.010, 0, 0.082), "neck"),
    "Shoulder": ((0, 0.022, 0.110), "trunk"),
    "Arm": ((0, 0.083, -0.008), "shoulders"),
    "ForeArm": ((0, 0, -0.168), "arms"),
    "Hand": ((0, 0, -0.146), "arms"),
    "UpLeg": ((0, 0.053, 0), "hips"),
    "Leg": ((0, 0, -0.243), "legs"),
    "Foot": ((0, 0, -0.243), "legs"),
    "ToeBase": ((0.080, 0, -0.034), "legs"),
}
_BONES = [
    _LEFT_AND_MIDDLE[joint.removeprefix("Left").removeprefix("Right")]
    for joint in AMP_SKELETON.joints[1:]
]
_REST = np.array([offset for offset, _ in _BONES], float)
_REST[[joint.startswith("Right") for joint in AMP_SKELETON.joints[1:]], 1] *= -1
REST_DIRECTIONS = _REST / np.linalg.norm(_REST, axis=1, keepdims=True)
TOE_HEIGHT = 0.02  # of the joint above the sole
_FEET = AMP_SKELETON.indices("LeftFoot", "LeftToeBase", "RightFoot", "RightToeBase")

# Spheres lie on the line through two joints, at these shares of the way; radii in body heights.
_TRUNK = [
    ("Hips", "Spine", [0.0], 0.072),
    ("Spine", "Spine1", [0.6], 0.064),
    ("Spine1", "Neck", [0.55], 0.072),
    ("Neck", "Head", [1.3], 0.052),
]
_LIMB = [
    ("Arm", "ForeArm", [0.0], 0.033),
    ("Arm", "ForeArm", [0.38, 0.73], 0.027),
    ("ForeArm", "Hand", [0.1, 0.45, 0.8, 1.35], 0.023),
    ("UpLeg", "Leg", [0.4, 0.78], 0.044),
    ("Leg", "Foot", [0.12, 0.42, 0.72], 0.030),
    ("Foot", "ToeBase", [0.4], 0.023),
]
_PARTS = _TRUNK + [
    (side + a, side + b, shares, radius)
    for side in ("Left", "Right")
    for a, b, shares, radius in _LIMB
]
_JOINT = dict(zip(AMP_SKELETON.joints, np.eye(len(AMP_SKELETON.joints)), strict=True))
_SPHERE_WEIGHTS = np.array(
    [(1 - s) * _JOINT[a] + s * _JOINT[b] for a, b, shares, _ in _PARTS for s in shares]
)
_SPHERE_RADII = np.array([radius for _, _, shares, radius in _PARTS for _ in shares])


def _ancestry() -> NDArray[np.float64]:
    """(joints, bones): 1 where the bone lies between the hips and the joint."""
    ancestry = np.eye(len(AMP_SKELETON.joints))[:, 1:]
    for bone, parent in enumerate(PARENTS):
        ancestry[bone + 1] += ancestry[parent]
    return ancestry


_ANCESTRY = _ancestry()


@dataclass(frozen=True, eq=False)
class Subject:
    height: float
    lengths: NDArray[np.float64]  # (bones,)
    sizes: NDArray[np.int64]  # (spheres,) indices into `RADII`
    tempo: float  # about 1: how fast they move
    vigour: float  # about 1: how far
    habit: int  # seeds their way of standing

    def pose(self, directions: NDArray[np.float64]) -> NDArray[np.float64]:
        """Joints (frames, 21, 3) from the bones' unit vectors: feet down, hips over the origin."""
        joints = _ANCESTRY @ (directions * self.lengths[:, None])
        joints[..., 2] += TOE_HEIGHT - joints[:, _FEET, 2].min(axis=1, keepdims=True)
        return joints


def _recruit(rank: int, height: float) -> Subject:
    rng = np.random.default_rng([1, rank])
    measures = sorted({measure for _, measure in _BONES})
    build = dict(zip(measures, rng.uniform(0.95, 1.05, len(measures)), strict=True))
    build["trunk"] = 1 + (1 - build["legs"]) * 0.486 / 0.295  # so that the height stays
    lengths = height * np.linalg.norm(_REST, axis=1) * [build[measure] for _, measure in _BONES]
    radii = height * rng.uniform(0.92, 1.08) * _SPHERE_RADII
    sizes = np.abs(np.log(radii[:, None] / RADII)).argmin(axis=1)
    return Subject(height, lengths, sizes, rng.uniform(0.85, 1.15), rng.uniform(0.85, 1.0), rank)


# Dealt out by height, so that every group has short and tall members.
SUBJECTS = {
    f"{GROUPS[rank % len(GROUPS)]}{rank // len(GROUPS) + 1}": _recruit(rank, float(height))
    for rank, height in enumerate(np.linspace(1.50, 1.81, len(GROUPS) * GROUP_SIZE))
}


def bodies(subjects: Sequence[Subject], poses: NDArray[np.float64]) -> Spheres:
    """The spheres of people in `poses` (frames, people, 21, 3), and the echoes worth tracing.

    Every sphere echoes the speakers. From person to person only trunks and heads do.
    """
    centres = (_SPHERE_WEIGHTS @ poses).reshape(len(poses), len(subjects) * len(_SPHERE_RADII), 3)
    person, part = np.divmod(np.arange(centres.shape[1]), len(_SPHERE_RADII))
    large = part < len(_TRUNK)
    links = np.argwhere(np.outer(large, large) & (person[:, None] != person))
    sizes = np.array([subject.sizes for subject in subjects], np.int64).ravel()
    return Spheres(centres, sizes, links, len(subjects))
