"""What spheres add to the sound of one sweep, and take from it, in the frequency domain.

The inner loops are written so that they compile to vector instructions: float32 throughout, real
and imaginary parts in rows of their own, and polynomials in place of calls to libm.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from ...kernels.compiling import Function, cached_jit
from ..recording import CHANNELS, PERIOD, SAMPLE_RATE
from .probe import SWEEP
from .room import MICROPHONE, SPEAKERS, SPEED_OF_SOUND
from .spheres import RADII, WAVENUMBERS, SphereTables

Vector = tuple[float, float, float]

_SAMPLES_PER_METRE = SAMPLE_RATE / SPEED_OF_SOUND
_CLEARANCE = 0.1  # people pass through the equipment, but are heard as if they kept this far off


def compiled(function: Function) -> Function:
    return cached_jit(function, nogil=True, fastmath=True, error_model="numpy")


class Echo(NamedTuple):
    """A speaker's sound on its way by one or two spheres to the microphone."""

    gain: np.float32
    begin: float  # the delay in samples as the sweep begins
    end: float  # and as it ends
    angle: int  # degrees of deflection at the first sphere


@compiled
def scatter(
    centres: NDArray[np.float64],
    sizes: NDArray[np.int64],
    routes: NDArray[np.int64],
    lags: NDArray[np.float64],
    tables: SphereTables,
    pulse: NDArray[np.complex64],
    spectra: NDArray[np.complex64],
) -> None:
    """Fill `spectra` (channels, sweeps, bins) with the change that the spheres make.

    `centres` (sweeps, 2, spheres, 3) and `lags` (sweeps, 2), a delay in samples common to all
    paths, are given at the beginning and the end of each sweep. `sizes` index `RADII`. `routes`
    (routes, 2) name the first and the last sphere of each echo, which may be the same.
    """
    work = _aligned(CHANNELS + 1)
    total, wave = work[:CHANNELS], work[CHANNELS]
    for sweep in range(len(centres)):
        total.fill(0)
        for first, last in routes:
            _add_echoes(total, first, last, centres[sweep], sizes, lags[sweep], tables, wave)
        for speaker in SPEAKERS:
            _add_shadow(total, _point(speaker), centres[sweep], sizes, lags[sweep], tables, wave)
        for channel in range(CHANNELS):
            for k in range(SWEEP):
                heard = _complex(total[channel, 0, k], total[channel, 1, k])
                spectra[channel, sweep, k] = pulse[k] * heard
            spectra[channel, sweep, SWEEP] = 0


@compiled
def _add_echoes(
    total: NDArray[np.float32],
    first: int,
    last: int,
    centres: NDArray[np.float64],
    sizes: NDArray[np.int64],
    lag: NDArray[np.float64],
    tables: SphereTables,
    wave: NDArray[np.float32],
) -> None:
    """Add both speakers' echoes along one route. `wave` is scratch space."""
    one = _trace(_point(SPEAKERS[0]), first, last, centres, sizes, lag)
    two = _trace(_point(SPEAKERS[1]), first, last, centres, sizes, lag)
    f1, f2 = tables.echo[sizes[first], one.angle], tables.echo[sizes[first], two.angle]
    for k in range(SWEEP):
        z = one.gain * _complex(f1[0, k], f1[1, k]) * _delayed(k, one.begin, one.end)
        z += two.gain * _complex(f2[0, k], f2[1, k]) * _delayed(k, two.begin, two.end)
        wave[0, k], wave[1, k] = z.real, z.imag

    _, inward = _leg(_midway(centres, last), _point(MICROPHONE))
    if first != last:
        _, across = _leg(_midway(centres, first), _midway(centres, last))
        f = tables.echo[sizes[last], _degrees(across, inward)]
        for k in range(SWEEP):
            z = _complex(wave[0, k], wave[1, k]) * _complex(f[0, k], f[1, k])
            wave[0, k], wave[1, k] = z.real, z.imag
    _pick_up(total, wave, inward)


@compiled
def _trace(
    speaker: Vector,
    first: int,
    last: int,
    centres: NDArray[np.float64],
    sizes: NDArray[np.int64],
    lag: NDArray[np.float64],
) -> Echo:
    microphone = _point(MICROPHONE)

    def delay(moment: int) -> float:
        a, b = _point(centres[moment, first]), _point(centres[moment, last])
        length = _leg(speaker, a)[0] + _leg(a, b)[0] + _leg(b, microphone)[0]
        return length * _SAMPLES_PER_METRE + float(lag[moment])

    a, b = _midway(centres, first), _midway(centres, last)
    radius_a, radius_b = RADII[sizes[first]], RADII[sizes[last]]
    r1, outward = _leg(speaker, a)
    r3, onward = _leg(b, microphone)
    spreading = max(r1, radius_a + _CLEARANCE) * max(r3, radius_b + _CLEARANCE)
    if first != last:
        r2, onward = _leg(a, b)
        spreading *= max(r2, radius_a + radius_b)
    return Echo(f32(1 / spreading), delay(0), delay(1), _degrees(outward, onward))


