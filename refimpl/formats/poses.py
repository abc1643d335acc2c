"""Pose files, brought to a layout's joints and frame rate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..files import read_npz
from ..skeleton import AMP_SKELETON, Skeleton
from .arrays import checked_poses
from .bvh import read_bvh_capture
from .capture import Capture
from .conventions import sample, to_z_up
from .joint_names import find_joints, require_joints
from .motive import read_motive
from .stretches import stretches

SUFFIXES = (".bvh", ".csv", ".npz")
HUMAN_SPAN = (0.1, 5.0)  # metres: generous limits on the longest side of a box around a person
FEW_PEOPLE = 3  # who may be in a file of even fewer frames
FROZEN = 0.5  # seconds for which nobody alive keeps every joint exactly still


def read_pose_file(
    path: Path,
    *,
    unit: float | None = None,
    up: str | None = None,
    skeleton: Skeleton = AMP_SKELETON,
    markers: Sequence[str] = (),
) -> Capture:
    """A BVH, Motive CSV or npz file as a `Capture`, of which most callers want two fields.

    `.poses` is float32 (frames, people, joints, 3) in the order of `skeleton`: metres, z up, NaN
    where a joint is lost or a person absent. `.fps` is the file's own rate.

    `unit` (metres per unit) and `up` ("y" or "z") serve for files that do not state them. Left
    out, they are inferred for BVH and CSV files, and an npz file is in metres, z up. Of `markers`,
    those that a CSV file has come back in `.markers`.
    """
    names: Sequence[str] = AMP_SKELETON.joints
    match path.suffix.lower():
        case ".bvh":
            capture = _without_frozen(read_bvh_capture(path, unit=unit, up=up)[0])
        case ".csv":
            capture = read_motive(path, unit=unit, up=up, markers=markers)
        case ".npz":
            capture, names = _read_arrays(path, skeleton, unit, up)
        case _:
            raise UserError(f"{path} is not a pose file: those end in {', '.join(SUFFIXES)}")
    poses, notes = checked_poses(capture.poses, len(names), str(path)), list(capture.notes)
    try:
        if not len(poses):
            raise UserError("it has no frames")
        if not 1 <= capture.fps < math.inf:
            raise UserError(f"{capture.fps:g} is not a number of frames a second")
        if tuple(names) != skeleton.joints:
            found = find_joints(skeleton.joints, names)
            notes += require_joints(skeleton.joints, found)
            poses = poses[:, :, [found.get(joint, 0) for joint in skeleton.joints]]
            poses[:, :, [joint not in found for joint in skeleton.joints]] = np.nan
        _require_metres(poses)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    return replace(capture, poses=poses, notes=tuple(f"{path.name}: {note}" for note in notes))


def require_equal_lengths(captures: Sequence[Capture], names: Sequence[str], fps: float) -> None:
    """To within a frame at `fps`, or the rest would be labelled with someone missing."""
    lengths = sorted(zip((capture.seconds for capture in captures), names, strict=True))
    if lengths and lengths[-1][0] - lengths[0][0] > 1.5 / fps:
        (short, one), (long, other) = lengths[0], lengths[-1]
        raise UserError(f"{one} lasts {short:.2f} s, but {other} of the same take {long:.2f} s")


def frame_middles(seconds: float, fps: float) -> Array:
    """The time that each whole frame within `seconds` stands for."""
    frames = math.floor(seconds * fps + 0.01)  # files state their rate rounded
    return (np.arange(frames) + 0.5) / fps


def poses_at(captures: Sequence[Capture], seconds: Array) -> Array:
    """The people of all `captures` at the times `seconds`: (times, people, joints, 3)."""
    return np.concatenate([interpolate(c.poses, c.fps, seconds) for c in captures], axis=1)


def interpolate(poses: Array, fps: float, seconds: Array) -> Array:
    """(frames, ...) at the times `seconds`, each frame standing for the middle of its period.

    Linear. What would lean on a NaN is NaN, so gaps are never bridged.

    >>> interpolate(np.array([0, 1, 2, 3, 4, np.nan]), 2, np.array([0.5, 1.5, 2.5]))
    array([0.5, 2.5, nan])
    """
    at = (seconds * fps - 0.5).round(6).clip(0, len(poses) - 1)
    before, after = poses[np.floor(at).astype(int)], poses[np.ceil(at).astype(int)]
    weight = (at % 1).astype(poses.dtype).reshape(-1, *[1] * (poses.ndim - 1))
    between: Array = before + weight * (after - before)
    return between


def _without_frozen(capture: Capture) -> Capture:
    """BVH has no way to leave a gap, so a skeleton that is lost stands frozen."""
    poses, fps = capture.poses, capture.fps
    same = (poses[1:] == poses[:-1]) | np.isnan(poses[1:])
    frozen = stretches(same.all(axis=(1, 2, 3)), at_least=FROZEN * fps)
    if not len(frozen):
        return capture
    for first, last in frozen:
        poses[first : last + 1] = np.nan
    note = f"the skeleton stands frozen for {np.diff(frozen).sum() / fps:.1f} s"
    return replace(capture, notes=(*capture.notes, f"{note}, and counts as absent then"))


def _read_arrays(
    path: Path, skeleton: Skeleton, unit: float | None, up: str | None
) -> tuple[Capture, list[str]]:
    arrays = read_npz(path)
    if not {"poses", "fps"} <= arrays.keys():
        raise UserError(f"{path} must hold 'poses' and 'fps', but holds {list(arrays)}")
    fps, joints = arrays["fps"], _names(arrays.get("joints", np.array(skeleton.joints)))
    if fps.size != 1 or fps.dtype.kind not in "iuf":
        raise UserError(f"{path}: 'fps' must be one number")
    if not joints:
        raise UserError(f"{path}: 'joints' must be a list of names")
    poses = arrays["poses"][:, None] if arrays["poses"].ndim == 3 else arrays["poses"]
    poses = checked_poses(poses, len(joints), str(path))
    if poses.shape[1] > max(len(poses), FEW_PEOPLE):
        raise UserError(
            f"{path}: the poses have shape {poses.shape}, which is more people than frames. "
            "The frames must come first: save poses.swapaxes(0, 1)"
        )
    with np.errstate(over="ignore", invalid="ignore"):  # the caller looks for infinity
        poses *= np.float32(unit or 1)
    to_z_up(poses, up or "z")
    people = _names(arrays.get("people", np.array([])))
    people = people if len(people) == poses.shape[1] else []
    return Capture(poses, float(fps.item()), tuple(people)), joints


def _names(array: Array) -> list[str]:
    names = array.tolist() if array.ndim == 1 and array.dtype.kind in "US" else []
    return [name.decode("latin-1") if isinstance(name, bytes) else name for name in names]


def _require_metres(poses: Array) -> None:
    people = sample(poses).reshape(-1, *poses.shape[2:])
    mostly_seen = people[np.isnan(people[..., 0]).mean(axis=1) < 0.5]
    if len(mostly_seen) and poses.shape[2] > 1:
        sides = np.nanmax(mostly_seen, axis=1) - np.nanmin(mostly_seen, axis=1)
        span = np.median(sides.max(axis=1))
        if not HUMAN_SPAN[0] <= span <= HUMAN_SPAN[1]:
            raise UserError(
                f"it is not in metres: a person in it would be {span:.4g} m tall. Is `unit` right?"
            )
