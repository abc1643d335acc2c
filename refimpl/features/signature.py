"""What the sound of a training set is like, so that other sound can be told from it."""

from dataclasses import dataclass

import numpy as np

from ...autograd import Array

MARGIN = 2.5  # times the distance that one training row in a thousand exceeds
_LARGEST_SCORE = 12  # so that one strong echo does not make a row foreign


@dataclass(frozen=True, eq=False)
class Signature:
    """Of the rows (channels, width) of a layout's longest scale."""

    mean: Array
    deviation: Array
    limit: float

    @classmethod
    def of(cls, rows: Array) -> "Signature":
        """From two or more of the training set's.

        The limit comes from judging each half by the other, so a small set gets a wide one.
        """
        first, second = np.array_split(rows, 2)
        held_out = cls._fit(first).distances(second), cls._fit(second).distances(first)
        return cls._fit(rows, MARGIN * max(float(np.quantile(np.concatenate(held_out), 0.999)), 2))

    @classmethod
    def _fit(cls, rows: Array, limit: float = np.inf) -> "Signature":
        spread = rows.std(axis=0)
        return cls(rows.mean(axis=0), np.maximum(spread, 1e-3 * spread.max() + 1e-9), limit)

    def distances(self, rows: Array) -> Array:
        """Of each row's standard scores, the mean cube. Foreign sound makes many of them large."""
        scores = np.minimum(np.abs(rows - self.mean) / self.deviation, _LARGEST_SCORE)
        return np.asarray(np.mean(scores * scores * scores, axis=(-2, -1)))

    def unfamiliar(self, windows: Array) -> Array:
        """For each of (windows, rows, channels, width): whether it is far from what was learnt."""
        return np.asarray(self.distances(windows).mean(axis=-1) > self.limit)
