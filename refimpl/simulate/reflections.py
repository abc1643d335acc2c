"""The paths by which sound is mirrored from a source to a listener, among upright panels in a box.

Every surface lies across one of the axes, so the mirror images are found one axis at a time. A ray
sent towards each of them tells whether the listener sees it.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float, float]

_SAME_PLACE = 1e-6  # metres


class Surface(NamedTuple):
    """A rectangle between two corners that share one coordinate. Both faces reflect."""

    low: Point
    high: Point
    reflectance: float  # of pressure

    @property
    def axis(self) -> int:
        """The one that it lies across."""
        return int(np.argmin(np.subtract(self.high, self.low)))

    @property
    def area(self) -> float:
        return float(np.delete(np.subtract(self.high, self.low), self.axis).prod())


def visible_images(
    source: NDArray[np.float64],
    listener: NDArray[np.float64],
    surfaces: Sequence[Surface],
    reach: float,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The images nearer than `reach`, as offsets from the listener.

    With them come the strength of each, and the direction in which its sound leaves the source.
    """
    per_axis = []
    for axis in range(3):
        planes = {surface.low[axis] for surface in surfaces if surface.axis == axis}
        offsets = {
            round(heading * length, 12)
            for heading in (-1, 1)
            for length in _lengths(listener[axis], heading, source[axis], planes, reach)
        }
        per_axis.append(sorted(offsets))
    images = np.array(list(product(*per_axis)))
    images = images[np.linalg.norm(images, axis=1) < reach]
    ends, strengths, headings = _trace(listener, images, surfaces)
    seen = np.linalg.norm(ends - source, axis=1) < _SAME_PLACE
    return images[seen], strengths[seen], -headings[seen]


def _lengths(
    start: float, heading: int, end: float, planes: set[float], reach: float
) -> Iterator[float]:
    """Of the ways along one axis from `start` to `end`, turning back at any of the `planes`."""
    if (direct := heading * (end - start)) >= 0:
        yield direct
    for plane in planes:
        if 0 < (leg := heading * (plane - start)) < reach:
            yield from (leg + rest for rest in _lengths(plane, -heading, end, planes, reach - leg))


def _trace(
    start: NDArray[np.float64], rays: NDArray[np.float64], surfaces: Sequence[Surface]
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """Where each ray ends when surfaces fold it, their reflectances' product, and its heading."""
    axes = np.array([surface.axis for surface in surfaces])
    low, high, reflectances = (np.array(column) for column in zip(*surfaces, strict=True))
    planes = low[np.arange(len(surfaces)), axes]
    here, ahead, strengths = np.tile(start, (len(rays), 1)), rays.copy(), np.ones(len(rays))
    headings = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    while True:
        with np.errstate(divide="ignore", invalid="ignore"):  # a ray may be parallel to a surface
            shares = (planes - here[:, axes]) / ahead[:, axes]
            points = here[:, None] + shares[..., None] * ahead[:, None]
        on = ((points > low - _SAME_PLACE) & (points < high + _SAME_PLACE)).all(axis=-1)
        shares = np.where(on & (shares > _SAME_PLACE), shares, np.inf)
        share = np.minimum(shares.min(axis=1, keepdims=True), 1)
        if (share == 1).all():
            return here + ahead, strengths, headings
        met = shares < share + _SAME_PLACE  # two at once, in a corner
        here += share * ahead
        flips = np.where(met @ np.eye(3)[axes], -1, 1)
        ahead *= (1 - share) * flips
        headings *= flips
        strengths *= np.where(met, reflectances, 1).prod(axis=1)
