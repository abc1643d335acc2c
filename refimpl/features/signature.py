"""What the sound of a training set is like, so that other sound can be told from it."""

from dataclasses import dataclass

import numpy as np

from ...autograd import Array

MARGIN = 3.0  # times the distance that one training row in a thousand exceeds


@dataclass(frozen=True, eq=False)
class Signature:
    """Of the rows (channels, width) of a layout's longest scale."""

    mean: Array
    deviation: Array
    limit: float

    @classmethod
    def of(cls, rows: Array) -> "Signature":
        """From a sample of the training set's."""
        spread = rows.std(axis=0)
        own = cls(rows.mean(axis=0), np.maximum(spread, 1e-3 * spread.max() + 1e-9), np.inf)
        limit = MARGIN * max(float(np.quantile(own.distances(rows), 0.999)), 2)
        return cls(own.mean, own.deviation, limit)

    def distances(self, rows: Array) -> Array:
        """Of each row's standard scores, the mean cube. Foreign sound makes a few very large."""
        scores = np.abs(rows - self.mean) / self.deviation
        return np.asarray(np.mean(scores * scores * scores, axis=(-2, -1)))

    def unfamiliar(self, windows: Array) -> Array:
        """For each of (windows, rows, channels, width): whether it is far from what was learnt."""
        return np.asarray(self.distances(windows).mean(axis=-1) > self.limit)
