"""The sound that is too much to trace: the rest of the room's response, and what bodies add to it.

A sphere of cross-section σ adds diffuse sound in three ways: it sends σ/4πr² of a speaker's sound
into the room, as much of the room's sound to the microphone, and by time t it has met the share
σct/V of the reverberation. Each way is a few plane waves, with other directions in each narrow
band, that are read at the sphere's centre and that each ring on with a tail of their own. So what
a sphere adds depends on its size, its position and the frequency, and not on whose limb it is.
"""

import numpy as np
import scipy.fft
from scipy.ndimage import gaussian_filter1d
from scipy.special import exprel

from ...autograd import Array, Backend
from ...autograd.acoustics import sum_plane_waves
from ..features.probe import FREQUENCIES
from ..recording import CHANNELS, PERIOD, SAMPLE_RATE
from .air import mean_speed
from .bands import OCTAVES, shaped
from .lab import Lab
from .loudspeaker import SWEEP, directivity_factor, off_axis
from .placement import smoothstep
from .room import DIFFUSE, XYZ, Room, aim, diffuse_random, first_reflection
from .spheres import Spheres, sphere_tables
from .subjects import SUBJECTS

BLOCK = 4 * PERIOD  # samples: a sweep and its reverberation
WAVES = 3  # for each of the three ways

