"""The log-mel spectrogram and the intensity vectors, in float32."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...autograd import Array
from ...autograd.ops.spectral import POWER_FLOOR, MelScale
from ...autograd.tensor import Result
from . import cufft
from .blas import Factor, Product, evaluate
from .device import Grid
from .gpu import Gpu
from .source import FLOAT32

LANES = 4  # that share a filter: together they read one 32-byte sector of the spectrum


class Sizes(NamedTuple):
    channels: int
    samples: int
    frames: int
    window: int


def _stft(gpu: Gpu, audio: Array, scale: MelScale) -> Result:
    """Spectra (frames × channels, bins, 2). The inverse transform counts their gradient twice."""
    *clips, channels, samples = shape = audio.shape
    sizes = Sizes(channels, samples, samples // scale.window, scale.window)
    taper = _taper(gpu, scale)
    kernels = gpu.module("spectral", PACK=gpu.pack([audio], samples, scale.window), LANES=LANES)
    pieces = gpu.empty((math.prod(clips) * sizes.frames * channels, scale.window), FLOAT32)
    kernels.each_pack("cut", pieces.size, pieces, audio, taper, sizes)

    def backward(dspectra: Array) -> tuple[Array]:
        dpieces = cufft.inverse_transform(gpu, dspectra, scale.window)
        daudio = gpu.empty(shape, FLOAT32)
        kernels.each_pack("cut_backward", daudio.size, daudio, dpieces, taper, sizes)
        return (daudio,)

    return cufft.transform(gpu, pieces), backward


def log_mel(gpu: Gpu, audio: Array, *, scale: MelScale) -> Result:
    *clips, channels, samples = audio.shape
    spectra, stft_backward = _stft(gpu, audio, scale)
    (rows, bins, _), (filters, columns) = spectra.shape, _bands(gpu, scale)
    kernels = gpu.module("spectral", PACK=gpu.pack([audio], samples, scale.window), LANES=LANES)
    y = gpu.empty((*clips, samples // scale.window, channels, scale.mels), FLOAT32)
    grid = Grid.over(y.size * LANES)
    kernels.launch("log_mel", grid, y.size, y, spectra, *filters, bins, scale.mels, POWER_FLOOR)

    def backward(dy: Array) -> Sequence[Array]:
        dspectra, size = gpu.empty(spectra.shape, FLOAT32), rows * bins
        arrays = (dspectra, dy, y, spectra, *columns)
        kernels.launch("log_mel_backward", Grid.over(size), size, *arrays, bins, scale.mels)
        return stft_backward(dspectra)

    return y, backward


def mel_intensity(gpu: Gpu, audio: Array, *, scale: MelScale) -> Result:
    *clips, channels, samples = audio.shape
    spectra, stft_backward = _stft(gpu, audio, scale)
    frames, bins = len(spectra) // channels, spectra.shape[1]
    kernels, filters = gpu.module("intensity"), _filters(gpu, scale)
    problem = (spectra, channels, bins, POWER_FLOOR)
    units = gpu.empty((frames * (channels - 1), bins), FLOAT32)
    kernels.each_pack("directions", frames * bins, units, *problem)
    y = gpu.empty((*clips, samples // scale.window, channels - 1, scale.mels), FLOAT32)
    evaluate(gpu, Product(Factor(units), Factor(filters, transposed=True)), y)

    def backward(dy: Array) -> Sequence[Array]:
        dunits, dspectra = gpu.empty(units.shape, FLOAT32), gpu.empty(spectra.shape, FLOAT32)
        evaluate(gpu, Product(Factor(dy.reshape(-1, scale.mels)), Factor(filters)), dunits)
        kernels.each_pack("directions_backward", frames * bins, dspectra, dunits, *problem)
        return stft_backward(dspectra)

    return y, backward


@lru_cache(maxsize=16)
def _taper(gpu: Gpu, scale: MelScale) -> Array:
    return gpu.array(scale.taper, FLOAT32)


@lru_cache(maxsize=4)
def _filters(gpu: Gpu, scale: MelScale) -> Array:
    return gpu.array(scale.filters, FLOAT32)


@lru_cache(maxsize=16)
def _bands(gpu: Gpu, scale: MelScale) -> list[tuple[Array, Array]]:
    """The filters and their transpose. A bin is in at most two filters, so both are kept banded."""
    return [_banded(gpu, scale.filters), _banded(gpu, scale.filters.T)]


def _banded(gpu: Gpu, matrix: Array) -> tuple[Array, Array]:
    """A `Band` of spectral.cu for each row, and their weights. A row's non-zeros are neighbours."""
    inside = matrix != 0
    counts = inside.sum(axis=1)
    bands = np.stack([inside.argmax(axis=1), counts, counts.cumsum() - counts], axis=1)
    return gpu.array(bands, np.int32), gpu.array(matrix[inside], FLOAT32)
