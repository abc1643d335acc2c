"""What the default lab adds to the ideal one, against theory, published figures and a real room."""

from dataclasses import replace

import numpy as np
import pyroomacoustics as pra
import pytest
import soundcam
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, resample, sosfiltfilt, welch

from soundmhpe.autograd import REFERENCE, acoustics
from soundmhpe.refimpl import open_device, plan_takes, render_take
from soundmhpe.refimpl.simulate import LABS, Lab
from soundmhpe.refimpl.simulate.air import absorption
from soundmhpe.refimpl.simulate.loudspeaker import off_axis
from soundmhpe.refimpl.simulate.noise import add_noise
from soundmhpe.refimpl.simulate.sound import Conditions, acoustics_of, impulse_response, record
from soundmhpe.refimpl.simulate.spheres import RADII, Spheres
from soundmhpe.refimpl.simulate.subjects import REST_DIRECTIONS, SUBJECTS, bodies

RATE, N, C = 48_000, 4096, 343
LAB, IDEAL = Lab(), LABS["ideal"]
RINGING = replace(IDEAL, body_reverberation=True)
MIRRORING = replace(IDEAL, body_reflections=True, speaker_spacing=0)


def spheres(centres, size=6, frames=6):
    centres = np.tile(np.reshape(centres, (-1, 3)).astype(float), (frames, 1, 1))
    return Spheres(centres, np.full(centres.shape[1], size), np.empty((0, 2), int))


def added(lab, centres, size=6):
    return impulse_response(lab, spheres(centres, size)) - impulse_response(lab)


def band(x, low, high):
    return sosfiltfilt(butter(4, [low, high], "bandpass", fs=RATE, output="sos"), x)


def decibels(x, reference):
    return 10 * np.log10(np.sum(np.abs(x) ** 2) / np.sum(np.abs(reference) ** 2))


@given(st.integers(0, 2**32), st.integers(1, 3), st.integers(0, 5), st.sampled_from([16, 96]))
def test_each_kernel_gives_what_its_definition_does(seed, sweeps, count, bins):
    rng, cpu = np.random.default_rng(seed), open_device("cpu")

    def values(least, most, *shape):
        return rng.uniform(least, most, shape).astype(np.float32)

    def rows(*shape, dtype=np.int32):
        return rng.integers(5, size=shape).astype(dtype)

    paths = sweeps, count, 3
    sizes = rows(count, dtype=np.int64)
    for definition, arguments in {
        acoustics.sum_paths: (
            *(values(-1, 1, *paths), values(0, 900, *paths, 1) + values(-9, 9, *paths, 2)),
            *(rows(*paths, 2), values(-1, 1, sweeps, count, 4), rows(sweeps, count)),
            *(values(0, 1, 5, bins), values(-1, 1, 5, 2, bins)),
        ),
        acoustics.transmission: (
            *(values(-1, 1, sweeps, count).clip(0), values(0, 9, sweeps, count) ** 2),
            *(values(0, 0.1, sweeps, count), sizes, values(0, 1, 5, bins)),
        ),
        acoustics.sum_plane_waves: (
            *(values(-300, 300, sweeps, count, 3), values(0, 1, sweeps, count, 2), sizes),
            *(values(0, 1, 5, bins), values(-0.3, 0.3, 2, 3, bins)),
        ),
    }.items():
        kernel = cpu.implementation(definition)
        expected, found = definition(*arguments), kernel(*arguments)
        assert kernel is not definition
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert np.abs(found - expected).max() < 2e-3


def test_a_whole_take_is_the_same_by_the_definitions():
    plan = replace(plan_takes(minutes=1, placement="free")[3], frames=2)
    audio = render_take(plan, REFERENCE)[0]
    assert decibels(render_take(plan)[0] - audio, audio) < -70


@pytest.mark.parametrize("hertz", [1000, 3000, 8000])
def test_a_sphere_changes_the_reverberation_by_its_share_of_it(hertz):
    places = np.array([[0, y, z] for y in (-1, -0.5, 0.5, 1) for z in (0.3, 1, 1.7)])
    empty = band(acoustics_of(RINGING).room.rest[0], hertz / 1.3, hertz * 1.3)
    changes = band([added(RINGING, at)[0] for at in places], hertz / 1.3, hertz * 1.3)
    ka = 2 * np.pi * hertz / C * RADII[6]
    sigma = 2 * np.pi * RADII[6] ** 2 / (1 + 2.8 / ka + 2.57 / ka**4)
    to_and_from = 2 * np.mean(1 / (4 * np.pi * np.sum((places - LAB.microphone) ** 2, axis=1)))
    for stretch in (slice(2600, 4800), slice(6000, 9000)):
        time = np.arange(stretch.start, stretch.stop) / RATE
        expected = empty[stretch] * np.sqrt(sigma * (to_and_from + C * time / LAB.volume))
        assert abs(decibels(changes[:, stretch] / len(places) ** 0.5, expected)) < 2