_TAIL = 3 * PERIOD + 1024  # samples after the direct sound
_RISE = 0.004  # seconds in which the bodies' tails set in
_HELD = 8  # bins of a block that share one value of a plane wave
_BAND = 12  # and so many values share a direction: 281 Hz
_FINER_TIME, _FINER_FREQUENCY = 8, 4  # the tables' oversampling
_NEAREST = 0.3  # metres
_CYCLES = (np.arange(BLOCK // 2 // _HELD) * _HELD + (_HELD - 1) / 2) / BLOCK  # per sample
# The waves change direction at different bins, and each is silent as it does. A jump would spread
# its sound over the whole block.
_STAGGER = np.arange(3 * WAVES) % WAVES * (_BAND // WAVES)
_WITHIN_BAND = ((np.arange(BLOCK // 2)[:, None] + 0.5) / _HELD + _STAGGER) / _BAND % 1
_TAPERS = np.pad(2**0.5 * np.sin(np.pi * _WITHIN_BAND), ((0, 0), (0, 1)), constant_values=1)


class Reverberation:
    """That of a lab with so many `people` in it. It loses the energy that their bodies scatter."""

    def __init__(self, lab: Lab, room: Room, people: int) -> None:
        self.lab, self.speed = lab, mean_speed(lab)
        self.flight = round(lab.distance / self.speed * SAMPLE_RATE)
        sections = sphere_tables().cross_sections
        body = np.mean([sections[subject.sizes].sum(0) for subject in SUBJECTS.values()], axis=0)
        crowd = lab.body_reverberation * people * np.interp(OCTAVES, FREQUENCIES[:SWEEP], body)
        meetings = crowd[:, None] * self.speed / lab.volume  # a second, in each octave

        time = np.arange(room.rest.shape[1]) / SAMPLE_RATE
        rest = shaped(room.rest, np.exp(-meetings * time / 2))
        spectrum = scipy.fft.rfft(rest, size := 2 * scipy.fft.next_fast_len(len(time) // 2 + 256))
        self._rest = _FINER_TIME * scipy.fft.irfft(spectrum, _FINER_TIME * size).T.copy()
        intensity = gaussian_filter1d(rest[0] * rest[XYZ], 24)
        self._arrivals = (intensity / (np.linalg.norm(intensity, axis=0) + 1e-30)).T.copy()

        random = diffuse_random(lab, 1)
        bands = (np.arange(len(_CYCLES)) + _STAGGER[:, None, None]) // _BAND
        directions = random.standard_normal((3 * WAVES, 3, bands.max() + 1))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        vectors = np.take_along_axis(directions, bands, axis=2) * _CYCLES
        self._wave_vectors = np.ascontiguousarray(vectors, np.float32)
        at = _CYCLES * SAMPLE_RATE
        strengths = [np.interp(at, FREQUENCIES[:SWEEP], np.sqrt(row)) for row in sections]
        self._strengths = np.array(strengths, np.float32)
        self._tails = self._make_tails(room, meetings, random)

    def _make_tails(self, room: Room, meetings: Array, random: np.random.Generator) -> Array:
        """The spectra (bins, channels × waves) that follow a plane wave of unit strength."""
        time = np.arange(self.flight + _TAIL) / SAMPLE_RATE
        onset = first_reflection(self.lab) / self.speed
        power = np.pad(room.power, ((0, 0), (0, len(time))))[:, : len(time)] / WAVES
        unmet = np.exp(-meetings * time)
        shares = (
            unmet * directivity_factor(self.lab, OCTAVES)[:, None],  # the axis gets more than most
            unmet,
            self.speed * time / self.lab.volume * exprel(-meetings * time),
        )
        fade = smoothstep((time - onset) / _RISE) * smoothstep(50 * time[::-1])
        envelopes = fade * np.sqrt(power[:, None] * np.stack(shares, axis=1))
        noise = DIFFUSE[..., None, None] * random.standard_normal((CHANNELS, 3, WAVES, len(time)))
        tails = shaped(noise, envelopes[:, :, None]).reshape(-1, len(time))
        return np.asarray(scipy.fft.rfft(tails, _FINER_FREQUENCY * BLOCK).T.copy())

    def spectra(self, pulse: Array, shift: Array, speed: float) -> Array:
        """For one take: the `pulse` through each tail, and last through the rest of the response.

        `pulse` has a block's bins, and the result is (values, held bins × channels, waves + 1).
        """
        speed_ratio, bins = speed / self.speed, BLOCK // 2
        rest = scipy.fft.rfft(self._rest_at(shift, speed), axis=0)[:bins, :, None]
        nearest = np.rint(np.arange(bins) * (_FINER_FREQUENCY / speed_ratio)).astype(np.intp)
        tails = self._tails.take(nearest, axis=0, mode="clip").reshape(bins, CHANNELS, -1)
        spectra = np.concatenate([tails, rest], axis=2)
        spectra *= (pulse[:bins, None] * _TAPERS.astype(np.float32))[:, None]
        return spectra.reshape(len(_CYCLES), _HELD * CHANNELS, -1)

    def _rest_at(self, shift: Array, speed: float) -> Array:
        """A block of the response (samples, 4), with the microphone moved by `shift`.

        What comes later than three periods is added to the third, as earlier sweeps would add it.
        """
        count = len(self._arrivals)
        sooner = self._arrivals @ (shift * SAMPLE_RATE / speed).astype(np.float32)
        places = _FINER_TIME * (np.arange(count) * (speed / self.speed) + sooner).clip(0)
        before = places.astype(np.intp)
        early, late = (self._rest.take(before + i, axis=0, mode="clip") for i in (0, 1))
        response = early + (places - before).astype(np.float32)[:, None] * (late - early)
        block, third = np.zeros((BLOCK, CHANNELS), np.float32), self.flight + 2 * PERIOD
        block[: min(third, count)] = response[:third]
        for start in range(third, count, PERIOD):
            period = response[start : start + PERIOD]
            block[third : third + len(period)] += period
        return block

    def blocks(
        self,
        spectra: Array,
        spheres: Spheres,
        lags: Array,
        shift: Array,
        speed: float,
        backend: Backend,
    ) -> Array:
        """The sound (sweeps, 4, `BLOCK`) of sweeps that are late by `lags` (sweeps,) samples.

        The spheres' centres are (sweeps, spheres, 3).
        """
        weights = np.zeros((len(_CYCLES), 3 * WAVES + 1, len(lags)), np.complex64)
        weights[:, -1] = 1
        if self.lab.body_reverberation and len(spheres.sizes):
            # Moving the microphone changes the field as much as moving all spheres would.
            points = (spheres.centres - [0, 0, self.lab.height] - shift) * (SAMPLE_RATE / speed)
            weights[:, :-1] = backend.implementation(sum_plane_waves)(
                points.astype(np.float32),
                self._gains(spheres.centres).repeat(WAVES, axis=-1).astype(np.float32),
                spheres.sizes,
                self._strengths,
                self._wave_vectors,
            )
        angles = (-2 * np.pi * np.outer(_CYCLES, lags)).astype(np.float32)
        weights *= (np.cos(angles) + 1j * np.sin(angles))[:, None]
        heard = np.zeros((BLOCK // 2 + 1, CHANNELS, len(lags)), np.complex64)
        np.matmul(spectra, weights, out=heard[:-1].reshape(len(_CYCLES), -1, len(lags)))
        return np.asarray(scipy.fft.irfft(heard.T))

    def _gains(self, centres: Array) -> Array:
        """(sweeps, spheres, 3): of each way, beside the square root of σ."""
        outward = centres[..., None, :] - self.lab.speakers
        r1 = np.linalg.norm(outward, axis=-1).clip(_NEAREST)
        r2 = np.linalg.norm(centres - self.lab.microphone, axis=-1).clip(_NEAREST)
        cosines = np.vecdot(outward, aim(self.lab, self.lab.speakers)) / r1
        lit = np.mean((off_axis(self.lab, cosines, np.array([1000.0]))[..., 0] / r1) ** 2, axis=-1)
        shares = np.stack([lit / (4 * np.pi), 1 / (4 * np.pi * r2**2), np.ones_like(r2)], axis=-1)
        return np.asarray(np.sqrt(shares))
