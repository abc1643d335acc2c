"""The empty room: where things stand, and what the microphone hears of an impulse.

x runs along the room from the speakers to the microphone, y to the left of that, z up. The
microphone's axes are the room's. A speaker's pressure is 1 at a distance of one metre.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..recording import CHANNELS, PERIOD, SAMPLE_RATE
from .probe import FREQUENCIES
from .reflections import Surface, visible_images

SPEED_OF_SOUND = 343.0
SIZE = np.array([9.54, 5.75, 3.0])
CORNER = np.array([-4.8, -2.65, 0.0])
SPEAKERS = np.array([[-1.0, -0.25, 1.0], [-1.0, 0.25, 1.0]])
MICROPHONE = np.array([1.0, 0.0, 1.0])
RT60 = 0.45  # without partitions
MIXING_TIME = 0.05  # image sources until then, a diffuse field after

_VOLUME = float(SIZE.prod())
_SURFACE = float(2 * (_VOLUME / SIZE).sum())
_DECAY = 3 * np.log(10) / RT60  # of pressure, per second
# Eyring: a wall takes what the decay takes over the mean free path, 4V/S.
WALL_REFLECTANCE = float(np.exp(-_DECAY * 4 * _VOLUME / _SURFACE / SPEED_OF_SOUND))
_REACH = MIXING_TIME * SPEED_OF_SOUND
_PERIODS = 8  # by then the tail is 90 dB down

_SCREEN = 0.6**0.5  # the reflectance of an office partition that absorbs 40% of the power
PARTITIONS: dict[str, tuple[Surface, ...]] = {
    "usual": (),
    # Clear of the people: to their left, to their right, and behind the microphone.
    "unseen": (
        Surface((-0.7, 2.0, 0.0), (1.1, 2.0, 1.8), _SCREEN),
        Surface((-1.3, -2.0, 0.0), (0.5, -2.0, 1.8), _SCREEN),
        Surface((2.2, -0.8, 0.0), (2.2, 1.0, 1.8), _SCREEN),
    ),
}


def impulse_response(room: str = "usual") -> NDArray[np.float64]:
    """From both speakers at once to W, Y, Z, X: (4, a whole number of periods)."""
    partitions = PARTITIONS[room]
    # Partitions shuffle the late reflections, so each room has a tail of its own.
    response = _diffuse_tail(_decay(partitions), seed=list(PARTITIONS).index(room))
    for speaker in SPEAKERS:
        if partitions:
            surfaces = [*_walls(), *partitions]
            offsets, strengths = visible_images(speaker, MICROPHONE, surfaces, _REACH)
        else:
            offsets, strengths = _images_in_a_box(speaker)
        distances = np.linalg.norm(offsets, axis=1)
        pickup = np.vstack([np.ones_like(distances), offsets.T[[1, 2, 0]] / distances])
        delays = np.exp(-2j * np.pi * np.outer(distances / SPEED_OF_SOUND, FREQUENCIES))
        response[:, :PERIOD] += np.fft.irfft((pickup * strengths / distances) @ delays)
    return response


def _images_in_a_box(
    speaker: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """With nothing in the way, the mirror images form a lattice and all of them are heard."""
    order = int(_REACH / SIZE.min()) + 1
    rooms = np.indices(3 * [2 * order + 1]).reshape(3, -1).T - order
    inside = speaker - CORNER
    offsets = CORNER + rooms * SIZE + np.where(rooms % 2, SIZE - inside, inside) - MICROPHONE
    early = np.linalg.norm(offsets, axis=1) < _REACH
    return offsets[early], WALL_REFLECTANCE ** np.abs(rooms[early]).sum(axis=1)


def _walls() -> Iterator[Surface]:
    for across in np.diag(SIZE):
        for low in (CORNER, CORNER + across):
            yield Surface(tuple(low), tuple(low + (SIZE - across)), WALL_REFLECTANCE)


def _decay(partitions: Sequence[Surface]) -> float:
    """Of pressure, per second, by Eyring's formula with both faces of each partition."""
    if not partitions:
        return float(_DECAY)
    faces = [*_walls(), *partitions, *partitions]
    area = sum(face.area for face in faces)
    reflected = sum(face.area * face.reflectance**2 for face in faces) / area
    return float(-np.log(reflected) / 2 * SPEED_OF_SOUND * area / (4 * _VOLUME))


def _diffuse_tail(decay: float, seed: int) -> NDArray[np.float64]:
    time = np.arange(_PERIODS * PERIOD) / SAMPLE_RATE
    # 4πr²c/V images arrive each second, with power 1/r² each; a figure of eight hears a third.
    power = len(SPEAKERS) * 4 * np.pi * SPEED_OF_SOUND / _VOLUME / SAMPLE_RATE
    level = np.sqrt(power * np.array([[1], [1 / 3], [1 / 3], [1 / 3]]))
    noise = np.random.default_rng(seed).standard_normal((CHANNELS, len(time)))
    return np.asarray(level * noise * np.exp(-decay * time) * (time >= MIXING_TIME))
