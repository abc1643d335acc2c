"""The empty room, computed: mirror images at first, and a diffuse field after them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...autograd import Array
from ..features.probe import FREQUENCIES
from ..recording import CHANNELS, PERIOD, SAMPLE_RATE
from .air import absorption, mean_speed
from .bands import OCTAVES, envelope, shaped
from .lab import Lab
from .loudspeaker import directivity_factor, off_axis, on_axis
from .reflections import Surface, visible_images

MIXING_TIME = 0.05  # seconds
DIFFUSE = np.sqrt([1, 1 / 3, 1 / 3, 1 / 3])[:, None]  # a figure of eight hears a third of the power
XYZ, YZX = [3, 1, 2], [1, 2, 0]  # the channel of each axis, and the axis of each channel but W
LONGEST = 3.0  # seconds of response

_SCREEN = 0.6**0.5  # the reflectance of an office partition that absorbs 40% of the power
# Clear of the people: to their left, to their right, and behind the microphone.
PARTITIONS = (
    Surface((-0.7, 2.0, 0.0), (1.1, 2.0, 1.8), _SCREEN),
    Surface((-1.3, -2.0, 0.0), (0.5, -2.0, 1.8), _SCREEN),
    Surface((2.2, -0.8, 0.0), (2.2, 1.0, 1.8), _SCREEN),
)


class Room(NamedTuple):
    """What the microphone hears of an impulse from all speakers, at the mean temperature."""

    speaker: Array  # its frequency response, at `FREQUENCIES`
    reflectance: Array  # of the floor and the ceiling, likewise
    mirrors: tuple[float, ...]  # the heights of those whose first reflections bodies can shadow
    rest: Array  # (4, samples): the response without those reflections and the direct sound
    power: Array  # (octaves, samples): how the reverberation dies away in W


def computed_room(lab: Lab) -> Room:
    speed, walls = mean_speed(lab), list(_walls(lab))
    surfaces = [*walls, *PARTITIONS] if lab.partitions else walls
    # Eyring: the surfaces take their mean share on each mean free path, 4V/S.
    faces = surfaces + surfaces[len(walls) :]  # a partition has two
    area = sum(face.area for face in faces)
    reflected = sum(face.area * face.reflectance**2 for face in faces) / area
    by_walls = -np.log(reflected) / 2 * area / (4 * lab.volume) * _steepness(lab, OCTAVES)
    decay = speed * (by_walls + absorption(lab, OCTAVES))
    # 4πr²c/V images arrive each second, with a power of 1/r² each.
    radiated = len(lab.speakers) / directivity_factor(lab, OCTAVES)
    power = radiated * 4 * np.pi * speed / lab.volume / SAMPLE_RATE

    time = np.arange(PERIOD + int(min(7 / decay.min(), LONGEST) * SAMPLE_RATE)) / SAMPLE_RATE
    noise = DIFFUSE * diffuse_random(lab, 0).standard_normal((CHANNELS, len(time)))
    rest = shaped(noise, np.sqrt(power)[:, None] * np.exp(-np.outer(decay, time)))
    rest *= time >= MIXING_TIME
    mirrors = (0.0, lab.size[2]) if lab.body_reflections else ()
    for speaker in lab.speakers:
        rest[:, :PERIOD] += _early_reflections(lab, speaker, surfaces, mirrors)

    size = 2 * len(time)
    colour = on_axis(lab, np.fft.rfftfreq(size, 1 / SAMPLE_RATE))
    rest = np.fft.irfft(np.fft.rfft(rest, size) * colour)[:, : len(time)]
    reflectance = wall_reflectance(lab) ** _steepness(lab, FREQUENCIES)
    return Room(on_axis(lab, FREQUENCIES), reflectance, mirrors, rest, envelope(rest[0]))


def diffuse_random(lab: Lab, purpose: int) -> np.random.Generator:
    """Any change to the walls or the rig shuffles the late reflections."""
    places = np.array([*lab.size, *-lab.corner, lab.distance, lab.height])
    millimetres = np.round(1000 * places).astype(int).tolist()
    return np.random.default_rng([purpose, lab.seed, lab.partitions, *millimetres])


def pick_up(towards: Array) -> Array:
    """W, Y, Z and X (..., 4) of plane waves that come from the unit vectors `towards`."""
    return np.concatenate([np.ones_like(towards[..., :1]), towards[..., YZX]], axis=-1)


def first_reflection(lab: Lab) -> float:
    """The shortest way to the microphone by a wall or the ceiling. No body makes it shorter."""
    planes = [*enumerate(lab.corner[:2]), *enumerate(lab.corner + lab.size)]
    images = [lab.speakers + 2 * (at - lab.speakers) * np.eye(3)[axis] for axis, at in planes]
    return float(np.linalg.norm(images - lab.microphone, axis=-1).min())


def free_path(lab: Lab) -> float:
    """The mean distance between two walls, 4V/S."""
    return 2 / sum(1 / side for side in lab.size)


def wall_reflectance(lab: Lab) -> float:
    """Of pressure at 1 kHz, such that walls and air together give the lab's RT60."""
    per_metre = 3 * np.log(10) / lab.rt60 / mean_speed(lab) - absorption(lab, np.array([1000.0]))
    return float(np.exp(-per_metre[0] * free_path(lab)))


def _steepness(lab: Lab, hertz: Array) -> Array:
    """A surface's loss in decibels, over that at 1 kHz."""
    return np.asarray((np.maximum(hertz, OCTAVES[0]) / 1000) ** lab.absorption_slope)


def _walls(lab: Lab) -> Iterator[Surface]:
    for across in np.diag(lab.size):
        for low in (lab.corner, lab.corner + across):
            yield Surface(tuple(low), tuple(low + (lab.size - across)), wall_reflectance(lab))


def mirrored(points: Array, height: float) -> Array:
    """In a level plane."""
    return np.asarray(points * [1, 1, -1] + [0, 0, 2 * height], points.dtype)


def _early_reflections(
    lab: Lab, speaker: Array, surfaces: list[Surface], mirrors: tuple[float, ...]
) -> Array:
    speed = mean_speed(lab)
    offsets, strengths, leaving = visible_images(
        speaker, lab.microphone, surfaces, MIXING_TIME * speed
    )
    traced = np.array([speaker, *(mirrored(speaker, z) for z in mirrors)]) - lab.microphone
    others = np.linalg.norm(offsets[:, None] - traced, axis=-1).min(axis=1) > 1e-6
    offsets, strengths, leaving = offsets[others], strengths[others], leaving[others]
    distances = np.linalg.norm(offsets, axis=1, keepdims=True)
    spectra = off_axis(lab, leaving @ aim(lab, speaker), FREQUENCIES) / distances
    spectra *= strengths[:, None] ** _steepness(lab, FREQUENCIES)
    travel = np.exp(-distances * (absorption(lab, FREQUENCIES) + 2j * np.pi * FREQUENCIES / speed))
    return np.fft.irfft(pick_up(offsets / distances).T @ (spectra * travel))


def aim(lab: Lab, speakers: Array) -> Array:
    """The unit vectors along which they face: towards the microphone."""
    towards = lab.microphone - speakers
    return np.asarray(towards / np.linalg.norm(towards, axis=-1, keepdims=True))
