"""Taking in a port's arrays, in whatever type and order its language wrote them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from ...autograd import Array
from ...autograd.ops.matching import ABSENT
from ..errors import UserError
from .case import Case
from .precision import PRECISIONS, coarsest, rounded

FEW = 8  # so few numbers can all be round by chance
LARGEST = 1e15  # beyond this, squares and their sums overflow float32


@dataclass(frozen=True, eq=False)
class Supplied:
    values: Array | None  # in our shape and type; None if nothing can be made of them
    precision: str = "float64"
    flaw: str = ""  # why it cannot pass, whatever its values


def read_supplied(case: Case, theirs: Mapping[str, Any], stated: str) -> dict[str, Supplied]:
    """Those of `theirs` whose names the case has."""
    arrays = {name: _numbers(name, theirs[name]) for name in theirs if name in case}
    real = {name: x for name, x in arrays.items() if case[name].dtype.kind == "f"}
    precisions = {name: _precision_of(x) for name, x in real.items()}
    evident = coarsest([stated, *(precisions[name] for name, x in real.items() if x.size > FEW)])
    supplied = {}
    for name, x in arrays.items():
        precision = precisions.get(name, "float64")
        if precision == "bf16" and evident != "bf16" and x.dtype != np.float16:
            precision = "float32"
        supplied[name] = _fit(case, name, x, precision)
    return supplied


def _numbers(name: str, value: Any) -> Array:
    try:
        x = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} cannot be read as a NumPy array: {error}") from error
    if x.dtype.kind == "V" and x.dtype.itemsize == 2:  # bfloat16, which NumPy holds as raw bytes
        return np.asarray(x.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return x


def _precision_of(x: Array) -> str:
    """The coarsest precision that holds all of `x`, whatever type it was saved in."""
    if x.dtype.kind != "f":
        return "float64"
    if x.dtype == np.float16:
        return "bf16"
    if not x.any():
        return "float64" if x.itemsize > 4 else "float32"
    with np.errstate(over="ignore"):
        exact = [p for p in PRECISIONS if np.array_equal(rounded(x, p), x, equal_nan=True)]
    return coarsest(exact)


def _fit(case: Case, name: str, x: Array, precision: str) -> Supplied:
    ours = case[name]
    if x.dtype.kind not in "biuf":
        return Supplied(None, flaw=f"it holds {x.dtype}, not real numbers")
    wrapped = name == "assignment" and x.dtype.kind == "u"  # −1 has become the largest value
    signed = x.astype(f"i{x.itemsize}") if wrapped else x
    shaped, flaw = _shaped(signed.astype(np.float64), ours)
    if shaped is None:
        return Supplied(None, flaw=flaw)
    if name.startswith("masks.") and not np.isin(shaped, (0, 1)).all():
        return Supplied(None, flaw="a mask is 1 where attention is allowed, and otherwise 0")
    if broken := np.count_nonzero(~(np.abs(shaped) < LARGEST) & np.isfinite(ours)):
        return Supplied(None, flaw=f"{broken} of {x.size} values are NaN, infinite or huge")
    if name == "assignment":
        if problem := _misassigned(shaped, ours, case.graph.model.config.slots):
            return Supplied(None, flaw=problem)
        return Supplied(shaped.astype(ours.dtype), flaw=flaw)
    return Supplied(np.asarray(shaped, order="C"), precision, flaw)


def _shaped(x: Array, ours: Array) -> tuple[Array | None, str]:
    """`x` in our shape, if it can be put so that its values may still be diagnosed."""
    if x.squeeze().shape == ours.squeeze().shape:  # some languages have no scalars or vectors
        return x.reshape(ours.shape), ""
    flaw = f"its shape is {x.shape}, not {ours.shape}"
    if x.ndim != ours.ndim:
        return None, flaw
    turns = [x.transpose(axes) for axes in permutations(range(x.ndim))]
    if fitting := [turned for turned in turns if turned.shape == ours.shape]:
        nearest = min(fitting, key=lambda turned: np.nansum(np.abs(turned - ours)))
        return nearest, f"{flaw}: its axes are in another order"
    if sorted(np.subtract(x.shape, ours.shape)) == [0] * (x.ndim - 1) + [1]:
        return x[tuple(map(slice, ours.shape))], f"{flaw}: one axis is too long by one"
    return None, flaw


def _misassigned(slots: Array, ours: Array, count: int) -> str:
    """Why `slots` is no assignment of the people who are present, if it is not."""
    if np.array_equal(slots - 1, ours) or np.array_equal(slots - (ours != ABSENT), ours):
        return "its slots are counted from 1, not from 0"
    if not np.array_equal(slots == ABSENT, ours == ABSENT):
        return f"it must be {ABSENT} for the people who are absent, and for no others"
    if not np.isin(slots, np.arange(ABSENT, count)).all():
        return f"slots are whole numbers from 0 to {count - 1}"
    if any(len(set(row[row != ABSENT])) < np.sum(row != ABSENT) for row in slots):
        return "two people share a slot"
    return ""
