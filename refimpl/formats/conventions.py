"""What motion-capture files disagree on: the joints' names, the unit, and which way is up."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..skeleton import AMP_SKELETON

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
CMU_UNIT = 0.0254 / 0.45
UP_AXES = ("y", "z")

_LEG = (0.6, 1.05)  # hip to ankle in metres: too narrow a range for two of the units to fit
_MOTIVE_LIMBS = {"Shoulder": "Shoulder", "Arm": "UArm", "ForeArm": "FArm", "Hand": "Hand"}
_MOTIVE_LIMBS |= {"UpLeg": "Thigh", "Leg": "Shin", "Foot": "Foot", "ToeBase": "Toe"}
_ALIASES = {"Hips": "Hip", "Spine": "Ab", "Spine1": "Chest"} | {
    side + joint: side[0] + alias
    for side in ("Left", "Right")
    for joint, alias in _MOTIVE_LIMBS.items()
}


def plain(name: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return re.sub(r"[\s_#.:-]", "", name).casefold()


def find_joints(joints: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Where among `names` each of `joints` is, under its own name or else Motive's, if at all.

    >>> find_joints(["Hips", "Head", "LeftLeg"], ["LShin", "Tail", "HIPS"])
    {'Hips': 2, 'LeftLeg': 0}
    """
    names, found = [plain(name) for name in names], {}
    for joint in joints:
        name = plain(joint if plain(joint) in names else _ALIASES.get(joint, joint))
        if names.count(name) > 1:
            raise UserError(f"it has more than one joint called {joint}")
        if name in names:
            found[joint] = names.index(name)
    return found


def require_joints(joints: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    found = find_joints(joints, names)
    if missing := [joint for joint in joints if joint not in found]:
        raise UserError(f"it lacks the joints {', '.join(missing)}")
    return found


def parse_unit(unit: object) -> float:
    """Metres per unit, from a name in `UNITS` or a number."""
    try:
        metres = UNITS.get(text := str(unit).strip().lower()) or float(text)
    except ValueError:
        metres = math.nan
    if not 0 < metres < math.inf:
        raise UserError(f"unit must be {', '.join(UNITS)} or a number of metres, not {unit!r}")
    return metres


def infer_unit(poses: Array, *more_units: float) -> float:
    """Metres per unit of (..., 21, 3), if only one known unit makes the legs an adult's."""
    legs = [
        AMP_SKELETON.indices(f"{side}UpLeg", f"{side}Leg", f"{side}Foot")
        for side in ("Left", "Right")
    ]
    lengths = np.linalg.norm(np.diff(sample(poses)[..., legs, :], axis=-2), axis=-1).sum(axis=-1)
    length = float(typical(lengths.ravel()))
    for unit in (*UNITS.values(), *more_units):
        if _LEG[0] <= length * unit <= _LEG[1]:
            return unit
    raise UserError(
        f"its legs are {length:.4g} long, which is no adult's in m, cm, mm or inches;"
        " state `unit`, in metres per unit of the file"
    )


def infer_up(poses: Array) -> str | None:
    """The axis along which the people in (..., 21, 3) mostly stand, if it is one of `UP_AXES`."""
    tops = AMP_SKELETON.indices("Neck", "Neck", "Hips", "Hips")
    feet = AMP_SKELETON.indices("LeftFoot", "RightFoot", "LeftFoot", "RightFoot")
    some = sample(poses)
    x, y, z = map(typical, (some[..., tops, :] - some[..., feet, :]).reshape(-1, 3).T)
    if y > 2 * np.hypot(x, z):
        return "y"
    return "z" if z > 2 * np.hypot(x, y) else None


def stand_up(points: Array, up: str) -> None:
    """Turn (..., 3) to z up, in place. Every reader does so by this, so that they agree."""
    if up == "y":
        points[..., 1], points[..., 2] = -points[..., 2], points[..., 1].copy()


def sample(poses: Array) -> Array:
    """Some thousand frames from all over, in float64."""
    return poses[:: len(poses) // 1000 + 1].astype(np.float64)


def typical(values: Array) -> float:
    """The median of the values that are there, or NaN."""
    seen = values[~np.isnan(values)]
    return float(np.median(seen)) if seen.size else np.nan
