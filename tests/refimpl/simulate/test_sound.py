"""The ideal lab, measured from recordings as one would a room, against geometry and theory."""

from dataclasses import replace

import numpy as np
import pyroomacoustics as pra
import pytest
from scipy.signal import butter, fftconvolve, hilbert, resample, sosfiltfilt
from scipy.special import eval_legendre, spherical_jn, spherical_yn
from scipy.stats import kstest

from soundmhpe.refimpl.simulate import LABS, sound
from soundmhpe.refimpl.simulate.loudspeaker import on_axis, pulse_spectrum
from soundmhpe.refimpl.simulate.noise import add_noise
from soundmhpe.refimpl.simulate.sound import Conditions, Spheres, acoustics_of
from soundmhpe.refimpl.simulate.spheres import RADII, sphere_tables
from soundmhpe.refimpl.simulate.subjects import REST_DIRECTIONS, SUBJECTS, bodies

C, RATE, N = 343.0, 48_000, 4096
SPEAKERS = np.array([[-1, -0.25, 1], [-1, 0.25, 1]])
MICROPHONE = np.array([1.0, 0, 1])
HERTZ = np.fft.rfftfreq(N, 1 / RATE)
AUDIBLE = (HERTZ > 200) & (HERTZ < 20_000)
LOCKED, IDEAL = Conditions(), replace(LABS["ideal"], passband=(1, 1e6))


def record(scene, player):
    return sound.record(scene, player, IDEAL)


def impulse_response():
    return sound.impulse_response(IDEAL).astype(float)


def spheres(centres, size, links=(), frames=6):
    centres = np.reshape(centres, (-1, 3)).astype(float)
    return Spheres(
        np.tile(centres, (frames, 1, 1)),
        np.full(len(centres), size),
        np.array(links, np.int64).reshape(-1, 2),
    )


def empty_room(frames=6, player=LOCKED):
    return record(spheres([], 0, frames=frames), player)


def change(scene, player=LOCKED):
    return record(scene, player) - empty_room(len(scene.centres), player)


def transfer(audio):
    """The second period, divided by the probe."""
    spectrum = np.fft.rfft(audio[:, N : 2 * N].astype(float))
    played = acoustics_of(IDEAL).gain * pulse_spectrum() * on_axis(IDEAL, HERTZ)
    return np.divide(spectrum, played, out=0 * spectrum, where=AUDIBLE)


def arrival(spectrum, around=None):
    """The path length, the direction and the strength of the strongest arrival."""
    fine = np.fft.irfft(spectrum * np.hanning(2 * len(HERTZ))[len(HERTZ) :], 8 * N)
    metres = np.arange(8 * N) / 8 / RATE * C
    envelope = np.abs(hilbert(fine[0]))
    peak = np.argmax(envelope * (True if around is None else np.abs(metres - around) < 0.03))
    near = fine[:, peak - 8 : peak + 9]
    return metres[peak], near[[3, 1, 2]] @ near[0] / (near[0] @ near[0]), envelope[peak]


def length(*points):
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


def towards(point):
    return (point - MICROPHONE) / length(point, MICROPHONE)


def decibels(x, reference):
    return 10 * np.log10(np.sum(np.abs(x) ** 2, axis=-1) / np.sum(np.abs(reference) ** 2, axis=-1))


def direct_sound():
    r = length(SPEAKERS[0], MICROPHONE)
    return 2 * np.exp(-2j * np.pi * HERTZ * r / C) / r


def hankel(n, x, derivative=False):
    return spherical_jn(n, x, derivative) - 1j * spherical_yn(n, x, derivative)


def series(ka, cosine, radial):
    """Σ (2n + 1) jₙ'(ka)/hₙ'(ka) Pₙ(cosine) radial(n), for one ka."""
    n = np.arange(int(ka) + 18)
    terms = (2 * n + 1) * spherical_jn(n, ka, True) / hankel(n, ka, True) * radial(n)
    return eval_legendre(n, np.asarray(cosine)[..., None]) @ terms


