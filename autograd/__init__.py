"""A small reverse-mode autograd engine on NumPy.

>>> import numpy as np
>>> x = Tensor(np.array([1.0, 2.0]), requires_grad=True)
>>> gradients((x * x).sum(), [x])
[array([2., 4.])]
"""

from . import ops
from .backend import REFERENCE, Array, Backend, NoKernel
from .gradcheck import gradcheck
from .parameters import Parameters, Scope
from .tape import backward, gradients
from .tensor import Operation, Tensor, no_grad

__all__ = [
    "REFERENCE",
    "Array",
    "Backend",
    "NoKernel",
    "Operation",
    "Parameters",
    "Scope",
    "Tensor",
    "backward",
    "gradcheck",
    "gradients",
    "no_grad",
    "ops",
]