@compiled
def _add_shadow(
    total: NDArray[np.float32],
    speaker: Vector,
    centres: NDArray[np.float64],
    sizes: NDArray[np.int64],
    lag: NDArray[np.float64],
    tables: SphereTables,
    wave: NDArray[np.float32],
) -> None:
    """Take from a speaker's direct sound what the spheres near its path hold back.

    Each is a screen of its own area with a Gaussian edge, for which Fresnel's integral is closed:
    at a distance d from the path it holds back g·exp(−g·d²/a²), where g = iu/(1 + iu) and u is
    ka²/2D, with D = r₁r₂/r from the distances to the speaker and the microphone.
    What passes all of them is the product of what passes each.
    """
    microphone = _point(MICROPHONE)
    direct, heading = _leg(speaker, microphone)
    wave[0].fill(1)
    wave[1].fill(0)
    for sphere, size in enumerate(sizes):
        centre = _midway(centres, sphere)
        r1, outward = _leg(speaker, centre)
        r2, inward = _leg(centre, microphone)
        shading = tables.shading[_degrees(outward, inward)]
        if shading < 1e-6:
            continue
        reduced = max(r1 * r2 / direct, _CLEARANCE)
        miss = f32(2 * reduced * (r1 + r2 - direct) / RADII[size] ** 2)  # d²/a²
        u_per_bin = f32(WAVENUMBERS[1] * RADII[size] ** 2 / (2 * reduced))
        opacity = tables.opacity[size]
        for k in range(SWEEP):
            u = u_per_bin * f32(np.int32(k))
            share = u / (f32(1) + u * u)
            g = _complex(u * share, share)
            strength = shading * opacity[k] * _decay(g.real * miss)
            held = strength * g * _turn(g.imag * miss * f32(-0.5 / np.pi))
            z = _complex(wave[0, k], wave[1, k]) * (f32(1) - held)
            wave[0, k], wave[1, k] = z.real, z.imag

    delay = direct * _SAMPLES_PER_METRE
    gain, begin, end = f32(1 / direct), delay + lag[0], delay + lag[1]
    for k in range(SWEEP):
        z = gain * _complex(wave[0, k] - f32(1), wave[1, k]) * _delayed(k, begin, end)
        wave[0, k], wave[1, k] = z.real, z.imag
    _pick_up(total, wave, heading)


@compiled
def _pick_up(total: NDArray[np.float32], wave: NDArray[np.float32], heading: Vector) -> None:
    """Add to W, Y, Z and X a plane wave that travels along `heading`."""
    y, z, x = f32(-heading[1]), f32(-heading[2]), f32(-heading[0])
    for part in range(2):
        for k in range(SWEEP):
            pressure = wave[part, k]
            total[0, part, k] += pressure
            total[1, part, k] += y * pressure
            total[2, part, k] += z * pressure
            total[3, part, k] += x * pressure


@compiled
def _aligned(spectra: int) -> NDArray[np.float32]:
    """(spectra, 2, bins) beginning on a cache line: a store that straddles two costs double."""
    size = spectra * 2 * SWEEP
    memory = np.empty(size + 16, f32)
    skip = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[skip : skip + size].reshape(spectra, 2, SWEEP)


@compiled
def _delayed(k: int, begin: float, end: float) -> np.complex64:
    """Bin k of a delay that changes during the sweep. It sounds at sample k: hence Doppler."""
    at = f32(np.int32(k))
    return _turn(at * (f32(-begin / PERIOD) + at * f32((begin - end) / SWEEP / PERIOD)))


@compiled
def _turn(turns: np.float32) -> np.complex64:
    """exp(2πi·turns) to 1e-4, by Taylor's series at half the angle."""
    x = f32(np.pi) * (turns - np.rint(turns))
    y = x * x
    sin = x + x * y * (f32(-1 / 6) + y * (f32(1 / 120) + y * (f32(-1 / 5040) + y / f32(362880))))
    cos = f32(1) + y * (f32(-1 / 2) + y * (f32(1 / 24) + y * (f32(-1 / 720) + y / f32(40320))))
    return _complex(f32(1) - f32(2) * sin * sin, f32(2) * sin * cos)


@compiled
def _decay(x: np.float32) -> np.float32:
    """exp(−x) for x ≥ 0, to 1e-4."""
    step = min(x, f32(16)) / f32(64)
    y = f32(1) - step + step * step / f32(2)
    for _ in range(6):
        y *= y
    return y


@compiled
def _complex(real: np.float32, imaginary: np.float32) -> np.complex64:
    return np.complex64(complex(real, imaginary))


@compiled
def _point(xyz: NDArray[np.float64]) -> Vector:
    return xyz[0], xyz[1], xyz[2]


@compiled
def _midway(centres: NDArray[np.float64], sphere: int) -> Vector:
    a, b = centres[0, sphere], centres[1, sphere]
    return (a[0] + b[0]) / 2, (a[1] + b[1]) / 2, (a[2] + b[2]) / 2


@compiled
def _leg(a: Vector, b: Vector) -> tuple[float, Vector]:
    """The distance and the direction from a to b."""
    x, y, z = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    r = np.sqrt(x * x + y * y + z * z + 1e-24)
    return r, (x / r, y / r, z / r)


@compiled
def _degrees(a: Vector, b: Vector) -> int:
    cosine = a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
    return int(np.degrees(np.arccos(min(max(cosine, -1.0), 1.0))) + 0.5)
