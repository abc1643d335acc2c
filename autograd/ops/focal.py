"""The focal loss (Lin et al., ICCV 2017), with its usual α and with γ = 2."""

import numpy as np
from scipy.special import expit

from ..backend import Array
from ..tensor import Operation, Result

ALPHA = 0.25  # a matched slot's weight; the others have the rest


@Operation
def focal_error(logits: Array, *, slots: Array, count: Array, per_person: int) -> Result:
    """Cross-entropy, times the square of how wrong each confidence is.

    The sum is divided by the whole batch's people, taken as `count / per_person` but at least 1.
    """
    matched = np.any(slots[:, :, None] == np.arange(logits.shape[1]), axis=1)
    sign = np.where(matched, -1, 1).astype(logits.dtype)
    weight = np.where(matched, ALPHA, 1 - ALPHA).astype(logits.dtype)
    weight /= np.maximum(count / per_person, 1)
    wrong, entropy = expit(sign * logits), np.logaddexp(0, sign * logits)

    def backward(dy: Array) -> tuple[Array]:
        return (dy * sign * weight * wrong**2 * (2 * (1 - wrong) * entropy + wrong),)

    return np.sum(weight * wrong**2 * entropy), backward
