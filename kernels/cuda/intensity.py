"""Mel-weighted intensity vectors, in float32. The frames are cut by the log-mel's kernels."""

import math
from functools import lru_cache

from ...autograd import Array
from ...autograd.ops.spectral import POWER_FLOOR, MelScale
from ...autograd.tensor import Result
from . import cufft
from .blas import Factor, Product, evaluate
from .gpu import Gpu
from .source import FLOAT32
from .spectral import LANES, Sizes


def mel_intensity(gpu: Gpu, audio: Array, *, scale: MelScale) -> Result:
    *clips, channels, samples = shape = audio.shape
    sizes = Sizes(channels, samples, samples // scale.window, scale.window)
    frames, bins = math.prod(clips) * sizes.frames, scale.window // 2 + 1
    taper, filters = _tables(gpu, scale)
    cutting = gpu.module("spectral", PACK=gpu.pack([audio], samples, scale.window), LANES=LANES)
    kernels = gpu.module("intensity")

    pieces = gpu.empty((frames * channels, scale.window), FLOAT32)
    cutting.each_pack("cut", pieces.size, pieces, audio, taper, sizes)
    spectra = cufft.transform(gpu, pieces)
    problem = (spectra, channels, bins, POWER_FLOOR)
    units = gpu.empty((frames * (channels - 1), bins), FLOAT32)
    kernels.each_pack("directions", frames * bins, units, *problem)
    y = gpu.empty((*clips, sizes.frames, channels - 1, scale.mels), FLOAT32)
    evaluate(gpu, Product(Factor(units), Factor(filters, transposed=True)), y)

    def backward(dy: Array) -> tuple[Array]:
        dunits, dspectra, daudio = (
            gpu.empty(s, FLOAT32) for s in (units.shape, spectra.shape, shape)
        )
        evaluate(gpu, Product(Factor(dy.reshape(-1, scale.mels)), Factor(filters)), dunits)
        kernels.each_pack("directions_backward", frames * bins, dspectra, dunits, *problem)
        dpieces = cufft.inverse_transform(gpu, dspectra, scale.window)
        cutting.each_pack("cut_backward", daudio.size, daudio, dpieces, taper, sizes)
        return (daudio,)

    return y, backward


@lru_cache(maxsize=4)
def _tables(gpu: Gpu, scale: MelScale) -> tuple[Array, Array]:
    return gpu.array(scale.taper, FLOAT32), gpu.array(scale.filters, FLOAT32)