def exact_scattering(centre, radius, k):
    """A rigid sphere among point sources, with no far-field approximation."""
    total = 0
    for speaker in SPEAKERS:
        u, v = speaker - centre, MICROPHONE - centre
        r1, r2 = np.linalg.norm([u, v], axis=1)
        total += series(
            k * radius,
            u @ v / r1 / r2,
            lambda n, r1=r1, r2=r2: hankel(n, k * r1) * hankel(n, k * r2),
        )
    return 1j * k * total


def test_the_probe_is_the_time_stretched_pulse():
    k = np.arange(N // 2 + 1)
    band = (HERTZ > 2000) & (HERTZ <= 22_000)
    assert np.abs(pulse_spectrum() - np.exp(-1j * np.pi * k**2 / N))[band].max() < 0.04


def test_the_empty_room_plays_the_probe_through_its_impulse_response():
    probe = np.tile(np.fft.irfft(acoustics_of(IDEAL).gain * pulse_spectrum()), 12)
    size = 2**17
    played = np.fft.irfft(np.fft.rfft(probe, size) * np.fft.rfft(impulse_response(), size))
    assert decibels(empty_room() - played[:, 8 * N : 8 * N + 14_400], empty_room()).max() < -100


@pytest.mark.parametrize(
    "images",
    [SPEAKERS, SPEAKERS * [1, 1, -1], [[-1, -5.05, 1]], [[-1, 5.95, 1]]],
    ids=["direct", "floor", "near wall", "far wall"],
)
def test_the_room_s_arrivals_come_when_and_whence_geometry_says(images):
    images = np.array(images)
    expected = length(images[0], MICROPHONE)
    metres, direction, _ = arrival(np.fft.rfft(impulse_response()[:, :N]), around=expected)
    assert metres == pytest.approx(expected, abs=0.005)  # a sample is 7 mm
    assert direction == pytest.approx(np.mean([towards(i) for i in images], axis=0), abs=0.03)


def test_the_early_response_is_that_of_pyroomacoustics():
    size, corner = np.array([9.54, 5.75, 3]), np.array([-4.8, -2.65, 0])
    eyring = 1 - np.exp(-0.1611 * size.prod() / (2 * (size.prod() / size).sum() * 0.45))
    room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(eyring), max_order=12)
    room.set_sound_speed(C)
    for speaker in SPEAKERS:
        room.add_source(speaker - corner)
    room.add_microphone(MICROPHONE - corner)
    room.compute_rir()
    latency = pra.constants.get("frac_delay_length") // 2
    theirs = sum(response[latency : latency + 2350] for response in room.rir[0])
    band = butter(4, [400, 16_000], "bandpass", fs=RATE, output="sos")
    theirs, ours = sosfiltfilt(band, [theirs, impulse_response()[0, :2350]])
    assert decibels(ours - theirs, theirs) < -35


def test_the_room_rings_for_its_reverberation_time_with_a_diffuse_tail():
    response = acoustics_of(LABS["ideal"]).room.rest + 0
    response[:, :N] = sound.impulse_response(LABS["ideal"])[:, :N]
    assert pra.experimental.measure_rt60(response[0], RATE, 30) == pytest.approx(0.45, rel=0.03)
    undecayed = response[0] * 10 ** (3 * np.arange(response.shape[1]) / RATE / 0.45)
    # The speakers are equally far from the microphone, so early on many images add in phase.
    assert 1 < decibels(undecayed[1200:2400], undecayed[2400:3600]) < 5
    assert decibels(response[1:, 2400:], response[0, 2400:]) == pytest.approx(3 * [-4.77], abs=0.5)


@pytest.mark.parametrize("centre", [(0.3, 0, 2.0), (-0.4, 0, 0.1), (1.8, 0, 1.5)])
def test_an_echo_comes_from_the_sphere_s_surface_as_strong_as_from_a_mirror_ball(centre):
    centre, radius = np.array(centre), RADII[4]
    metres, direction, _ = arrival(spectrum := transfer(change(spheres(centre, 4))))
    r1, r2 = length(SPEAKERS[0], centre), length(centre, MICROPHONE)
    normal = (SPEAKERS[0] - centre) / r1 - towards(centre)
    glint = centre + radius * normal / np.linalg.norm(normal)
    assert metres == pytest.approx(length(SPEAKERS[0], glint, MICROPHONE), abs=0.006)
    assert direction == pytest.approx(towards(centre), abs=0.01)
    treble = np.abs(spectrum[0, AUDIBLE & (HERTZ > 8000)]).mean()
    assert treble == pytest.approx(2 * radius / 2 / r1 / r2, rel=0.1)