@pytest.mark.parametrize("wavelengths", [0.1, 0.25, 0.5, 2])
def test_what_a_sphere_adds_is_correlated_in_space_as_a_diffuse_field_is(wavelengths):
    here, steps = np.array([0, 0.8, 1.2]), wavelengths * C / 4000 * np.eye(3)
    first, *others = (
        band(added(RINGING, at)[:, 2600:], 3400, 4600) for at in (here, *here + steps)
    )
    found = np.mean([np.corrcoef(first.ravel(), other.ravel())[0, 1] for other in others])
    assert found == pytest.approx(np.sinc(2 * wavelengths), abs=0.1)


def test_the_sound_does_not_tell_whose_limb_a_sphere_is():
    people = [SUBJECTS["B2"], SUBJECTS["B2"]]
    poses = np.stack([p.pose(REST_DIRECTIONS[None]) for p in people], axis=1)
    poses[:, 1, :, 1] += 0.8
    scene = bodies(people, poses)
    order = np.arange(len(scene.sizes))
    order[[10, 53]] = 53, 10  # one's left hand and the other's right
    assert scene.sizes[10] == scene.sizes[53]
    sound = impulse_response(LAB, scene)
    exchanged = impulse_response(LAB, scene._replace(centres=scene.centres[:, order]))
    assert decibels(exchanged - sound, sound) < -100


def test_a_sphere_adds_next_to_no_diffuse_sound_before_a_wall_could_return_it():
    ringing = (added(RINGING, [0, 0.8, 1]) - added(IDEAL, [0, 0.8, 1]))[0]
    ceiling = round(np.hypot(2, 4) / C * RATE)
    assert (
        decibels(ringing[ceiling - 300 : ceiling - 100], ringing[ceiling + 300 : ceiling + 500])
        < -10
    )


def test_another_room_has_another_field():
    one, other = (added(replace(RINGING, seed=seed), [0, 0.8, 1])[0, 2600:] for seed in (0, 1))
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.1


def test_people_take_from_the_reverberation_what_they_scatter():
    people = [SUBJECTS[name] for name in ("A3", "B3", "C3")]
    poses = np.stack([p.pose(REST_DIRECTIONS[None]) for p in people], axis=1)
    poses[..., 1] += [[-0.8], [0], [0.8]]
    full, empty = (
        band(x[:, 7000:8400], 2000, 8000)
        for x in (impulse_response(LAB, bodies(people, poses)), impulse_response(LAB))
    )
    kept = np.sum(full * empty) / np.sum(empty**2)
    assert kept == pytest.approx(np.exp(-1.5 * C * 0.16 / LAB.volume / 2), abs=0.07)
    assert abs(decibels(full, empty)) < 1.5


def test_a_moving_person_changes_the_response_as_in_a_real_room(real_data):
    _, simulated = soundcam.changes(np.load(real_data / "rooms" / "soundcam_conference.npz"))
    assert simulated == pytest.approx([-16.8, -8.9, -5.5, -3.6], abs=3)


@pytest.mark.parametrize(("centre", "image"), [((-0.5, 0, 0.5), -1), ((0.5, 0, 2), 5)])
def test_a_sphere_shadows_the_reflection_whose_path_it_is_on(centre, image):
    at = round(np.hypot(2, image - 1) / C * RATE)
    empty, shadowed = (
        band(impulse_response(MIRRORING, scene)[0], 6000, 16_000)[at - 6 : at + 6]
        for scene in (spheres([]), spheres(centre, 8))
    )
    assert decibels(shadowed, empty) < -3
    unmirrored = replace(MIRRORING, body_reflections=False)
    assert decibels(impulse_response(unmirrored) - impulse_response(MIRRORING), empty) < -20


def test_a_sphere_has_an_image_in_the_floor():
    centre, speaker, microphone = np.array([0.3, 1.2, 0.9]), [-1, 0, 1], [1, 0, 1]
    image = centre * [1, 1, -1]
    more = added(MIRRORING, centre, 0) - added(
        replace(MIRRORING, body_reflections=False), centre, 0
    )
    for a, b in ((centre, image), (image, centre), (image, image)):
        r1, r2 = np.linalg.norm(a - speaker), np.linalg.norm(b - microphone)
        at = round((r1 + r2 - RADII[0]) / C * RATE)
        w, y, z, x = band(more, 6000, 16_000)[:, at - 6 : at + 6]
        assert np.array([x, y, z]) @ w / (w @ w) == pytest.approx((b - microphone) / r2, abs=0.05)
        assert 0.4 < np.abs(w).max() / (RADII[0] / 2 / r1 / r2 * 10_000 / 24_000) < 1.1


def test_the_speakers_have_their_directivity_index_and_their_roll_offs():
    hertz = np.array([250, 1000, 4000, 16_000])
    power = np.mean(off_axis(LAB, np.linspace(-1, 1, 20_001), hertz) ** 2, axis=0)
    assert -10 * np.log10(power) == pytest.approx([1, 4.4, 6.7, 10], abs=0.05)
    speaker = np.interp(
        [30, 60, 1000, 20_000], np.fft.rfftfreq(N, 1 / RATE), np.abs(acoustics_of(LAB).room.speaker)
    )
    assert 20 * np.log10(speaker) == pytest.approx([-12.3, -3, 0, -3], abs=0.3)
    tails = [band(acoustics_of(lab).room.rest[0, 2400:], 900, 1100) for lab in (LAB, IDEAL)]
    assert decibels(*tails) == pytest.approx(-4.4, abs=0.5)


