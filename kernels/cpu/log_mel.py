"""The log-mel spectrogram around SciPy's FFT, a cache's worth of frames at a time.

A real frame is transformed in place, as half as many complex numbers, and the spectrum is
untangled while its power is taken. A mel filter is summed only over its own narrow band.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from ...autograd import Array, ops
from ...autograd.ops.spectral import POWER_FLOOR, MelScale
from ...autograd.tensor import Result
from .buffers import empty
from .jit import dense, kernel
from .simd import LANES, load, splat, sum_lanes
from .threads import PASS_OVERHEAD, in_parallel

CHUNK = 160_000  # samples


class Bands(NamedTuple):
    firsts: Array  # each filter's first bin
    starts: Array  # where each begins in `weights`, and where the last ends
    weights: Array  # each filter's band, padded to whole vectors


@lru_cache(maxsize=16)
def _constants(scale: MelScale) -> tuple[Array, Array, Bands]:
    filters = scale.filters.astype(np.float32)
    firsts = (filters > 0).argmax(axis=1)
    lengths = np.count_nonzero(filters, axis=1)
    lengths += -lengths % LANES
    starts = np.concatenate([[0], np.cumsum(lengths)])
    mel = np.repeat(np.arange(scale.mels), lengths)
    bins = firsts[mel] + np.arange(len(mel)) - starts[mel]
    weights = np.pad(filters, ((0, 0), (0, LANES)))[mel, bins]
    angles = 2 * np.pi * np.arange(scale.window // 2 + 1) / scale.window
    turns = np.array([np.cos(angles), np.sin(angles)], np.float32)
    taper = (scale.taper / 2).astype(np.float32)  # untangling doubles
    return taper, turns, Bands(firsts, starts, weights)


def log_mel(audio: Array, *, scale: MelScale) -> Result:
    if scale.window % 2:  # its samples do not pair up
        return ops.log_mel.definition(audio, scale=scale)
    taper, turns, bands = _constants(scale)
    *batch, channels, samples = audio.shape
    frames = samples // scale.window
    y = empty(*batch, frames, channels, scale.mels)
    rows = y.reshape(-1, scale.mels)
    clips = dense(audio).reshape(int(np.prod(batch)), channels, samples)
    step = max(CHUNK // scale.window // 8, 1) * 8  # the FFT works on several rows at once

    def transform(part: slice) -> None:
        for first in range(part.start, part.stop, step):
            out = rows[first : min(first + step, part.stop)]
            pieces = empty(len(out), scale.window)
            _cut(clips, taper, first, pieces)
            tangled = scipy.fft.fft(pieces.view(np.complex64), overwrite_x=True)
            _mel_power(tangled.view(np.float32), turns, *bands, out)
            np.log(out, out=out)

    in_parallel(transform, len(rows), scale.window, PASS_OVERHEAD)
    # Only teaching and cross-checks ask for this gradient, so it is left to the definition.
    return y, lambda dy: ops.log_mel.definition(audio, scale=scale)[1](dy)


@kernel
def _cut(clips: Array, taper: Array, first: int, pieces: Array) -> None:
    """Tapered frames, numbered from `first` in the order (clip, frame, channel)."""
    channels, window = clips.shape[1], len(taper)
    frames = clips.shape[2] // window
    for row in range(len(pieces)):
        moment, channel = divmod(first + row, channels)
        clip, frame = divmod(moment, frames)
        samples = clips[clip, channel, frame * window :]
        for i in range(window):
            pieces[row, i] = samples[i] * taper[i]


@kernel
def _mel_power(
    tangled: Array, turns: Array, firsts: Array, starts: Array, weights: Array, out: Array
) -> None:
    half = tangled.shape[1] // 2
    power = np.zeros(half + 1 + LANES, np.float32)
    real, imaginary = np.empty(half + 1, np.float32), np.empty(half + 1, np.float32)
    for row in range(len(out)):
        for k in range(half):
            real[k], imaginary[k] = tangled[row, 2 * k], tangled[row, 2 * k + 1]
        real[half], imaginary[half] = real[0], imaginary[0]
        for k in range(half + 1):
            mirror = np.uint64(half - k)  # unsigned, or Numba tests it for wrapping round
            # The spectra of the even and of the odd samples, which lag by a turn of the phase.
            even_re, even_im = real[k] + real[mirror], imaginary[k] - imaginary[mirror]
            odd_re, odd_im = imaginary[k] + imaginary[mirror], real[mirror] - real[k]
            cos, sin = turns[0, k], turns[1, k]
            re, im = even_re + cos * odd_re + sin * odd_im, even_im + cos * odd_im - sin * odd_re
            power[k] = re * re + im * im
        for mel in range(len(firsts)):
            total, shift = splat(0.0), firsts[mel] - starts[mel]
            for i in range(starts[mel], starts[mel + 1], LANES):
                total = total + load(weights, i) * load(power, i + shift)
            out[row, mel] = sum_lanes(total) + np.float32(POWER_FLOOR)
