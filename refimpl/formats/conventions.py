"""What motion-capture files disagree on: the unit, and which way is up."""

import math

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..skeleton import AMP_SKELETON
from .table import number_in

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
CMU_UNIT = 0.0254 / 0.45
UP_AXES = ("y", "z")
INFERRED_UNIT = "one unit is {:g} m, going by the length of the legs"

_LEG = (0.6, 1.05)  # hip to ankle in metres: too narrow a range for two of the units to fit


def parse_unit(unit: object) -> float:
    """Metres per unit, from a name in `UNITS` or a number."""
    metres = UNITS.get(text := str(unit).strip().lower()) or number_in(text)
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
    length = nan_median(lengths.ravel())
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
    x, y, z = nan_median((some[..., tops, :] - some[..., feet, :]).reshape(-1, 3))
    if y > 2 * np.hypot(x, z):
        return "y"
    return "z" if z > 2 * np.hypot(x, y) else None


def to_z_up(points: Array, up: str) -> None:
    """Turn (..., 3) to z up, in place. Every reader does so by this, so that they agree."""
    if up == "y":
        points[..., 1], points[..., 2] = -points[..., 2], points[..., 1].copy()


def sample(poses: Array) -> Array:
    """Some thousand frames from all over, in float64."""
    return poses[:: len(poses) // 1000 + 1].astype(np.float64)


def nan_median(values: Array) -> Array:
    """The median along the first axis of the values that are there, or NaN. Fast on few values.

    >>> nan_median(np.array([[3, np.nan], [np.nan, np.nan], [1, np.nan], [2, np.nan]]))
    array([ 2., nan])
    """
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    middle = np.sum(~np.isnan(values), axis=0, keepdims=True) // 2
    median: Array = np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0]
    return median
