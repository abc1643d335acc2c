"""Joint positions from BVH motion capture, as Motive, 3ds Max and CMU write it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..errors import UserError
from ..skeleton import AMP_SKELETON
from .capture import Capture
from .conventions import CMU_UNIT, INFERRED_UNIT, infer_unit, to_z_up
from .joint_names import find_joints, require_joints
from .table import number_in

_CHANNELS = [axis + kind for kind in ("position", "rotation") for axis in "xyz"]
_JOINTS = AMP_SKELETON.joints
_CHUNK = 4096  # frames at a time, to stay in the cache


@dataclass
class _Joint:
    name: str
    parent: int | None
    offset: list[float] = field(default_factory=list)
    channels: list[int] = field(default_factory=list)  # indices into `_CHANNELS`


def read_bvh(
    path: str | Path, *, unit: float | None = None, up: str | None = None
) -> tuple[NDArray[np.float32], float, float]:
    """The poses (frames, 21, 3) of a file that has every joint, their rate, and the unit used."""
    capture, unit = read_bvh_capture(Path(path), unit=unit, up=up)
    poses = capture.poses[:, 0]
    if lost := list(compress(_JOINTS, np.isnan(poses[0, :, 0]))):
        raise UserError(f"{path}: it lacks the joints {', '.join(lost)}")
    return poses, capture.fps, unit


def read_bvh_capture(path: Path, *, unit: float | None, up: str | None) -> tuple[Capture, float]:
    """The one person in a BVH file, and the unit used.

    `unit` is metres per unit of the file. Left out, it is taken from the length of the legs if
    that is an adult's in m, cm, mm, inches or CMU's unit. `up` is "y" or "z"; left out, it is z
    only if the shins run down z, at rest and in motion.

    The T-pose that was put in front of CMU's clips is dropped; other files keep all their frames.
    """
    try:
        if unit is not None and not 0 < unit < math.inf:
            raise UserError(f"`unit` must be a positive number of metres, not {unit}")
        with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
            lines = (line for line in file if not line.isspace())
            joints = _read_hierarchy(lines)
            names = _plain_names(joints)
            found = _find_joints(joints, names)
            notes = require_joints(_JOINTS, found)
            values, fps = _read_motion(lines, sum(len(joint.channels) for joint in joints), notes)
        cmu = "lhipjoint" in names
        if cmu and _begins_with_added_pose(values):
            values = values[1:]
        poses = np.full((len(values), len(_JOINTS), 3), np.nan, np.float32)
        ours, theirs = AMP_SKELETON.indices(*found), list(found.values())
        with np.errstate(over="ignore", invalid="ignore"):  # looked for below
            for start in range(0, len(values), _CHUNK):
                chunk = slice(start, start + _CHUNK)
                poses[chunk, ours] = _positions(joints, values[chunk])[theirs].transpose(2, 0, 1)
            if not unit:
                unit = infer_unit(poses, CMU_UNIT) if cmu else infer_unit(poses)
                notes.append(INFERRED_UNIT.format(unit))
            poses *= np.float32(unit)
        if not np.isfinite(poses[:, ours]).all():
            raise UserError("its positions are too large to hold")
    except (OSError, UserError) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    to_z_up(poses, up or _up_axis(joints[found["LeftFoot"]], poses))
    return Capture(poses[:, None], fps, notes=tuple(notes)), unit


def _read_hierarchy(lines: Iterator[str]) -> list[_Joint]:
    """The joints, parents first; an end site is a joint without channels."""
    if next(lines, "").strip().upper() != "HIERARCHY":
        raise UserError("not a BVH file: it does not begin with HIERARCHY in UTF-8 or ASCII")
    joints: list[_Joint] = []
    inside: list[int] = []
    for statement in (part for line in lines for part in re.split("([{}])", line) if part.strip()):
        match statement.lower().split():
            case ["root", *_] if joints:
                raise UserError("it holds more than one skeleton; export each to a file of its own")
            case ["root" | "joint" | "end", *name] if inside or not joints:
                joints.append(_Joint(" ".join(name), inside[-1] if inside else None))
            case ["{"] if joints:
                inside.append(len(joints) - 1)
            case ["}"] if inside:
                inside.pop()
            case ["offset", *xyz] if inside and len(xyz) == 3:
                joints[inside[-1]].offset = [_number(word, "an OFFSET") for word in xyz]
            case ["channels", count, *names] if (
                inside and count == str(len(names)) and set(names) <= set(_CHANNELS)
            ):
                joints[inside[-1]].channels = [_CHANNELS.index(name) for name in names]
            case ["motion"] if not inside:
                if lacking := [joint.name for joint in joints if not joint.offset]:
                    raise UserError(f"joint {lacking[0]!r} has no OFFSET")
                return joints
            case _:
                raise UserError(f"cannot make sense of {statement.strip()[:80]!r} in the hierarchy")
    raise UserError("it ends before MOTION; is it cut short?")


def _plain_names(joints: list[_Joint]) -> list[str]:
    """Without what comes before the name of the hips, as in "Skeleton 001:Hips"."""
    prefix = re.fullmatch("(.*)hips?", next((j.name for j in joints if "hip" in j.name), ""))
    return [joint.name.removeprefix(prefix[1] if prefix else "") for joint in joints]


def _find_joints(joints: list[_Joint], names: list[str]) -> dict[str, int]:
    parents = {index: j.parent for index, j in enumerate(joints) if j.parent is not None}
    found = find_joints(_JOINTS, names, parents)
    if "neck1" in names and "Neck" in found and not any(joints[found["Neck"]].offset):
        found["Neck"] = names.index("neck1")  # CMU's Neck lies on its chest
    return found


def _read_motion(
    lines: Iterator[str], channels: int, notes: list[str]
) -> tuple[NDArray[np.float32], float]:
    frames, interval = _setting(lines, "Frames"), _setting(lines, "Frame Time")
    if not 1e-4 <= interval <= 1:
        raise UserError(f"a Frame Time of {interval:g} s is not that of motion capture")
    first = next(lines, None)
    if first is None:
        raise UserError(f"its header announces {frames:.0f} frames, but none follows")
    try:  # sized by what is there, not by what the header claims
        values = np.loadtxt(_rows(chain([first], lines), channels), np.float32, None, ndmin=2)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"among the frames, counted from 0: {error}") from None
    mismatch = f"its header announces {frames:.0f} frames, but {len(values)} follow"
    if len(values) == frames + 1:  # some programs give the last frame's number
        notes.append(f"{mismatch}; all are used")
    elif len(values) != frames:
        raise UserError(mismatch)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise UserError(f"frame {finite.argmin()} holds NaN or infinity")
    # Six decimals make 120.005 of 120 frames a second, which is 50 ms in twenty minutes.
    whole = round(1 / interval)
    return values, float(whole) if abs(1 / whole - interval) < 1e-6 else 1 / interval


def _rows(lines: Iterator[str], channels: int) -> Iterator[str]:
    for frame, line in enumerate(lines):
        if (count := len(line.split())) != channels:
            raise UserError(f"frame {frame} has {count} values for {channels} channels")
        yield line


def _setting(lines: Iterator[str], name: str) -> float:
    key, _, value = next(lines, "").partition(":")
    if key.lower().split() != name.lower().split():
        raise UserError(f"expected '{name}:' after MOTION, but found {key.strip()[:40]!r}")
    return _number(value.strip(), name)


def _number(word: str, what: str) -> float:
    if not math.isfinite(number := number_in(word)):
        raise UserError(f"{what} has {word[:40]!r} in place of a number")
    return number


def _begins_with_added_pose(values: NDArray[np.float32]) -> bool:
    """Typed in whole degrees, as no captured frame is."""
    typed = (values[:2, 3:] % 1 == 0).all(axis=1)
    return bool(typed[0] and not typed[-1])


def _positions(joints: list[_Joint], values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Forward kinematics: (joints, 3, frames)."""
    columns = iter(np.ascontiguousarray(values.T))
    world = list(np.eye(3, dtype=np.float32)[..., None])
    positions = np.zeros((len(joints), 3, len(values)), np.float32)
    orientations: list[list[NDArray[np.float32]]] = []  # each joint's x, y and z axis
    for position, joint in zip(positions, joints, strict=True):
        base = world if joint.parent is None else orientations[joint.parent]
        axes, offset = base.copy(), list(np.array(joint.offset, np.float32))
        for channel, column in zip(joint.channels, columns, strict=False):
            if channel < 3:
                offset[channel] = column  # in place of the OFFSET, not on top of it
            else:
                i, j, angle = (channel + 1) % 3, (channel + 2) % 3, np.radians(column)
                cos, sin = np.cos(angle), np.sin(angle)
                axes[i], axes[j] = cos * axes[i] + sin * axes[j], cos * axes[j] - sin * axes[i]
        orientations.append(axes)
        for axis, length in zip(base, offset, strict=True):
            position += axis * length
        if joint.parent is not None:
            position += positions[joint.parent]
    return positions


def _up_axis(foot: _Joint, poses: NDArray[np.float32]) -> str:
    """y, or z as Blender exports: the shin runs down z at rest, and mostly so in motion too."""
    knee, ankle = AMP_SKELETON.indices("LeftLeg", "LeftFoot")
    shins = foot.offset, np.median(poses[:, ankle] - poses[:, knee], axis=0)
    return "z" if all(-shin[2] > math.hypot(shin[0], shin[1]) for shin in shins) else "y"
