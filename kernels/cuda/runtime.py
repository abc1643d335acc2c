"""Kernels for `autograd.runtime`: above all, a step as one CUDA graph."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ...autograd import Array
from ...autograd.runtime import ShardWork, Step
from .arena import ALIGNMENT
from .basic import fill
from .device import round_up
from .gpu import Gpu

RESERVE = 4 << 30  # bytes left for steps; the paper's model needs under 3 GiB at batch 256


def to_host(gpu: Gpu, array: Array) -> Array:
    return gpu.device.download(array)


def fits(gpu: Gpu, size: int) -> bool:
    free = gpu.device.free_memory()
    return size <= free - min(RESERVE, free // 2)


def sum_shards(
    gpu: Gpu, work: ShardWork, windows: int, window_size: int, gradients: Array
) -> Array:
    fill(gpu, gradients, 0)
    return work(slice(0, windows), gradients)


def record(gpu: Gpu, step: Step) -> Step:
    """The first call runs `step` and traces it; later calls replay that trace as a graph.

    So everything is compiled, planned and loaded before the capture, and no step is run twice.
    """
    graph: Graph | None = None

    def call(*inputs: Array) -> tuple[Array, ...]:
        nonlocal graph
        host = [np.asarray(array) for array in inputs]
        if graph is None:
            graph = Graph(gpu, step, host)
        else:
            graph.inputs.send(host)
            graph.replay()
        return tuple(output.copy() for output in graph.outputs)

    return call


class Graph:
    def __init__(self, gpu: Gpu, step: Step, host: Sequence[Array]) -> None:
        self.inputs = Inputs(gpu, host)
        self.inputs.send(host)
        with gpu.tracing() as self.trace:
            self.outputs = step(*self.inputs.arrays)
        runs = [launch.run for launch in self.trace.launches]
        self.replay = gpu.device.graph(runs, self.trace.dependencies())


class Inputs:
    """A graph's inputs lie side by side at fixed addresses, so that one copy delivers them all."""

    def __init__(self, gpu: Gpu, like: Sequence[Array]) -> None:
        self.device = device = gpu.device
        sizes = [round_up(array.nbytes, ALIGNMENT) for array in like]
        *self.offsets, size = accumulate(sizes, initial=0)
        self.block = device.xp.empty(max(size, ALIGNMENT), np.uint8)
        self.arrays = [
            device.view(device.address(self.block) + offset, array.shape, array.dtype, self.block)
            for offset, array in zip(self.offsets, like, strict=True)
        ]

    def send(self, host: Sequence[Array]) -> None:
        if _describe(host) != _describe(self.arrays):
            raise ValueError(
                f"this step was recorded for {_describe(self.arrays)}, not {_describe(host)}"
            )
        staged = self.device.staging(self.block.size)
        for offset, array in zip(self.offsets, host, strict=True):
            np.ndarray(array.shape, array.dtype, staged.data, offset)[...] = array
        self.device.upload(staged, self.block)


def _describe(arrays: Sequence[Array]) -> list[tuple[tuple[int, ...], str]]:
    return [(array.shape, array.dtype.str) for array in arrays]