def test_sound_goes_from_one_sphere_to_another():
    a, b, radius = np.array([-0.5, 0, 2.0]), np.array([0.2, 0, 0.2]), RADII[4]
    spectrum = transfer(change(spheres([a, b], 4, [(0, 1)])) - change(spheres([a, b], 4)))
    metres, direction, _ = arrival(spectrum)
    path = np.array([SPEAKERS[0], a, b, MICROPHONE])
    legs = np.linalg.norm(np.diff(path, axis=0), axis=1)
    normals = np.diff(np.diff(path, axis=0) / legs[:, None], axis=0)
    path[1:3] += radius * normals / np.linalg.norm(normals, axis=1, keepdims=True)
    assert metres == pytest.approx(length(*path), abs=0.006)
    assert direction == pytest.approx(towards(b), abs=0.01)
    treble = np.abs(spectrum[0, AUDIBLE & (HERTZ > 8000)]).mean()
    assert treble == pytest.approx(2 * (radius / 2) ** 2 / legs.prod(), rel=0.1)


def test_two_people_sound_different_from_the_sum_of_each_alone():
    people = [SUBJECTS["A1"], SUBJECTS["A5"]]
    poses = np.stack([p.pose(np.tile(REST_DIRECTIONS, (6, 1, 1))) for p in people], axis=1)
    poses[..., :2] += [[[-0.3, -0.9]], [[0.3, 0.9]]]  # neither casts a shadow
    both = change(bodies(people, poses))
    each = sum(change(bodies([people[i]], poses[:, [i]])) for i in range(2))
    assert -45 < decibels(both[0] - each[0], both[0]) < -15
    _, _, strength = arrival(transfer(both - each), around=3.0)
    metres, _, peak = arrival(transfer(both - each))
    assert 3.4 < metres < 5.2  # out to one, across to the other, and in
    assert strength < peak / 30


@pytest.mark.parametrize("size", [0, 4, 8])
def test_no_sphere_scatters_more_than_rayleigh_s_series_nor_much_less(size):
    tables, radius, angles = sphere_tables(), RADII[size], np.radians(np.arange(181))
    for k in range(16, 2048, 160):
        wavenumber = 2 * np.pi * HERTZ[k] / C
        exact = series(wavenumber * radius, np.cos(angles), np.ones_like) / (1j * wavenumber)
        ours = tables.echo[size, :, :, k] @ [1, 1j]
        assert (np.abs(ours) <= np.abs(exact) * 1.001)[50:].all()
        assert np.abs(ours - exact)[90:].max() < 0.1 * np.abs(exact[90:]).max()
        # A screen takes out twice the power that falls on it: once absorbed, once diffracted.
        scattered = 2 * np.pi * np.trapezoid(np.abs(exact) ** 2 * np.sin(angles), angles)
        assert 2 * np.pi * radius**2 * tables.opacity[size, k] == pytest.approx(scattered, rel=0.03)


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize(
    "centre", [(0, 0, 1), (0, 0.125, 1), (0, 0, 1.35), (-0.3, 0.5, 1.3), (0.4, -1, 0.4)]
)
def test_at_real_distances_a_sphere_sounds_like_the_exact_solution(centre, size):
    bins = np.arange(30, 1500, 23)
    exact = [exact_scattering(centre, RADII[size], 2 * np.pi * HERTZ[k] / C) for k in bins]
    ours = transfer(change(spheres(centre, size)))[0, bins]
    if size == 1:  # small enough for the phase to be right as well
        assert decibels(ours, exact) < 0.5
        assert decibels(ours - exact, exact) < -7
    elif centre == (0, 0.125, 1):  # dead in line a true sphere has a bright spot; a trunk has none
        assert -12 < decibels(ours, exact) < 0
    else:
        assert abs(decibels(ours, exact)) < 2


