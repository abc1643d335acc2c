"""Statistics that a model gathers in training and uses in prediction. They have no gradient."""

import numpy as np

from .backend import Array

PACE = 0.1  # the latest batch's share


def follow(average: Array, latest: Array, loss: Array, norm: Array) -> None:
    """Move `average` toward `latest` in place, unless the step failed and so changed no weight."""
    if np.isfinite(loss) and np.isfinite(norm):
        average += PACE * np.where(np.isfinite(latest), latest - average, 0)


class Running:
    """A running average of something that is measured once a step, on the whole batch."""

    def __init__(self, initial: Array) -> None:
        self.average = self.latest = initial

    def note(self, latest: Array) -> None:
        self.latest = latest
