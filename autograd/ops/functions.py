"""Common functions, to build new layers from. They have no kernels, so a GPU refuses them."""

import numpy as np
import scipy.special

from ..backend import Array
from ..tensor import Operation, Result


@Operation
def relu(x: Array) -> Result:
    return np.maximum(x, 0), lambda dy: (dy * (x > 0),)


@Operation
def exp(x: Array) -> Result:
    y = np.exp(x)
    return y, lambda dy: (dy * y,)


@Operation
def log(x: Array) -> Result:
    return np.log(x), lambda dy: (dy / x,)


@Operation
def softmax(x: Array, *, axis: int = -1) -> Result:
    y = scipy.special.softmax(x, axis)
    return y, lambda dy: (y * (dy - np.sum(dy * y, axis, keepdims=True)),)
