"""The three sums that a simulated room spends its time in. They have no gradients.

A table of complex spectra is (rows, 2, bins): the real part, then the imaginary part.
"""

import numpy as np

from .backend import Array


def sum_paths(
    gains: Array,
    delays: Array,
    rows: Array,
    arrivals: Array,
    arrival_rows: Array,
    emission: Array,
    scattering: Array,
) -> Array:
    """What a microphone hears of each sweep: (sweeps, channels, bins), complex.

    Paths that arrive from one direction are grouped, so `gains` is (sweeps, groups, paths). The
    last axis of `rows` picks a path's spectra in the real table `emission` and in `scattering`.
    That of `delays` holds its delay in samples as the sweep begins and as it ends. A group passes
    one more row of `scattering`, `arrival_rows`, and has the gains `arrivals` in the channels.
    """
    bins = emission.shape[1]
    rising = np.arange(bins) / bins  # both the frequency over Nyquist's and the sweep's progress
    table = scattering[:, 0] + 1j * scattering[:, 1]
    heard = np.empty((len(gains), arrivals.shape[-1], bins), np.complex64)
    for sweep, delay in enumerate(delays):
        begin, end = delay[..., :1], delay[..., 1:]
        delayed = np.exp(-1j * np.pi * rising * (begin + rising * (end - begin)))
        paths = emission[rows[sweep, ..., 0]] * table[rows[sweep, ..., 1]] * delayed
        groups = np.einsum("gp,gpk->gk", gains[sweep], paths) * table[arrival_rows[sweep]]
        heard[sweep] = arrivals[sweep].T @ groups
    return heard


def transmission(
    shading: Array, misses: Array, fresnel: Array, sizes: Array, opacity: Array
) -> Array:
    """What passes the screens near each path: a table with a row for each path.

    `shading`, `misses` and `fresnel` are (paths, screens), and `sizes` picks each screen's row of
    `opacity`. A screen of radius a has a Gaussian edge, for which Fresnel's integral is closed: at
    a distance d from the path it holds back g·exp(−g·d²/a²), where g = iu/(1 + iu). `misses` is
    d²/a², and u is `fresnel` times the bin.
    """
    passed = np.empty((len(shading), 2, opacity.shape[1]), np.float32)
    for path, shade in enumerate(shading):
        near = shade > 0
        iu = 1j * fresnel[path, near, None] * np.arange(opacity.shape[1])
        g = iu / (1 + iu)
        held = shade[near, None] * opacity[sizes[near]] * g * np.exp(-g * misses[path, near, None])
        product = np.prod(1 - held, axis=0)
        passed[path] = product.real, product.imag
    return passed


def sum_plane_waves(
    points: Array, gains: Array, sizes: Array, strengths: Array, wave_vectors: Array
) -> Array:
    """Plane waves, each read at all `points` and summed: (bins, waves, sweeps), complex.

    `points` is (sweeps, points, 3) and `wave_vectors` (waves, 3, bins); their product is in turns.
    A point counts with its `gains` (sweeps, points, waves) and its row `sizes` of `strengths`.
    """
    sums = [
        np.einsum("pw,pk,wpk->kw", gain, strengths[sizes], np.exp(2j * np.pi * at @ wave_vectors))
        for at, gain in zip(points, gains, strict=True)
    ]
    return np.stack(sums, axis=-1).astype(np.complex64)