def test_a_person_s_shadow_deepens_with_frequency_and_lifts_smoothly_as_they_step_aside():
    subject = SUBJECTS["B3"]
    pose = subject.pose(np.tile(REST_DIRECTIONS, (6, 1, 1)))[:, None]
    bass, treble = (HERTZ > 200) & (HERTZ < 400), (HERTZ > 4000) & (HERTZ < 16_000)
    losses = []
    for y in np.arange(0, 0.81, 0.02):
        heard = direct_sound() + transfer(change(bodies([subject], pose + np.array([0, y, 0]))))[0]
        losses.append([decibels(heard[band], direct_sound()[band]) for band in (bass, treble)])
    low, high = np.transpose(losses)
    assert np.abs(low).max() < 1
    assert high[0] < -3
    assert abs(high[-1]) < 0.5
    assert np.abs(np.diff(high)).max() < 2.5


def test_a_moving_sphere_is_heard_where_it_is_as_each_frequency_passes():
    def centre(sample):
        return np.array([0, 0, 1.7]) + np.multiply.outer(sample / RATE, [0, 0, 1.5])

    scene = spheres(centre(0), 0)._replace(centres=centre(2400 * np.arange(0.5, 6))[:, None])
    moving = transfer(change(scene))[0]
    for k in (300, 900, 1600):
        place = centre(N + k + 280)
        still = transfer(change(spheres(place, 0)))[0]
        assert abs(moving[k] / still[k] - 1) < 0.3
    assert abs(moving[300] / still[300] - 1) > 0.6


@pytest.mark.parametrize("rate", [1 - 1e-4, 1 + 1e-4])
def test_another_phase_and_clock_play_the_probe_resampled(rate):
    scene = spheres([[0, 0.1, 1], [0.2, 0.6, 1.5]], 6, frames=60)
    player = Conditions(phase=1234.56, rate=rate)
    at = (player.phase + np.arange(-4 * N, 60 * 2400) * rate) % N
    period = resample(np.fft.irfft(acoustics_of(IDEAL).gain * pulse_spectrum()), 64 * N)
    probe = np.interp(at, np.arange(64 * N) / 64, period, period=N)[None]
    response = sound.impulse_response(IDEAL, scene)
    for heard, through in ((record, response), (change, response - impulse_response())):
        expected = fftconvolve(probe, through)[:, 4 * N : len(at)]
        assert decibels(heard(scene, player) - expected, expected).max() < -35


def test_fast_motion_makes_no_clicks():
    """Away from the sweep and its echoes a click would be the only sound in the band."""
    time = np.arange(40) / 20
    scene = spheres(np.zeros((2, 3)), 7, links=[(0, 1)], frames=40)
    scene.centres[:, 0] = np.add([0, 0, 1], np.outer(np.sin(5 * time), [0.2, 0.6, 0]))
    scene.centres[:, 1] = np.add([0, 0.7, 1.2], np.outer(np.cos(7 * time), [0.3, 0, 0.4]))
    band = butter(6, [9000, 11_000], "bandpass", fs=RATE, output="sos")
    heard = sosfiltfilt(band, change(scene)[0])[N:-N]
    since = np.arange(len(heard)) % N
    quiet = (since < 600) | (since > 2100)
    assert np.abs(heard[quiet]).max() < 1e-3 * np.abs(heard).max()


def test_the_noise_is_white_gaussian_and_30_db_down():
    clean = empty_room(frames=60)
    noisy = clean.copy()
    add_noise(noisy, IDEAL, np.random.default_rng(0))
    noise = (noisy - clean).astype(float)
    assert decibels(clean, noise) == pytest.approx(4 * [30], abs=0.1)
    assert kstest(noise[0] / noise[0].std(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(noise) - np.eye(4)).max() < 0.015
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(noise[0])) ** 2)
    assert np.abs(autocorrelation[1:]).max() < 0.02 * autocorrelation[0]


def test_a_sphere_on_the_microphone_or_a_speaker_is_no_singularity():
    scene = spheres([MICROPHONE, SPEAKERS[0], SPEAKERS[0]], 8, links=[(1, 2)])
    assert np.abs(record(scene, LOCKED)).max() < 1
    assert np.abs(sound.record(scene)).max() < 1
