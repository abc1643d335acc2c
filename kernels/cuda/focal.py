"""The focal loss. It is float32, whatever the logits are."""

from typing import NamedTuple

from ...autograd import Array
from ...autograd.ops.focal import ALPHA
from ...autograd.tensor import Result
from .gpu import Gpu
from .source import FLOAT32
from .sums import total


class Sizes(NamedTuple):
    slots: int
    people: int
    per_person: int


def focal_error(gpu: Gpu, logits: Array, *, slots: Array, count: Array, per_person: int) -> Result:
    if len(slots) != len(logits):
        raise ValueError(f"slots of shape {slots.shape} do not fit logits of {logits.shape}")
    kernels = gpu.module("focal", Real=logits.dtype)
    shares, slopes = (gpu.empty(logits.shape, FLOAT32) for _ in range(2))
    sizes = Sizes(logits.shape[1], slots.shape[1], per_person)
    problem = (logits, slots, count, sizes, ALPHA)
    kernels.each_pack("focal_shares", logits.size, shares, slopes, *problem)

    def backward(dy: Array) -> tuple[Array]:
        dlogits = gpu.empty(logits.shape, logits.dtype)
        kernels.each_pack("focal_backward", logits.size, dlogits, dy, slopes)
        return (dlogits,)

    return total(gpu, shares)[0], backward
