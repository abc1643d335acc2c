"""From a device's name to its backend. Nothing else in `refimpl` knows the kernels."""

import numpy as np

from ..autograd import Backend
from .errors import UserError

PRECISIONS = {
    "reference": ("float32", "float64"),
    "cpu": ("float32",),
    "gpu": ("bf16", "float32"),
}


def open_device(device: str, precision: str | None = None) -> Backend:
    """The backend for `reference`, `cpu` or `gpu`, or with `auto` a usable GPU, else the CPU.

    The default precision is float32; on a GPU that has it, bf16.

    >>> open_device("reference", "float64").dtype
    dtype('float64')
    """
    if device == "auto":
        device = "cpu" if why_no_gpu() else "gpu"
    if device not in PRECISIONS:
        raise UserError(f"there is no device {device!r}: use auto, {', '.join(PRECISIONS)}")
    if precision not in (None, *PRECISIONS[device]):
        offered = " or ".join(PRECISIONS[device])
        raise UserError(f"the {device} device computes in {offered}, not {precision}")
    if device == "reference":
        return Backend("reference", np.dtype(precision or "float32"))
    if device == "cpu":
        from ..kernels.cpu import cpu_backend

        return cpu_backend()
    from ..kernels.cuda import GpuUnavailable, gpu_backend

    try:
        return gpu_backend(precision)
    except GpuUnavailable as error:
        raise UserError(f"cannot use the GPU: {error} To do without, use --device cpu.") from error


def why_no_gpu() -> str | None:
    """The cause and the way out, or None if a GPU is usable."""
    from ..kernels.cuda import GpuUnavailable, gpu_backend

    try:
        gpu_backend(None)
    except GpuUnavailable as error:
        return str(error)
    return None