def test_the_air_absorbs_as_the_standard_tabulates():
    """ISO 9613-1, at 20 °C and 50%, in decibels a kilometre."""
    found = 8686 * absorption(LAB, 1000 * 10 ** (np.array([-3, 0, 3, 6, 9]) / 10))
    assert found == pytest.approx([2.73, 4.66, 9.86, 29.4, 104], rel=0.01)


def test_the_room_rings_for_its_time_at_1_khz_and_less_in_the_treble():
    tail = acoustics_of(LAB).room.rest[0, 2400:]
    times = [
        pra.experimental.measure_rt60(band(tail, f / 1.4, f * 1.4), RATE, 20) for f in (1e3, 8e3)
    ]
    assert times[0] == pytest.approx(0.45, rel=0.1) and times[1] < 0.7 * times[0]


def test_warmer_air_shortens_every_path_in_proportion():
    """So the response at a frequency is the cooler room's at a lower one."""
    scene, haste = spheres([[0, 0.7, 1], [0.2, -0.5, 1.6]], 8), (295.15 / 293.15) ** 0.5
    hertz = np.fft.rfftfreq(N, 1 / RATE)[40:200]

    def transfer(audio):
        return np.fft.rfft(audio[0, N : 2 * N])[40:200] * np.exp(
            1j * np.pi * np.arange(40, 200) ** 2 / N
        )

    for part in (
        lambda heard: heard(spheres([])),
        lambda heard: heard(scene) - heard(spheres([])),
    ):
        warm = (
            transfer(part(lambda s: record(s, Conditions(temperature=22)))) / acoustics_of(LAB).gain
        )
        response = part(lambda s: impulse_response(LAB, s))[0]
        time = np.arange(len(response)) / RATE
        scaled, unscaled = (
            np.exp(-2j * np.pi * np.outer(f, time)) @ response for f in (hertz / haste, hertz)
        )
        assert decibels(warm - scaled, scaled) < -17
        assert decibels(warm - unscaled, unscaled) > -8


def test_the_microphone_can_be_moved_and_turned():
    def arrival(conditions, taps):
        spectrum = np.fft.rfft(record(spheres([]), conditions, MIRRORING)[:, N : 2 * N])
        fine = resample(
            np.fft.irfft(spectrum * np.exp(1j * np.pi * np.arange(2049) ** 2 / N)), 16 * N, axis=1
        )
        peak = 16 * taps.start + fine[0, 16 * taps.start : 16 * taps.stop].argmax()
        return peak / 16 * C / RATE, fine[1:, peak] / fine[0, peak]

    direct, wall = slice(270, 290), slice(780, 805)
    assert arrival(Conditions(shift=(0.01, 0, 0)), direct)[0] == pytest.approx(2.01, abs=1e-3)
    assert arrival(Conditions(shift=(0, 0.01, 0)), wall)[0] == pytest.approx(
        np.hypot(2, 5.31), abs=1e-3
    )
    before, after = (arrival(Conditions(turn=(0, 0, angle)), direct)[1][0] for angle in (0, 2))
    assert after - before == pytest.approx(np.sin(np.radians(2)), abs=0.003)


def test_takes_vary_over_the_lab_s_ranges():
    rng = np.random.default_rng(0)
    drawn = [Conditions.draw(LAB, rng) for _ in range(500)]
    for values, ends in (
        ([c.temperature for c in drawn], (18, 22)),
        ([c.level for c in drawn], (-6, 6)),
        ([100 * np.linalg.norm(c.shift) for c in drawn], (0, 1)),
        ([np.linalg.norm(c.turn) for c in drawn], (0, 2)),
    ):
        assert (min(values), max(values)) == pytest.approx(ends, abs=0.1)
    loud, plain = (record(spheres([]), Conditions(level=level)) for level in (6, 0))
    assert decibels(loud, plain) == pytest.approx(6) and np.abs(loud).max() < 0.9


def test_noise_may_be_pink_and_have_hum_in_it():
    clean = record(spheres([], frames=40))

    def noise(**settings):
        noisy = clean.copy()
        add_noise(noisy, replace(IDEAL, **settings), np.random.default_rng(0))
        return (noisy - clean)[0]

    pink = noise(snr=(20, 20), noise_slope=(1, 1))
    assert decibels(clean[0], pink) == pytest.approx(20, abs=0.01)
    assert abs(decibels(band(pink, 500, 1000), band(pink, 4000, 8000))) < 0.5
    hum = noise(snr=(120, 120), hum=1, hum_snr=(15, 15))
    assert decibels(clean[0], hum) == pytest.approx(15, abs=0.1)
    power = welch(hum, RATE, nperseg=RATE, window="boxcar")[1]
    assert max(power[::50].sum(), power[::60].sum()) > 0.999 * power.sum()
