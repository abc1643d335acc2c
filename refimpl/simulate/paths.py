"""The sound that is traced path by path: the direct sound, the first reflections, and echoes."""

from typing import NamedTuple

import numpy as np

from ...autograd import Array, Backend
from ...autograd.acoustics import sum_paths, transmission
from ..features.probe import FREQUENCIES
from ..recording import SAMPLE_RATE
from .air import absorption
from .lab import Lab
from .loudspeaker import SWEEP, off_axis
from .room import Room, aim, mirrored, pick_up
from .spheres import ANGLES, RADII, WAVENUMBERS, Spheres, sphere_tables

CLEARANCE = 0.1  # people pass through the equipment, but are heard as if they kept this far off
_RADII = RADII.astype(np.float32)


class Paths:
    """A lab's paths. Each speaker is also heard from its image in each of the room's mirrors."""

    def __init__(self, lab: Lab, room: Room) -> None:
        self.mirrors, self.floor_images = room.mirrors, lab.body_reflections
        # The speakers, their images in the floor, and those in the ceiling.
        axes, heights = aim(lab, lab.speakers), (0.0, lab.size[2])
        sources = [lab.speakers, *(mirrored(lab.speakers, z) for z in heights)]
        self.sources = np.array(sources, np.float32)
        self.axes = np.array([axes, mirrored(axes, 0), mirrored(axes, 0)], np.float32)

        hertz, reflectance = FREQUENCIES[:SWEEP], room.reflectance[:SWEEP]
        # An echo is taken to pass as much air as its source's own sound does.
        lengths = np.linalg.norm(self.sources[:, :1] - lab.microphone, axis=-1)
        kept = np.exp(-lengths * absorption(lab, hertz)) * [1 + 0 * hertz, reflectance, reflectance]
        emission = kept[:, None] * off_axis(lab, np.cos(ANGLES), hertz)
        self.emission = emission.reshape(-1, SWEEP).astype(np.float32)

        tables = sphere_tables()
        plain = np.array([[1 + 0 * hertz, 0 * hertz], [reflectance, 0 * hertz]], np.float32)
        self.scattering = np.concatenate([tables.echo.reshape(-1, 2, SWEEP), plain])

    def heard(
        self, spheres: Spheres, lags: Array, microphone: Array, speed: float, backend: Backend
    ) -> Array:
        """The frequency response (sweeps, 4, bins), all of it late by `lags` (sweeps,) samples.

        The spheres' centres are (sweeps, 2, spheres, 3): as each sweep begins, and as it ends.
        """
        microphone = microphone.astype(np.float32)
        spheres = spheres._replace(centres=spheres.centres.astype(np.float32))
        groups = [self._shadowed(spheres, microphone, backend)]
        if len(spheres.sizes):
            groups.append(self._echoes(spheres, microphone))
        if len(spheres.links):
            groups.append(self._double_echoes(spheres, microphone))
        return np.asarray(sum(self._sum(group, lags, speed, backend) for group in groups))

    def _sum(self, group: "_Groups", lags: Array, speed: float, backend: Backend) -> Array:
        shape = np.broadcast_shapes(group.gains.shape, (len(lags), 1, 1))
        delays = group.lengths * (SAMPLE_RATE / speed) + lags[:, None, None, None]
        return backend.implementation(sum_paths)(
            _spread(group.gains, shape, np.float32),
            _spread(delays, (*shape, 2), np.float32),
            _spread(np.stack(np.broadcast_arrays(*group.rows), axis=-1), (*shape, 2), np.int32),
            _spread(pick_up(group.arrivals), (*shape[:2], 4), np.float32),
            _spread(group.arrival_rows, shape[:2], np.int32),
            self.emission,
            group.scattering,
        )

    def _shadowed(self, spheres: Spheres, microphone: Array, backend: Backend) -> "_Groups":
        """The direct sound and the first reflections, less what the spheres hold back.

        A reflection is a straight path from an image, past the spheres and their images.
        """
        tables, centres, count = sphere_tables(), spheres.centres.mean(1), 1 + len(self.mirrors)
        sources, sizes = self.sources[:count], np.tile(spheres.sizes, 2)
        images = [centres, *(mirrored(centres, z) for z in self.mirrors)]
        screens = np.stack([np.concatenate([centres, image], 1) for image in images], 1)[:, :, None]
        direct, heading = _leg(sources, microphone)  # (mirrors, speakers)
        r1, outward = _leg(sources[:, :, None], screens)  # (sweeps, mirrors, speakers, screens)
        r2, inward = _leg(screens, microphone)
        shading = tables.shading[_degrees(outward, inward)]
        shading[:, 0, :, len(spheres.sizes) :] = 0  # the direct sound passes no images
        reduced = np.maximum(r1 * r2 / direct[..., None], CLEARANCE)
        misses = 2 * reduced * np.maximum(r1 + r2 - direct[..., None], 0) / _RADII[sizes] ** 2
        fresnel = float(WAVENUMBERS[1]) * _RADII[sizes] ** 2 / (2 * reduced)
        paths = len(centres) * direct.size
        shading, misses, fresnel = (
            x.reshape(paths, len(sizes)) for x in (shading, misses, fresnel)
        )
        passed = backend.implementation(transmission)(
            shading, misses, fresnel, sizes, tables.opacity
        )
        emitted = self._emission_rows(heading[:, :, None])
        return _Groups(
            1 / direct.reshape(-1, 1),
            direct.reshape(-1, 1, 1),
            (emitted.reshape(-1, 1), np.arange(paths).reshape(len(centres), -1, 1)),
            -heading.reshape(-1, 3),
            np.array(paths),
            np.concatenate([passed, self.scattering[-2:-1]]),
        )

    def _echoes(self, spheres: Spheres, microphone: Array) -> "_Groups":
        """From a speaker to a sphere to the microphone. Either leg may go by way of the floor."""
        ways, sizes = 1 + self.floor_images, spheres.sizes
        sweeps, listeners = len(spheres.centres), np.array([microphone, mirrored(microphone, 0)])
        r1, outward = _leg(self.sources[:ways, :, None], spheres.centres[:, :, None, None])
        r2, inward = _leg(spheres.centres[:, :, None], listeners[:ways, None])
        outward, inward = _unit(outward.sum(1)), _unit(inward.sum(1))
        nearest = _RADII[sizes] + CLEARANCE
        arrivals = -inward
        arrivals[:, 1:, :, 2] *= -1

        def by_path(first_leg: Array) -> Array:
            """(sweeps, ways, speakers, spheres, ...) to (sweeps, 1, spheres, paths, ...)."""
            merged = first_leg.reshape(sweeps, 1, -1, *first_leg.shape[3:])
            return merged.swapaxes(2, 3)

        def by_group(values: Array) -> Array:
            shape = (sweeps, ways, len(sizes), *values.shape[3:])
            return np.broadcast_to(values, shape).reshape(sweeps, -1, *shape[3:])

        spreading = by_path(np.maximum(r1.mean(1), nearest))
        spreading = spreading * np.maximum(r2.mean(1), nearest)[..., None]
        lengths = by_path(np.moveaxis(r1, 1, -1)) + np.moveaxis(r2, 1, -1)[..., None, :]
        angles = _degrees(by_path(outward), inward[..., None, :])
        return _Groups(
            by_group(1 / spreading),
            by_group(lengths),
            (
                by_group(by_path(self._emission_rows(outward))),
                by_group(sizes[:, None] * len(ANGLES) + angles),
            ),
            by_group(arrivals),
            np.repeat(len(self.scattering) - 2 + np.arange(ways), len(sizes)),
            self.scattering,
        )

    def _double_echoes(self, spheres: Spheres, microphone: Array) -> "_Groups":
        """From a speaker by way of two spheres to the microphone."""
        a, b = (spheres.centres[:, :, ends] for ends in spheres.links.T)
        size_a, size_b = spheres.sizes[spheres.links.T]
        r1, outward = _leg(self.sources[0], a[..., None, :])  # (sweeps, 2, links, speakers)
        (r2, across), (r3, inward) = _leg(a, b), _leg(b, microphone)
        outward, across, inward = (_unit(x.sum(1)) for x in (outward, across, inward))
        spreading = np.maximum(r2.mean(1), _RADII[size_a] + _RADII[size_b])
        spreading *= np.maximum(r3.mean(1), _RADII[size_b] + CLEARANCE)
        reach = np.maximum(r1.mean(1), _RADII[size_a, None] + CLEARANCE)
        turned = size_a[:, None] * len(ANGLES) + _degrees(outward, across[..., None, :])
        return _Groups(
            1 / (reach * spreading[..., None]),
            np.moveaxis(r1 + (r2 + r3)[..., None], 1, -1),
            (_degrees(self.axes[0], outward), turned),
            -inward,
            size_b * len(ANGLES) + _degrees(across, inward),
            self.scattering,
        )

    def _emission_rows(self, headings: Array) -> Array:
        """For sound that leaves the sources along (..., images, speakers, spheres, 3)."""
        images = headings.shape[-4]
        angles = _degrees(self.axes[:images, :, None], headings)
        return np.asarray(np.arange(images)[:, None, None] * len(ANGLES) + angles)


class _Groups(NamedTuple):
    """Paths as `sum_paths` takes them, but for broadcasting and units."""

    gains: Array
    lengths: Array  # metres
    rows: tuple[Array, Array]
    arrivals: Array  # unit vectors, from the microphone
    arrival_rows: Array
    scattering: Array


def _spread(values: Array, shape: tuple[int, ...], dtype: type) -> Array:
    return np.array(np.broadcast_to(values, shape), dtype, order="C")


def _leg(a: Array, b: Array) -> tuple[Array, Array]:
    """The distances and the directions from a to b."""
    step = b - a
    length = np.sqrt(_dot(step, step) + 1e-12)
    return length, step / length[..., None]


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt(_dot(vectors, vectors) + 1e-12)[..., None])


def _dot(a: Array, b: Array) -> Array:
    return np.asarray(a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2])


def _degrees(a: Array, b: Array) -> Array:
    """The angle between unit vectors, to the nearest degree."""
    return np.asarray(np.degrees(np.arccos(np.clip(_dot(a, b), -1, 1))) + 0.5, np.int32)
