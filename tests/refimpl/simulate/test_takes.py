"""Plans, placement and procedural motion."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.simulate import Lab, plan_takes, render_take
from soundmhpe.refimpl.simulate.loudspeaker import pulse_spectrum
from soundmhpe.refimpl.simulate.subjects import REST_DIRECTIONS, SUBJECTS
from soundmhpe.refimpl.simulate.takes import perform
from soundmhpe.refimpl.skeleton import AMP_SKELETON


def joint(poses, name):
    return poses[..., AMP_SKELETON.joints.index(name), :]


def bone(poses, a, b):
    return joint(poses, b) - joint(poses, a)


def bearing(poses, right, left):
    """Degrees from facing +x."""
    across = bone(poses, right, left)
    return np.degrees(np.arctan2(-across[..., 0], across[..., 1]))


def trio(placement, seconds):
    plan = plan_takes(minutes=1, placement=placement)[6]
    assert len(plan.subjects) == 3
    return replace(plan, frames=20 * seconds)


@pytest.fixture(scope="module", params=["marks", "free"])
def long_take(request):
    return request.param, perform(trio(request.param, 1200))


def test_six_hours_have_the_paper_s_proportions():
    plans = plan_takes(minutes=360, placement="free", lab=Lab(empty=0))
    frames = Counter()
    for plan in plans:
        frames[plan.group, len(plan.subjects)] += plan.frames
        assert len(set(plan.subjects)) == len(plan.subjects)
        assert all(subject.startswith(plan.group) for subject in plan.subjects)
    minutes = {key: count / 1200 for key, count in frames.items()}
    assert minutes == {(g, n): m for g in "ABC" for n, m in ((1, 72), (2, 24), (3, 24))}
    assert len({plan.name for plan in plans}) == len(plans)
    appearances = Counter(subject for plan in plans for subject in plan.subjects)
    assert len(appearances) == 15
    assert max(appearances.values()) < 1.2 * min(appearances.values())
    assert {len(plan.subjects) for plan in plans[::15]} == {1, 2, 3}


def test_a_tiny_plan_has_every_group_and_nine_takes_every_crowd():
    assert [plan.group for plan in plan_takes(minutes=1e-6, placement="marks")] == list("ABC")
    plans = plan_takes(minutes=9 * 2.4 / 60, placement="marks")
    assert len({(plan.group, len(plan.subjects)) for plan in plans}) == 9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"minutes": 0}, "minutes"),
        ({"minutes": float("nan")}, "minutes"),
        ({"minutes": float("inf")}, "minutes"),
        ({"take_seconds": 0.01}, "one frame"),
        ({"placement": "anywhere"}, "placement"),
        ({"seed": -1}, "seed"),
        ({"seed": 0.5}, "seed"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(UserError, match=message):
        plan_takes(**{"minutes": 1, "placement": "free", **change})


@pytest.mark.parametrize("frames", [1, 2, 49])
def test_a_take_has_the_promised_shapes(frames):
    audio, poses = render_take(replace(trio("free", 1), frames=frames))
    assert (audio.shape, audio.dtype) == ((4, frames * 2400), np.float32)
    assert (poses.shape, poses.dtype) == ((frames, 3, 21, 3), np.float32)
    assert 0.1 < np.abs(audio).max() < 1
    assert np.isfinite(poses).all()


def test_a_plan_decides_its_take_on_any_thread_and_the_seed_changes_it():
    plans = plan_takes(minutes=0.4, placement="free")
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(render_take, plans))
    for plan, (audio, poses) in zip(plans, together, strict=True):
        again = render_take(plan)
        assert np.array_equal(audio, again[0]) and np.array_equal(poses, again[1])
    other = render_take(
        replace(plans[0], seed=plan_takes(minutes=1, placement="free", seed=1)[0].seed)
    )
    assert not np.allclose(other[1], together[0][1], atol=0.05)


def test_takes_begin_anywhere_in_the_probe_and_their_clocks_are_up_to_100_ppm_off():
    phases, errors = [], []
    for plan in plan_takes(minutes=1.2, placement="marks", lab=Lab(still=1, hum=0)):
        audio = render_take(plan)[0][0]
        first, last = np.fft.rfft([audio[:4096], audio[27 * 4096 : 28 * 4096]])
        phases.append(np.abs(np.fft.irfft(first * pulse_spectrum().conj())).argmax())
        shift = np.fft.fftshift(np.fft.irfft(last * first.conj(), 32 * 4096)).argmax() / 32 - 2048
        errors.append(shift / (27 * 4096) * 1e6)
    assert len({phase // 1024 for phase in phases}) == 4
    assert -102 < min(errors) < -60 and 60 < max(errors) < 102


def test_subjects_stand_between_150_and_181_cm():
    for subject in SUBJECTS.values():
        head = joint(subject.pose(REST_DIRECTIONS[None]), "Head")[0, 2]
        assert 0.11 < subject.height - head < 0.18  # from the base of the skull to the crown
    heights = [subject.height for subject in SUBJECTS.values()]
    assert (min(heights), max(heights)) == (1.50, 1.81)


def test_bodies_keep_their_shape_and_their_feet_on_the_floor(long_take):
    _, poses = long_take
    lengths = np.linalg.norm([bone(poses, *ends) for ends in AMP_SKELETON.bones], axis=-1)
    assert np.ptp(lengths, axis=1).max() < 1e-9
    assert 0.11 < lengths[3].min() < lengths[3].max() < 0.16  # neck to head
    assert np.abs(poses[..., 2].min(axis=-1) - 0.02).max() < 1e-9
    assert np.linalg.norm(np.diff(poses, axis=0), axis=-1).max() * 20 < 5  # m/s
    assert np.linalg.norm(np.diff(poses, 2, axis=0), axis=-1).max() * 400 < 50  # m/s²
    for side in ("Left", "Right"):
        thigh, shin = (
            bone(poses, f"{side}UpLeg", f"{side}Leg"),
            bone(poses, f"{side}Leg", f"{side}Foot"),
        )
        hinge = (np.cross(thigh, shin) * bone(poses, "RightUpLeg", "LeftUpLeg")).sum(axis=-1)
        assert hinge.min() > 0  # no knee bends backwards


def test_everyone_does_every_exercise_roughly_facing_the_microphone(long_take):
    _, poses = long_take
    height = {name: joint(poses, name)[..., 2] for name in AMP_SKELETON.joints}
    trunk = bone(poses, "Hips", "Neck")
    pelvis = bearing(poses, "RightUpLeg", "LeftUpLeg")
    seen = {
        "arms up": np.minimum(height["LeftHand"], height["RightHand"]) > height["Head"],
        "squat": height["Hips"] < 0.75 * height["Hips"].max(axis=0),
        "bend": trunk[..., 0] > trunk[..., 2] * 0.8,
        "twist": np.abs(bearing(poses, "RightArm", "LeftArm") - pelvis) > 22,
        "step": np.abs(height["LeftFoot"] - height["RightFoot"]) > 0.06,
        "kick": np.maximum(height["LeftFoot"], height["RightFoot"]) > 0.25,
        "turn": np.abs(pelvis) > 60,
        "left arm alone": height["LeftHand"] > height["RightHand"] + 0.4,
        "right arm alone": height["RightHand"] > height["LeftHand"] + 0.4,
    }
    for name, frames in seen.items():
        assert (frames.mean(axis=0) > 0.01).all(), name
    assert np.abs(pelvis.mean(axis=0)).max() < 45
    assert pelvis.std(axis=0).min() > 5


def test_placement_holds_for_twenty_minutes(long_take):
    placement, poses = long_take
    hips = joint(poses, "Hips")[..., :2]
    if placement == "marks":
        assert np.sort(hips.mean(axis=0)[:, 1]) == pytest.approx([-0.8, 0, 0.8], abs=0.1)
        assert np.linalg.norm(hips.std(axis=0), axis=1) == pytest.approx(3 * [0.1], abs=0.01)
    else:
        assert (np.abs(hips) <= [0.6, 1.1]).all()
        assert np.linalg.norm(hips - np.roll(hips, 1, axis=1), axis=-1).min() >= 0.7
        assert (np.ptp(hips, axis=0) > 1).all()  # three can seldom pass each other
        assert (np.ptp(hips, axis=(0, 1)) > [1.1, 2.1]).all()


@pytest.mark.parametrize("placement", ["marks", "free"])
def test_short_takes_begin_in_mid_motion_all_over_the_floor(placement):
    takes = [perform(plan) for plan in plan_takes(minutes=8, placement=placement, lab=Lab(empty=0))]
    poses = np.concatenate(takes, axis=1)
    spread = (poses - poses[..., :1, :]).std(axis=1).mean(axis=(1, 2))
    assert spread[0] == pytest.approx(spread.mean(), rel=0.12)
    hips = joint(poses, "Hips")[..., :2]
    if placement == "marks":
        mark = np.round(hips[0, :, 1] / 0.8)
        assert min(Counter(mark).values()) > 80 and set(mark) == {-1, 0, 1}
        off = hips[0] - np.outer(mark, [0, 0.8])
        assert off.std(axis=0) == pytest.approx(2 * [np.hypot(0.03, 0.1 / 2**0.5)], rel=0.12)
    else:
        assert np.histogram2d(*hips[0].T, 3, [[-0.6, 0.6], [-1.1, 1.1]])[0].min() > 15
        assert (np.abs(hips) <= [0.6, 1.1]).all()
        for crowd in (take[:, :, 0, :2] for take in takes if take.shape[1] > 1):
            assert np.linalg.norm(crowd - np.roll(crowd, 1, axis=1), axis=-1).min() >= 0.7


def test_one_take_in_twenty_is_empty():
    plans = plan_takes(minutes=360, placement="free")
    empty = [plan for plan in plans if not plan.subjects]
    assert len(empty) / len(plans) == pytest.approx(0.05, abs=0.006)
    audio, poses = render_take(empty[0])
    assert poses.shape == (48, 0, 21, 3) and audio.std() > 0.01


def test_people_keep_quite_still_for_a_tenth_of_the_time(long_take):
    still = np.abs(np.diff(long_take[1], axis=0)).max(axis=(2, 3)) < 1e-9
    assert still.mean() == pytest.approx(0.1, abs=0.03)
    assert still.all(axis=1).mean() < 0.02  # each in their own time
