"""What the microphone hears of the probe in a lab, sweep by sweep."""

from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.spatial.transform import Rotation

from ...autograd import Array, Backend
from ..devices import open_device
from ..files import stamp
from ..recording import CHANNELS, PERIOD, SAMPLES_PER_FRAME
from .air import speed_of_sound
from .lab import DEFAULT_LAB, Lab
from .loudspeaker import SWEEP, pulse_spectrum
from .measured import measured_room
from .paths import Paths
from .reverberation import BLOCK, Reverberation
from .room import YZX, Room, computed_room
from .spheres import NOBODY, Spheres

LOUDNESS = 0.05  # the empty room's root mean square in W at a level of 0 dB; it peaks near 0.25
CLOCK_ERROR = 100e-6

_LEAD = 400  # a block opens this many samples before its direct sound
_BATCH = 24  # sweeps at a time


class Conditions(NamedTuple):
    """One take's. At the recorder's sample n the player is at its own sample `phase + n * rate`."""

    phase: float = 0.0
    rate: float = 1.0
    temperature: float = 20.0
    level: float = 0.0  # dB
    shift: tuple[float, ...] = (0.0, 0.0, 0.0)  # of the microphone, in metres
    turn: tuple[float, ...] = (0.0, 0.0, 0.0)  # its rotation vector, in degrees

    @classmethod
    def draw(cls, lab: Lab, rng: np.random.Generator) -> "Conditions":
        def up_to(most: float) -> tuple[float, ...]:
            direction = rng.standard_normal(3)
            return tuple(rng.uniform(0, most) * direction / np.linalg.norm(direction))

        return cls(
            rng.uniform(0, PERIOD),
            1 + rng.uniform(-CLOCK_ERROR, CLOCK_ERROR),
            rng.uniform(*lab.temperature),
            rng.uniform(*lab.level),
            up_to(lab.microphone_shift),
            up_to(lab.microphone_turn),
        )


class Acoustics:
    """All that a lab's takes share."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.room: Room = measured_room(lab) if lab.measured else computed_room(lab)
        self.paths = Paths(lab, self.room)
        self._by_people: dict[int, Reverberation] = {}
        direct = len(lab.speakers) * np.mean(np.abs(self.room.speaker) ** 2) ** 0.5 / lab.distance
        self.gain = LOUDNESS * np.sqrt(PERIOD / (direct**2 + np.sum(self.room.rest[0] ** 2)))

    def reverberation(self, people: int) -> Reverberation:
        with _FIRST_CALL:
            if people not in self._by_people:
                self._by_people[people] = Reverberation(self.lab, self.room, people)
            return self._by_people[people]


_FIRST_CALL = Lock()  # or every thread of a pool would build the tables for itself


def acoustics_of(lab: Lab) -> Acoustics:
    with _FIRST_CALL:
        return _acoustics(lab, lab.measured and stamp(Path(lab.measured)))


@lru_cache(maxsize=2)
def _acoustics(lab: Lab, version: object) -> Acoustics:
    """`version` only keeps the cache from outliving a measured room's file."""
    return Acoustics(lab)


