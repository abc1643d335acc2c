"""Real motion: stretches of BVH clips, given a subject's bones and joined end to end."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import UserError
from ..files import stamp
from ..formats.bvh import read_bvh
from ..recording import FPS
from ..skeleton import AMP_SKELETON
from .placement import Walks, smoothstep
from .rotations import about
from .subjects import GROUPS, PARENTS, REST_DIRECTIONS

_FADE = FPS // 2  # frames over which one stretch gives way to the next
_LONGEST = 6 * FPS
_TRAVEL = 0.6  # leg lengths that make a stretch a walk
_RESTLESSNESS = 0.2  # how often people change places in other stretches


def deal_clips(folder: Path) -> dict[str, tuple[Path, ...]]:
    """Share the BVH files in and below `folder` among the groups, so that none has another's.

    Files with the same name up to the first underscore (CMU's performer, Motive's take) stay
    together, provided that this leaves enough to go round.
    """
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder; motion is read from a folder of BVH files")
    files = sorted(folder.resolve().rglob("[!.]*.[bB][vV][hH]"))
    if len(files) < len(GROUPS):
        raise UserError(
            f"{folder} has {len(files)} BVH files; each of the {len(GROUPS)} groups needs its own"
        )
    families: dict[str, list[Path]] = {}
    for file in files:
        families.setdefault(file.stem.split("_")[0], []).append(file)
    bundles = (
        list(families.values()) if len(families) >= len(GROUPS) else [[file] for file in files]
    )
    shares: list[list[Path]] = [[] for _ in GROUPS]
    for bundle in sorted(bundles, key=len, reverse=True):
        min(shares, key=len).extend(bundle)
    return {group: tuple(share) for group, share in zip(GROUPS, shares, strict=True)}


class Medley:
    """What one person does in a take: the counterpart of `exercises.Routine`."""

    def __init__(
        self, clips: Sequence[Path], time: NDArray[np.float64], rng: np.random.Generator
    ) -> None:
        frames = int(time[-1] * FPS) + 2
        start = -int(rng.integers(_FADE, _LONGEST))  # the take joins in midway
        blend, walks = np.zeros((frames, *REST_DIRECTIONS.shape)), []
        while start < frames:
            clip = load_clip(clips[int(rng.integers(len(clips)))])
            length = min(len(clip.track), _LONGEST)
            chosen = rng.integers(len(clip.track) - length + 1) + np.arange(length)
            age = np.arange(length) + 0.5
            weight = smoothstep(np.minimum(age, age[::-1]) / _FADE)
            facing = about(2, np.angle(clip.facing[chosen].sum()))
            at = start + np.arange(length)
            kept = (at >= 0) & (at < frames)
            blend[at[kept]] += weight[kept, None, None] * clip.directions[chosen[kept]] @ facing

            end = start + length - _FADE
            travel = np.linalg.norm(clip.track[chosen[-1]] - clip.track[chosen[0]])
            if travel > _TRAVEL or rng.random() < _RESTLESSNESS:
                walks.append((start / FPS, end / FPS))
            start = end
        self.walks: Walks = np.reshape(walks, (-1, 2))
        before, share = (time * FPS).astype(np.int64), (time * FPS % 1)[:, None, None]
        self._directions = _unit((1 - share) * blend[before] + share * blend[before + 1])

    def directions(
        self, velocity: NDArray[np.float64], sway: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Each bone's unit vector (frames, 20, 3), facing +x on average. The steps are as taken."""
        return self._directions


class Clip(NamedTuple):
    directions: NDArray[np.float64]  # (frames, bones, 3)
    facing: NDArray[np.complex128]  # (frames,) of the pelvis, as x + iy
    track: NDArray[np.float64]  # (frames, 2) of the hips, in leg lengths


def load_clip(path: Path) -> Clip:
    """A file is read once, however many takes use it."""
    return _load(path, stamp(path))


@cache
def _load(path: Path, version: tuple[int, ...]) -> Clip:
    """`version` only keeps the cache from outliving the file's contents."""
    poses, fps, _ = read_bvh(path, unit=1.0)  # no length is kept, so any unit will do
    at = np.arange(0, len(poses) - 1, fps / FPS)
    if len(at) < 2 * _FADE:
        raise UserError(f"{path}: a clip must last {2 * _FADE / FPS:g} s or more")
    before, share = at.astype(np.int64), (at % 1)[:, None, None]
    joints = np.asarray((1 - share) * poses[before] + share * poses[before + 1], np.float64)

    def span(a: str, b: str) -> NDArray[np.float64]:
        i, j = AMP_SKELETON.indices(a, b)
        return np.asarray(joints[:, j] - joints[:, i])

    # Skeletons disagree on where the collar bones and the hip joints begin, so there the
    # subject's own shape is kept, and turned as the performer's chest and pelvis turn.
    bones = joints[:, 1:] - joints[:, PARENTS]
    chest = _axes(span("RightArm", "LeftArm"), span("Spine1", "Neck"))
    pelvis = _axes(span("RightUpLeg", "LeftUpLeg"), span("Hips", "Spine"))
    for axes, ends in (chest, ("Shoulder", "Arm")), (pelvis, ("UpLeg",)):
        names = [side + end for side in ("Left", "Right") for end in ends]
        girdle = np.array(AMP_SKELETON.indices(*names)) - 1
        bones[:, girdle] = REST_DIRECTIONS[girdle] @ axes
    if not (lengths := np.linalg.norm(bones, axis=2).min(axis=0)).all():
        raise UserError(
            f"{path}: bone {'-'.join(AMP_SKELETON.bones[lengths.argmin()])} has no length"
        )
    leg = np.linalg.norm(span("LeftUpLeg", "LeftFoot"), axis=1).max()
    return Clip(_unit(bones), pelvis[:, 1, 1] - 1j * pelvis[:, 1, 0], joints[:, 0, :2] / leg)


def _axes(left: NDArray[np.float64], up: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows that point forwards, along `left` and nearly along `up`: (frames, 3, 3)."""
    forwards = np.cross(left, up)
    return _unit(np.stack([forwards, left, np.cross(forwards, left)], axis=1))


def _unit(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30))
