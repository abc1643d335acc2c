"""Every definition, and its kernel."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from ...autograd import Array, Backend, ops
from ...autograd import runtime as plain
from ...autograd.ops.matching import count_known, match
from ...autograd.ops.rearranging import top_k
from ...autograd.optimiser import adamw
from ...autograd.parameters import update_average
from ...autograd.tape import accumulate
from . import (
    attention,
    basic,
    batch_norm,
    convolutional,
    layers,
    losses,
    matching,
    norm,
    optimiser,
    rearranging,
    runtime,
    spectral,
    sums,
)
from .gpu import Gpu
from .source import BF16, FLOAT32

# Each takes the `Gpu`, then its definition's arguments.
KERNELS: dict[Callable[..., Any], Callable[..., Any]] = {
    ops.add.definition: basic.add,
    ops.multiply.definition: basic.multiply,
    ops.scale.definition: basic.scale,
    ops.reshape.definition: basic.reshape,
    ops.select.definition: basic.select,
    ops.concatenate.definition: basic.concatenate,
    ops.total.definition: sums.total,
    ops.standardise.definition: layers.standardise,
    ops.linear.definition: layers.linear,
    ops.dropout.definition: layers.dropout,
    ops.add_layer_norm.definition: norm.add_layer_norm,
    ops.attention.definition: attention.attention,
    ops.log_mel.definition: spectral.log_mel,
    ops.pose_error.definition: losses.pose_error,
    ops.confidence_error.definition: losses.confidence_error,
    ops.joint_distance.definition: losses.joint_distance,
    ops.mel_intensity.definition: spectral.mel_intensity,
    ops.convolve.definition: convolutional.convolve,
    ops.max_pool.definition: convolutional.max_pool,
    ops.leaky_batch_norm.definition: batch_norm.leaky_batch_norm,
    ops.swap.definition: rearranging.swap,
    ops.take.definition: rearranging.take,
    ops.focal_error.definition: losses.focal_error,
    top_k: rearranging.top_k,
    update_average: batch_norm.update_average,
    count_known: matching.count_known,
    match: matching.match,
    accumulate: sums.accumulate,
    adamw: optimiser.adamw,
    plain.full: basic.full,
    plain.gather: basic.gather,
    plain.to_host: runtime.to_host,
    plain.fits: runtime.fits,
    plain.record: runtime.record,
    plain.sum_shards: runtime.sum_shards,
}


@dataclass(frozen=True, eq=False)
class GpuBackend(Backend):
    gpu: Gpu = field(kw_only=True)

    def array(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        return self.gpu.array(values, dtype)

    def checking(self) -> AbstractContextManager[set[str]]:
        return self.gpu.checking()


def make_backend(gpu: Gpu, precision: str) -> GpuBackend:
    dtype = {"bf16": BF16, "float32": FLOAT32}[precision]
    kernels = {definition: partial(kernel, gpu) for definition, kernel in KERNELS.items()}
    return GpuBackend("gpu", dtype, gpu.device.xp, kernels, needs_kernels=True, gpu=gpu)