def record(
    spheres: Spheres,
    conditions: Conditions = Conditions(),  # noqa: B008 (a tuple)
    lab: Lab = DEFAULT_LAB,
    backend: Backend | None = None,
) -> Array:
    """The sound at the microphone, without noise: float32 (4, frames × 2400).

    The probe has been playing since long before. `backend` is `cpu` unless it is given.
    """
    backend, acoustics = backend or open_device("cpu"), acoustics_of(lab)
    reverberation, speed = (
        acoustics.reverberation(spheres.people),
        speed_of_sound(conditions.temperature),
    )
    phase, rate, shift = conditions.phase, conditions.rate, np.array(conditions.shift)
    flight, samples = reverberation.flight, len(spheres.centres) * SAMPLES_PER_FRAME
    gain = acoustics.gain * 10 ** (conditions.level / 20)
    short, long = (gain * _pulse(size, flight, rate) for size in (PERIOD, BLOCK))
    short = (short * acoustics.room.speaker)[:SWEEP].astype(np.complex64)
    spectra = reverberation.spectra(long.astype(np.complex64), shift, speed)

    # Each sweep is a block of its own, whose ends are silent, so the blocks are simply added.
    first, last = (phase + (at - flight + _LEAD) * rate for at in (-BLOCK, samples))
    played = (PERIOD * np.arange(first // PERIOD + 1, last / PERIOD) - phase) / rate
    audio = np.zeros((CHANNELS, samples), np.float32)
    for batch in np.array_split(played, -(-len(played) // _BATCH)):
        starts, lags = np.floor(batch).astype(int) + flight - _LEAD, batch % 1
        passing = (batch[:, None] + [0, SWEEP] + flight) / SAMPLES_PER_FRAME - 0.5
        centres = _interpolate(spheres.centres, passing)
        midway = spheres._replace(centres=centres.mean(axis=1))
        blocks = reverberation.blocks(spectra, midway, lags, shift, speed, backend)
        early = starts > -PERIOD  # of the sweeps before those, only the reverberation is left
        moving = spheres._replace(centres=centres[early])
        traced = acoustics.paths.heard(moving, lags[early], lab.microphone + shift, speed, backend)
        blocks[-len(traced) :, :, :PERIOD] += scipy.fft.irfft(traced * short, PERIOD)
        for start, block in zip(starts, blocks, strict=True):
            part = block[:, max(-start, 0) : samples - start]
            audio[:, max(start, 0) : max(start, 0) + part.shape[1]] += part
    if any(conditions.turn):
        onto_room = Rotation.from_rotvec(conditions.turn, degrees=True).as_matrix()
        audio[1:] = onto_room.T[np.ix_(YZX, YZX)].astype(np.float32) @ audio[1:]
    return audio


def impulse_response(lab: Lab = DEFAULT_LAB, spheres: Spheres = NOBODY) -> Array:
    """(4, `BLOCK`), with the spheres as in their first frame and at the mean temperature."""
    backend, acoustics = open_device("cpu"), acoustics_of(lab)
    reverberation, still = acoustics.reverberation(spheres.people), spheres.centres[:1]
    speed, shift, lags = reverberation.speed, np.zeros(3), np.zeros(1)
    spectra = reverberation.spectra(np.ones(BLOCK // 2, np.complex64), shift, speed)
    standing = spheres._replace(centres=still)
    response: Array = reverberation.blocks(spectra, standing, lags, shift, speed, backend)[0]
    standing = spheres._replace(centres=np.stack([still, still], axis=1))
    traced = acoustics.paths.heard(standing, lags, lab.microphone, speed, backend)[0]
    response[:, :PERIOD] += scipy.fft.irfft(traced * acoustics.room.speaker[:SWEEP], PERIOD)
    return response


def _pulse(size: int, flight: int, rate: float) -> Array:
    """The spectrum of one sweep in a block of `size`, played at `rate` and early by `flight`."""
    cycles = np.fft.rfftfreq(size)
    stretch = PERIOD / 2 * cycles * (rate**-2 - 1)
    return np.asarray(_one_sweep(size) * np.exp(2j * np.pi * cycles * (flight - stretch)))


@lru_cache
def _one_sweep(size: int) -> Array:
    return np.fft.rfft(np.roll(np.fft.irfft(pulse_spectrum()), _LEAD), size)


def _interpolate(centres: Array, frames: Array) -> Array:
    """Linearly, and on for up to two frames past the first and the last."""
    frames = frames.clip(-2, len(centres) + 1)
    after = np.minimum(np.maximum(frames.astype(np.int64) + 1, 1), len(centres) - 1)
    before = np.maximum(after - 1, 0)
    share = (frames - before)[..., None, None]
    return np.asarray(centres[before] + share * (centres[after] - centres[before]))
