"""Measuring a training set's statistics, a piece at a time, since it may be memory-mapped."""

from collections.abc import Iterator

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..features.signature import Signature
from ..model.statistics import Statistics
from .dataset import Dataset

PIECE = 128  # rows: few enough to stay in the cache, and to be summed in float32
SAMPLE = 10_000  # rows
CONSTANT = 1e-6  # a feature that varies less than this is centred but not scaled
SMALLEST_POSE_UNIT = 0.01  # metres, for poses whose limbs never move


def measure_statistics(data: Dataset) -> Statistics:
    """The means and deviations of `data`'s takes, and of no others in the same arrays."""
    means, deviations = [], []
    for scale, features in zip(data.layout.scales, data.features, strict=True):
        rows, total, squares = 0, np.zeros(features.shape[1:]), np.zeros(features.shape[1:])
        origin = features[scale.rows(data.takes[0].start)]  # near the mean, so nothing cancels
        for piece in _pieces(data, features, scale.frames):
            shifted = piece - origin
            rows += len(piece)
            total += shifted.sum(0)
            squares += np.einsum("rcw,rcw->cw", shifted, shifted)
        deviation = np.sqrt(np.maximum(squares / rows - (total / rows) ** 2, 0))
        means.append(origin + total / rows)
        deviation = np.where(deviation < CONSTANT, 1, deviation)
        if data.layout.levelled and data.layout.front_end == "log-mel":
            deviation /= _emphasis(scale.width)
        deviations.append(deviation)
    return Statistics(tuple(means), tuple(deviations), *_pose_moments(data))


def _emphasis(bands: int) -> Array:
    """Ours: a weight for each mel band that falls above 600 Hz.

    Higher up, a band changes so fast with the pose that a short run learns it mostly as noise.
    """
    return np.asarray(3 / np.maximum(np.linspace(0, 1, bands) / 0.15, 1) ** 2)


def measure_signature(data: Dataset) -> Signature | None:
    """None if the features are not from audio, or are a single row."""
    if not data.layout.sample_rate or len(rows := sample_rows(data)) < 2:
        return None
    return Signature.of(rows)


def sample_rows(data: Dataset) -> Array:
    """Rows of the longest scale, spread evenly over the takes."""
    index = data.layout.longest
    scale = data.layout.scales[index]
    spans = [map(scale.rows, (take.start, take.start + take.frames)) for take in data.takes]
    rows = np.concatenate([np.arange(*span) for span in spans])
    return np.asarray(data.features[index][rows[:: len(rows) // SAMPLE + 1]])


def _pose_moments(data: Dataset) -> tuple[Array, float]:
    """The mean pose, and the deviation of the joints' positions relative to the root.

    The deviation of the positions themselves is mostly that of where people stand. In that
    larger unit the confidences' term of the loss drowns the limbs', which are then learnt slowly.
    """
    absolute, relative = np.zeros((2, 3, *data.poses.shape[2:]))
    for piece in _pieces(data, data.poses, 1):
        absolute += _power_sums(piece)
        relative += _power_sums(piece - data.layout.skeleton.roots(piece))
    counts, total, _ = absolute
    if not counts.any():
        raise UserError("the training takes hold no pose: every coordinate is NaN")
    # A joint that was never seen is put at the centre of the others.
    centre = total.sum(0) / np.maximum(counts.sum(0), 1)
    mean = np.where(counts > 0, total / np.maximum(counts, 1), centre)

    counts, total, squares = relative
    variance = np.sum(squares - total**2 / np.maximum(counts, 1)) / max(counts.sum(), 1)
    return mean, max(float(variance), SMALLEST_POSE_UNIT**2) ** 0.5


def _power_sums(poses: Array) -> Array:
    """The count, sum and sum of squares of each joint's known coordinates: (3, joints, 3)."""
    known = ~np.isnan(poses)
    values = np.where(known, poses, np.float64(0))
    return np.stack([known.sum((0, 1)), values.sum((0, 1)), np.sum(values**2, (0, 1))])


def _pieces(data: Dataset, rows: Array, frames_per_row: float) -> Iterator[Array]:
    for take in data.takes:
        first, end = (round(f / frames_per_row) for f in (take.start, take.start + take.frames))
        for start in range(first, end, PIECE):
            yield rows[start : min(start + PIECE, end)]
