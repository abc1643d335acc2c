"""The recording: the empty room's steady sound, what moving spheres change in it, and noise."""

from functools import cache
from threading import Lock
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from ..recording import CHANNELS, PERIOD, SAMPLES_PER_FRAME
from .probe import SWEEP, pulse_spectrum
from .room import impulse_response
from .scattering import compiled, scatter
from .spheres import SphereTables, sphere_tables

GAIN = 6.0  # the empty room then peaks near half of full scale
SNR_DB = 30.0

_FLIGHT = 280  # samples from a speaker to the microphone or by way of a body, roughly
_LEAD = 400  # a block opens this long before its sweep is played, when all echoes have died
_FRACTIONS = 32  # of a sample, at which the empty room is tabulated
_BATCH = 8  # sweeps transformed at a time
_NOISE_BLOCK = 2**16


class Spheres(NamedTuple):
    centres: NDArray[np.float64]  # (frames, spheres, 3), in the middle of each frame
    sizes: NDArray[np.int64]  # (spheres,) indices into `RADII`
    routes: NDArray[np.int64]  # (routes, 2): the first and the last sphere of each echo


class Player(NamedTuple):
    """At the recorder's sample n the player is at its own sample `phase + n * rate`."""

    phase: float
    rate: float


def record(spheres: Spheres, player: Player, room: str = "usual") -> NDArray[np.float32]:
    """The sound at the microphone, without noise: (4, frames × 2400)."""
    with _FIRST_CALL:
        period, (tables, pulse) = _empty_room(room), _constants()
    audio = np.empty((CHANNELS, len(spheres.centres) * SAMPLES_PER_FRAME), np.float32)
    _play_empty_room(period, player.phase, player.rate, audio)

    # The sweep leaves half of its period silent, so its echoes fit into one block whose ends
    # are silent too. Blocks need no crossfade, and nothing changes at the edge of a frame.
    last = player.phase + audio.shape[1] * player.rate
    played = PERIOD * np.arange((player.phase + _LEAD) // PERIOD, (last + _LEAD) / PERIOD)
    passing = (played[:, None] + [0, SWEEP] + _FLIGHT - player.phase) / player.rate
    starts = np.floor(passing[:, 0]).astype(np.int64) - _FLIGHT - _LEAD
    lags = passing - [0, SWEEP] - _FLIGHT - starts[:, None]
    for first in range(0, len(played), _BATCH):
        batch = slice(first, first + _BATCH)
        centres = _interpolate(spheres.centres, passing[batch] / SAMPLES_PER_FRAME - 0.5)
        spectra = np.empty((CHANNELS, len(centres), SWEEP + 1), np.complex64)
        scatter(centres, spheres.sizes, spheres.routes, lags[batch], tables, pulse, spectra)
        _add_blocks(scipy.fft.irfft(spectra), starts[batch], audio)
    return audio


def add_noise(audio: NDArray[np.float32], rng: np.random.Generator) -> None:
    """Add white noise `SNR_DB` below each channel's power, and clip as a recorder would."""
    for channel in audio:
        deviation = np.float32(np.sqrt(_power(channel) / 10 ** (SNR_DB / 10)))
        for start in range(0, len(channel), _NOISE_BLOCK):
            block = channel[start : start + _NOISE_BLOCK]
            _add_clipped(block, deviation, _gaussian(len(block), rng))


def _gaussian(count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """By Box and Muller, in half the time of `rng.standard_normal`. `count` is even."""
    noise = rng.random((2, count // 2), np.float32)
    radius, angle = np.sqrt(-2 * np.log(1 - noise[0])), 2 * np.pi * noise[1]
    noise[0], noise[1] = radius * np.cos(angle), radius * np.sin(angle)
    return noise.ravel()


_FIRST_CALL = Lock()  # or every thread of a pool would build the tables for itself


@cache
def _constants() -> tuple[SphereTables, NDArray[np.complex64]]:
    """The spheres, and the pulse."""
    return sphere_tables(), (GAIN * pulse_spectrum()).astype(np.complex64)


@cache
def _empty_room(room: str) -> NDArray[np.float32]:
    """One period of its sound: (fractions + 1, 4, period)."""
    folded = impulse_response(room).reshape(CHANNELS, -1, PERIOD).sum(axis=1)
    heard = GAIN * pulse_spectrum() * np.fft.rfft(folded)
    advance = np.outer(np.linspace(0, 1, _FRACTIONS + 1), np.fft.rfftfreq(PERIOD))
    return np.fft.irfft(heard * np.exp(2j * np.pi * advance)[:, None]).astype(np.float32)


def _interpolate(centres: NDArray[np.float64], frames: NDArray[np.float64]) -> NDArray[np.float64]:
    """Linearly, and on past the first and the last frame."""
    after = np.minimum(np.maximum(frames.astype(np.int64) + 1, 1), len(centres) - 1)
    before = np.maximum(after - 1, 0)
    share = (frames - before)[..., None, None]
    return np.asarray(centres[before] + share * (centres[after] - centres[before]))


@compiled
def _play_empty_room(
    room: NDArray[np.float32], phase: float, rate: float, audio: NDArray[np.float32]
) -> None:
    """Loop one period at the player's rate, interpolating between the tabulated fractions."""
    start = 0
    while start < audio.shape[1]:
        position = (phase + start * rate) % PERIOD
        index, fraction = divmod(int(position * _FRACTIONS), _FRACTIONS)
        # In so few samples the clocks drift apart by less than one tabulated fraction.
        count = min(128, PERIOD - index, audio.shape[1] - start)
        share = np.float32((position - index) * _FRACTIONS - fraction)
        drift = np.float32((rate - 1) * _FRACTIONS)
        for channel in range(CHANNELS):
            early, late = room[fraction, channel, index:], room[fraction + 1, channel, index:]
            out = audio[channel, start:]
            for i in range(count):
                out[i] = early[i] + (share + drift * np.float32(i)) * (late[i] - early[i])
        start += count


@compiled
def _add_blocks(
    blocks: NDArray[np.float32], starts: NDArray[np.int64], audio: NDArray[np.float32]
) -> None:
    for channel in range(CHANNELS):
        for sweep, start in enumerate(starts):
            block, out = blocks[channel, sweep, max(-start, 0) :], audio[channel, max(start, 0) :]
            for i in range(min(len(block), len(out))):
                out[i] += block[i]


@compiled
def _power(signal: NDArray[np.float32]) -> float:
    total = 0.0
    for i in range(len(signal)):
        total += signal[i] ** 2
    return total / len(signal)


@compiled
def _add_clipped(signal: NDArray[np.float32], gain: np.float32, noise: NDArray[np.float32]) -> None:
    for i in range(len(signal)):
        signal[i] = min(max(signal[i] + gain * noise[i], np.float32(-1)), np.float32(1))
