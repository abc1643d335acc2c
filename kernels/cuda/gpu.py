"""What the kernels' Python side is written with: allocation, and launches that can be traced."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...autograd import Array
from .arena import Arena
from .device import Device, Grid, Run
from .source import Constant, Parameter, Source
from .trace import Trace

PACK_BYTES = 16  # the widest access that a thread can make
UPLOAD_CHUNK = 1 << 22  # elements
LARGEST_ARRAY = 2**31 - 2**16  # elements: kernels index with `int`, and grids overshoot a little


def contiguous(array: Array) -> Array:
    """Kernels ignore strides, and a graph would not replay the copy that `reshape` might make."""
    if not array.flags.c_contiguous:
        raise ValueError("the GPU's kernels take only contiguous arrays")
    return array


class Gpu:
    """For one thread at a time."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._trace: Trace | None = None
        self._launched: set[str] | None = None  # while checking
        self._modules: dict[Source, Module] = {}
        self._said: set[str] = set()

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        if math.prod(shape) > LARGEST_ARRAY:
            raise ValueError(f"an array of shape {shape} is too large for the GPU's kernels")
        if self._trace:
            return self._trace.arena.empty(shape, np.dtype(dtype))
        return self._allocate(shape, dtype)

    def _allocate(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.uint8) -> Array:
        array: Array = self.device.xp.empty(shape, dtype)
        if self._launched is not None and array.size:
            array.reshape(-1).view(np.uint8).fill(0xFF)
        return array

    def array(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        """Host values on the device. They go in chunks, so a memory map is never copied whole."""
        host = np.asarray(values)
        result: Array = self.device.xp.empty(host.shape, host.dtype if dtype is None else dtype)
        source, target = host.reshape(-1), result.reshape(-1)
        for start in range(0, host.size, UPLOAD_CHUNK):
            chunk = slice(start, start + UPLOAD_CHUNK)
            staged = self.device.staging(target[chunk].nbytes)
            staged.view(result.dtype)[:] = source[chunk]
            self.device.upload(staged, target[chunk])
        return result

    def address(self, array: Array) -> int:
        return self.device.address(contiguous(array))

    def pack(self, arrays: Sequence[Array], *lengths: int) -> int:
        """How many elements a thread can move at once, if no pack may straddle any of `lengths`."""
        pack = PACK_BYTES // arrays[0].dtype.itemsize
        aligned = all(self.address(array) % PACK_BYTES == 0 for array in arrays)
        return pack if aligned and all(length % pack == 0 for length in lengths) else 1

    def module(self, name: str, PACK: int = 1, **constants: Constant) -> "Module":
        """The kernels of `name`.cu, compiled on first use."""
        source = Source(name, PACK, tuple(constants.items()))
        if source not in self._modules:
            self._modules[source] = Module(self, source)
        return self._modules[source]

    def submit(self, name: str, run: Run, reads: Sequence[Array], writes: Sequence[Array]) -> None:
        """Queue `run`. It must hold addresses, not arrays, and touch no memory beyond theirs."""
        if self._trace:
            self._trace.add(name, run, reads, writes)
        if self._launched is not None:
            self._launched.add(name)
        run()

    @contextmanager
    def tracing(self) -> Iterator[Trace]:
        if self._trace:
            raise RuntimeError("a recorded step cannot call another")
        self._trace = Trace(Arena(self.device, self._allocate))
        try:
            yield self._trace
        finally:
            self._trace = None

    @contextmanager
    def checking(self) -> Iterator[set[str]]:
        """New memory starts as NaN, so that an unwritten result shows. Notes what is launched."""
        before, self._launched = self._launched, set()
        try:
            yield self._launched
        finally:
            self._launched = before

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logging.getLogger("soundmhpe").info(message)


class Module:
    """Launches kernels, after checking what CUDA does not: that the arguments fit the signature."""

    def __init__(self, gpu: Gpu, source: Source) -> None:
        self.gpu, self.source = gpu, source
        self._start = gpu.device.load(source)

    def launch(self, name: str, grid: Grid, *arguments: Any) -> None:
        """An array of None is a null pointer."""
        given = list(zip(self.source.kernels[name], arguments, strict=True))
        values = [self._encode(name, parameter, argument) for parameter, argument in given]
        if grid.shared > self.gpu.device.shared_limit:
            raise ValueError(f"{name} needs {grid.shared} bytes of shared memory: too many")
        if grid.blocks == 0:
            return

        def run() -> None:
            pointers = np.array([value.ctypes.data for value in values], np.uint64)
            self._start(name, grid, pointers.ctypes.data)

        arrays = [(p, array) for p, array in given if p.pointer and array is not None]
        reads = [array for parameter, array in arrays if not parameter.written]
        writes = [array for parameter, array in arrays if parameter.written]
        self.gpu.submit(f"{self.source.name}.cu", run, reads, writes)

    def each_pack(self, name: str, size: int, *arguments: Any) -> None:
        """Launch with a thread for each pack of `size` elements; `size` is the first argument."""
        self.launch(name, Grid.over(size // self.source.pack), size, *arguments)

    def _encode(self, kernel: str, parameter: Parameter, argument: Any) -> Array:
        if not parameter.pointer:
            if parameter.fields != getattr(argument, "_fields", ()):
                raise TypeError(f"{kernel} takes {parameter.name} with {parameter.fields}")
            return np.array(argument, parameter.dtype)
        if argument is None:
            return np.array(0, np.uint64)
        if argument.dtype != parameter.dtype:
            raise TypeError(
                f"{kernel} takes {parameter.name} as {parameter.dtype}, not {argument.dtype}"
            )
        return np.array(self.gpu.address(argument), np.uint64)
