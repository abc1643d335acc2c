"""From a device's name to its backend. Nothing else in `refimpl` knows the kernels."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..autograd import Backend, NoKernel
from .errors import UserError

PRECISIONS = {
    "reference": ("float32", "float64"),
    "cpu": ("float32",),
    "gpu": ("bf16", "float32"),
}


def open_device(device: str, precision: str | None = None) -> Backend:
    """The backend for `reference`, `cpu` or `gpu`, or with `auto` a usable GPU, else the CPU.

    The default precision is float32; on a GPU that has it, bf16. A model with an operation that
    the GPU has no kernel for is refused by `gpu`, and moves to the CPU under `auto`.

    >>> open_device("reference", "float64").dtype
    dtype('float64')
    """
    if device == "auto":
        if why_no_gpu():
            return open_device("cpu", precision)
        return replace(open_device("gpu", precision), fallback=lambda: open_device("cpu"))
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


def backend_that_runs(trial: Callable[[Backend], object], wanted: Backend) -> Backend:
    """`wanted`, or its fallback if it lacks a kernel that `trial` needs. No device is touched."""
    if not wanted.needs_kernels:
        return wanted
    on_host = {definition: definition for definition in wanted.kernels}
    try:
        with np.errstate(all="ignore"):
            trial(Backend(wanted.name, wanted.master_dtype, kernels=on_host, needs_kernels=True))
    except NoKernel as error:
        if wanted.fallback is None:
            raise UserError(f"{error}: use --device cpu") from error
        logging.getLogger("soundmhpe").warning("This model runs on the CPU, since %s.", error)
        return wanted.fallback()
    return wanted


def why_no_gpu() -> str | None:
    """The cause and the way out, or None if a GPU is usable."""
    from ..kernels.cuda import GpuUnavailable, gpu_backend

    try:
        gpu_backend(None)
    except GpuUnavailable as error:
        return str(error)
    return None
