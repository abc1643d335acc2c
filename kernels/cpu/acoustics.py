"""The simulator's sums, a vector of bins at a time. The number of bins is a multiple of `LANES`.

A complex vector is a pair: its real part and its imaginary part.
"""

import math
from typing import Any

import numpy as np

from ...autograd import Array
from .jit import helper, kernel
from .simd import LANES, exp2, load, load_one, nearest_integer, splat, store

Pair = tuple[Any, Any]
# Polynomials in x², highest power first, fitted to cos(2πx) and sin(2πx)/x over one turn.
_COSINE = (45.61976, -82.39024, 64.67137, -19.73094, 0.999959)
_SINE = (32.76815, -74.4706, 81.36544, -41.33112, 6.283054)


@kernel
def sum_paths(
    gains: Array,
    delays: Array,
    rows: Array,
    arrivals: Array,
    arrival_rows: Array,
    emission: Array,
    scattering: Array,
) -> Array:
    (sweeps, groups, paths), channels, bins = gains.shape, arrivals.shape[2], emission.shape[1]
    heard = np.empty((sweeps, channels, bins), np.complex64)
    total, rising = _aligned(channels, bins), np.arange(bins).astype(np.float32)
    slopes = (-delays[..., 0] / (2 * bins)).astype(np.float32)
    bends = ((delays[..., 0] - delays[..., 1]) / (2 * bins * bins)).astype(np.float32)
    for sweep in range(sweeps):
        total.fill(0)
        for group in range(groups):
            gain, slope, bend = gains[sweep, group], slopes[sweep, group], bends[sweep, group]
            row, last, arrival = (
                rows[sweep, group],
                arrival_rows[sweep, group],
                arrivals[sweep, group],
            )
            for k in range(0, bins, LANES):
                at, real, imaginary = load(rising, k), splat(0.0), splat(0.0)
                for path in range(paths):
                    delayed = _turn(at * (load_one(slope, path) + at * load_one(bend, path)))
                    z = _times(_load(scattering, row[path, 1], k), delayed)
                    emitted = load_one(gain, path) * load(emission, row[path, 0] * bins + k)
                    real, imaginary = real + emitted * z[0], imaginary + emitted * z[1]
                z = _times((real, imaginary), _load(scattering, last, k))
                for channel in range(channels):
                    _add(total, channel, k, load_one(arrival, channel), z)
        for channel in range(channels):
            _join(total[channel], heard[sweep, channel])
    return heard


@kernel
def transmission(
    shading: Array, misses: Array, fresnel: Array, sizes: Array, opacity: Array
) -> Array:
    bins = opacity.shape[1]
    passed = np.zeros((len(shading), 2, bins), np.float32)
    rising, one = np.arange(bins).astype(np.float32), splat(1.0)
    for path in range(len(shading)):
        passed[path, 0].fill(1)
        for screen in np.flatnonzero(shading[path] > 0):
            shade, step = splat(shading[path, screen]), splat(fresnel[path, screen])
            halvings = splat(-misses[path, screen] / math.log(2))
            turns, row = splat(-misses[path, screen] / (2 * math.pi)), sizes[screen] * bins
            for k in range(0, bins, LANES):
                u = step * load(rising, k)
                share = u / (one + u * u)
                strength = shade * load(opacity, row + k) * exp2(u * share * halvings)
                held = _times(
                    _times((u * share, share), _turn(share * turns)), _load(passed, path, k)
                )
                _add(passed, path, k, splat(0.0) - strength, held)
    return passed


@kernel
def sum_plane_waves(
    points: Array, gains: Array, sizes: Array, strengths: Array, wave_vectors: Array
) -> Array:
    waves, _, bins = wave_vectors.shape
    sums = np.empty((bins, waves, len(points)), np.complex64)
    total = _aligned(1, bins)
    for wave in range(waves):
        along_x, along_y, along_z = wave_vectors[wave]
        for sweep in range(len(points)):
            total.fill(0)
            for point, size in enumerate(sizes):
                at, gain = points[sweep, point], splat(gains[sweep, point, wave])
                x, y, z = splat(at[0]), splat(at[1]), splat(at[2])
                for k in range(0, bins, LANES):
                    turns = x * load(along_x, k) + y * load(along_y, k) + z * load(along_z, k)
                    _add(total, 0, k, gain * load(strengths, size * bins + k), _turn(turns))
            _join(total[0], sums[:, wave, sweep])
    return sums


@kernel
def _aligned(rows: int, bins: int) -> Array:
    """A table that begins on a cache line: a store that straddles two costs double."""
    memory = np.empty(rows * 2 * bins + 16, np.float32)
    skip = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[skip : skip + rows * 2 * bins].reshape(rows, 2, bins)


@helper
def _turn(turns: Any) -> Pair:
    """exp(2πi·turns), to 1e-4."""
    x = turns - nearest_integer(turns)
    cosine, sine = splat(_COSINE[0]), splat(_SINE[0])
    for n in range(1, len(_SINE)):
        cosine, sine = cosine * (x * x) + splat(_COSINE[n]), sine * (x * x) + splat(_SINE[n])
    return cosine, x * sine


@helper
def _times(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@helper
def _load(table: Array, row: int, k: int) -> Pair:
    bins = table.shape[2]
    return load(table, 2 * row * bins + k), load(table, (2 * row + 1) * bins + k)


@helper
def _add(table: Array, row: int, k: int, gain: Any, value: Pair) -> None:
    bins, (real, imaginary) = table.shape[2], _load(table, row, k)
    store(table, 2 * row * bins + k, real + gain * value[0])
    store(table, (2 * row + 1) * bins + k, imaginary + gain * value[1])


@helper
def _join(parts: Array, out: Array) -> None:
    for k in range(len(out)):
        out[k] = complex(parts[0, k], parts[1, k])
