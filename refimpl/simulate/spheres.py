"""How a rigid sphere scatters sound, tabulated by radius, angle and frequency.

The far field is split in two. Its forward lobe is the sphere's shadow, which at these distances
needs Fresnel's theory and is left to `paths`. The rest is the echo.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..features.probe import FREQUENCIES
from .air import SPEED_OF_SOUND
from .loudspeaker import SWEEP

RADII = 0.035 * 1.2 ** np.arange(9)  # 3.5 to 15 cm
ANGLES = np.radians(np.arange(181))  # by which the sound is deflected: 0 is straight on
WAVENUMBERS = 2 * np.pi * FREQUENCIES[:SWEEP] / SPEED_OF_SOUND


class Spheres(NamedTuple):
    centres: NDArray[np.float64]  # (frames, spheres, 3), in the middle of each frame
    sizes: NDArray[np.int64]  # (spheres,) indices into `RADII`
    links: NDArray[np.int64]  # (links, 2): the pairs from one to the other of which sound goes on
    people: int = 0  # how many they make up


NOBODY = Spheres(np.empty((1, 0, 3)), np.empty(0, np.int64), np.empty((0, 2), np.int64))


class SphereTables(NamedTuple):
    echo: NDArray[np.float32]  # (radii, angles, real and imaginary, bins), in metres
    opacity: NDArray[np.float32]  # (radii, bins): scattered power over its high-frequency limit
    shading: NDArray[np.float32]  # (angles,): how much of the lobe counts as shadow, 1 to 0

    @property
    def cross_sections(self) -> NDArray[np.float64]:
        """(radii, bins), in square metres."""
        return np.asarray(2 * np.pi * RADII[:, None] ** 2 * self.opacity)


@cache
def sphere_tables() -> SphereTables:
    echo = np.zeros((len(RADII), len(ANGLES), 2, SWEEP), np.float32)
    opacity = np.zeros((len(RADII), SWEEP), np.float32)
    # Fresnel's theory holds near the line of sight only.
    shading = np.cos(np.pi / 2 * np.clip(ANGLES / np.radians(25) - 1, 0, 1)) ** 2
    shading[shading < 1e-6] = 0
    for size, radius in enumerate(RADII):
        ka = WAVENUMBERS[1:] * radius
        field = _far_field(ka)
        peak = -field[0].imag  # the optical theorem ties this to the scattered power
        opacity[size, 1:] = peak / (ka / 2)
        field.imag += shading[:, None] * peak * np.exp(-(np.outer(np.sin(ANGLES / 2), ka) ** 2))
        # The side lobes are weaker nearby than far away: allow no more than a mirror ball's a/2.
        field *= radius / np.maximum(2 * np.abs(field), 1)
        echo[size, :, 0, 1:], echo[size, :, 1, 1:] = field.real, field.imag
    return SphereTables(echo, opacity, shading.astype(np.float32))


def _far_field(ka: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Rayleigh's series, (angles, ka): a unit plane wave is scattered as f·a·exp(−ikr)/r."""
    needed = ka + 4 * np.cbrt(ka) + 3
    terms = np.zeros((int(needed.max()), len(ka)), np.complex128)
    # Spherical Hankel functions of the second kind, of orders n − 1 and n.
    previous, hankel = np.exp(-1j * ka) / ka, 1j * np.exp(-1j * ka) / ka
    for n, term in enumerate(terms):
        slope = previous - (n + 1) / ka * hankel
        live = n < needed  # past that the terms vanish and the recurrence overflows
        np.divide((2 * n + 1) * slope.real, 1j * ka * slope, out=term, where=live)
        previous, hankel = hankel, live * ((2 * n + 1) / ka * hankel - previous)
    legendre = np.polynomial.legendre.legvander(np.cos(ANGLES), len(terms) - 1)
    return np.asarray((legendre @ terms.view(np.float64)).view(np.complex128))
