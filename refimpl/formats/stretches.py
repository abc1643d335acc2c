"""Where something holds without a break."""

import numpy as np
from numpy.typing import ArrayLike

from ...autograd import Array


def stretches(holds: ArrayLike, *, at_least: float = 1) -> Array:
    """The (start, stop) of each run of True that is `at_least` so long: (runs, 2).

    >>> stretches(np.array([1, 0, 1, 1], bool), at_least=2).tolist()
    [[2, 4]]
    """
    runs = np.flatnonzero(np.diff(np.concatenate([[False], holds, [False]]))).reshape(-1, 2)
    long: Array = runs[runs[:, 1] - runs[:, 0] >= at_least]
    return long
