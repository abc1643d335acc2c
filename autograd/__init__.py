"""A small reverse-mode autograd engine on NumPy.

>>> import numpy as np
>>> x = Tensor(np.array([1.0, 2.0]), requires_grad=True)
>>> gradients((x * x).sum(), [x])
[array([2., 4.])]
"""

from . import ops as ops
from .backend import REFERENCE as REFERENCE
from .backend import Array as Array
from .backend import Backend as Backend
from .backend import NoKernel as NoKernel
from .gradcheck import gradcheck as gradcheck
from .parameters import Parameters as Parameters
from .parameters import Scope as Scope
from .tape import backward as backward
from .tape import gradients as gradients
from .tensor import Operation as Operation
from .tensor import Tensor as Tensor
from .tensor import no_grad as no_grad
