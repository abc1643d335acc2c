"""`plus`: its echo profiles against geometry, its mirror against the simulator's, its loss."""

from dataclasses import replace

import numpy as np
import pytest
from toy import CONFIG, toy_data

from soundmhpe import refimpl
from soundmhpe.autograd import Tensor, ops
from soundmhpe.autograd.ops.distance import SOFTENING
from soundmhpe.refimpl.features.echoes import FLOOR, LEAD, STILL, TAPS_PER_BIN, echo_profiles
from soundmhpe.refimpl.simulate.sound import Conditions as Player
from soundmhpe.refimpl.simulate.sound import Spheres, record
from soundmhpe.refimpl.simulate.spheres import RADII
from soundmhpe.refimpl.variants.plus.augment import augmented

PLUS = refimpl.VARIANTS["plus"]
SPEAKERS, MICROPHONE = np.array([[-1, -0.25, 1], [-1, 0.25, 1]]), np.array([1.0, 0, 1])
PLAYERS = [Player(0.0, 1.0), Player(1234.5, 1 + 1e-4), Player(3900.2, 1 - 5e-4)]


def rising_sphere(centre, player, speed=0.005, frames=8):
    path = centre + np.arange(frames)[:, None, None] * [0, 0, speed]
    return record(
        Spheres(path, np.array([8]), np.empty((0, 2), int)), player, refimpl.open_lab("ideal")
    )


@pytest.mark.parametrize("player", PLAYERS)
@pytest.mark.parametrize("centre", [(0.2, 0.9, 1.5), (-0.3, -0.7, 0.4)])
def test_a_moving_sphere_is_heard_at_its_delay_and_from_its_direction(centre, player):
    row = echo_profiles(rising_sphere(np.array(centre), player))[0]
    towards = centre - MICROPHONE
    legs = np.vstack([towards, centre - SPEAKERS])
    lengths = np.linalg.norm(legs, axis=1)
    units = legs / lengths[:, None]
    # The echo comes from the sphere's surface, where its normal halves the angle between the legs.
    paths = lengths[0] + lengths[1:] - RADII[8] * np.linalg.norm(units[0] + units[1:], axis=1)
    taps = (paths - np.linalg.norm(SPEAKERS[0] - MICROPHONE)) / 343 * 48_000
    loudest = row[0].argmax()
    assert np.abs((taps + LEAD) / TAPS_PER_BIN - (loudest + 0.5)).min() <= 1
    y, z, x = row[1:4, loudest]
    assert np.dot([x, y, z], towards) / np.linalg.norm([x, y, z]) > 0.995 * np.linalg.norm(towards)


@pytest.mark.parametrize("player", PLAYERS)
def test_whatever_stands_still_is_heard_only_in_the_still_channels(player):
    profiles = echo_profiles(rising_sphere(np.array([0.2, 0.9, 1.5]), player, speed=0))
    assert np.exp(profiles[:, 0]).max() < 1.05 * FLOOR
    w, y, z, x = profiles[0, STILL]
    direct = LEAD // TAPS_PER_BIN  # from ahead, and then by way of the floor
    floor = direct + (np.hypot(2.016, 2) - 2.016) / 343 * 48_000 / TAPS_PER_BIN
    assert w.argmax() == x.argmin() == direct and abs(z.argmin() - floor) <= 1
    assert np.abs(y).max() < 0.3 * w.max()


def test_the_recorders_gain_and_a_rows_neighbours_make_no_difference():
    audio = rising_sphere(np.array([0.2, 0.9, 1.5]), PLAYERS[1])
    both = echo_profiles(audio)
    assert np.abs(echo_profiles(0.01 * audio[None, :, 9600:])[0] - both[1:]).max() < 1e-3


def test_the_sounds_onset_gives_no_larger_values_than_the_sound():
    audio = rising_sphere(np.array([0.2, 0.9, 1.5]), PLAYERS[1])
    usual = np.abs(echo_profiles(audio)[:, STILL]).max()
    audio[:, :6000] = 0
    assert np.abs(echo_profiles(audio)[:, STILL]).max() <= usual


def test_the_mean_pose_is_that_of_the_recordings_and_not_of_their_images():
    random = np.random.default_rng(0)
    poses = np.tile(random.normal([0, 2, 0], size=(21, 3)), (8, 1, 1, 1))
    take = refimpl.Recording("take", "A", [random.normal(size=(2, 14, 40))], poses)
    preset, data = PLUS.preset("quick"), refimpl.from_features(PLUS.layout, [take])
    schedule = replace(preset.schedule, steps=1, batch=2)
    model, _ = refimpl.train(data, preset.model, schedule, progress=False)
    assert np.allclose(model.statistics.mean_pose, poses[0, 0], atol=1e-6)


def test_a_mirror_image_is_what_the_mirrored_scene_gives_and_is_marked():
    audio = rising_sphere(np.array([0.2, 0.9, 1.5]), PLAYERS[1])
    poses = np.random.default_rng(0).normal(size=(8, 2, 21, 3))
    takes = [refimpl.Recording(name, name, [echo_profiles(audio)], poses) for name in "AB"]
    both = augmented(refimpl.from_features(PLUS.layout, takes).split("A")[0], mirror=True, rooms=0)
    assert [take.group for take in both.takes] == ["B", "B"]

    own, image = np.split(both.features[0], 2)
    opposite = echo_profiles(rising_sphere(np.array([0.2, -0.9, 1.5]), PLAYERS[1]))
    assert np.array_equal(own, echo_profiles(audio))
    assert np.abs(image - opposite)[:, : STILL.start].max() < 0.2 * np.abs(own - opposite).max()
    audio[1] *= -1  # the room mirrored too, as the Y channel would hear it
    assert np.abs(image - echo_profiles(audio))[:, :-1].max() < 1e-3
    assert np.array_equal(image[:, -1], -own[:, -1])
    left, right, head = refimpl.AMP_SKELETON.indices("LeftHand", "RightHand", "Head")
    wanted = poses[:, :, [right, head]] * [1, -1, 1] + [0, 2 * poses[4, ..., 1].mean(), 0]
    assert np.allclose(both.poses[8:, :, [left, head]], wanted, atol=1e-5)


def test_other_rooms_change_only_the_still_sound_of_one_take_in_four():
    random = np.random.default_rng(0)
    rows, poses = random.normal(size=(8, 6, 14, 40)), random.normal(size=(8, 24, 1, 21, 3))
    takes = [refimpl.Recording(str(i), "A", [rows[i]], poses[i]) for i in range(8)]
    more = augmented(refimpl.from_features(PLUS.layout, takes), mirror=False, rooms=4)
    sources = [*range(8), 0, 4]
    assert np.allclose(more.poses.reshape(10, 24, 1, 21, 3), poses[sources])
    change = more.features[0].reshape(10, 6, 14, 40) - rows[sources]
    rooms = change[8:, :, STILL].copy()
    change[8:, :, STILL] = 0
    assert np.abs(change).max() < 1e-6
    assert np.ptp(rooms, axis=1).max() < 1e-6 and 0.004 < rooms[0].std() != rooms[1].std() < 0.05


def test_joint_distance_by_hand():
    truth = np.array([[0, 0, 0], [0, 0, 0], [0, 0, 0], [np.nan] * 3]).reshape(1, 1, 1, 12)
    poses = np.zeros((1, 2, 1, 12))
    poses[0, 1, 0] = [3, 4, 0, 3, -4, 0, 3, 0, 12, 7, 7, 7]  # so the root is off by (3, 0, 0)
    settings = {"targets": truth, "slots": np.array([[1]]), "count": np.array(9.0)}
    squares = np.array([25, 25, 153, 16, 16, 144])
    found = ops.joint_distance(Tensor(poses), **settings, root=(0, 1)).data
    assert found == pytest.approx(np.sqrt(squares + SOFTENING).sum() / 3)

    truth[..., :3] = np.nan  # without the root, nothing is relative to it
    found = ops.joint_distance(Tensor(poses), **settings, root=(0, 1)).data
    assert found == pytest.approx(np.sqrt(squares[1:3] + SOFTENING).sum() / 3)


def test_it_learns_from_another_sensor():
    training, test = toy_data().split("A")
    schedule = replace(PLUS.preset("quick").schedule, steps=300, batch=16, learning_rate=1e-2)
    config = replace(CONFIG, architecture="plus")
    model, _ = refimpl.train(training, config, schedule, progress=False)
    metrics = refimpl.evaluate(model, test, progress=False)
    assert metrics["root_mpjpe_mm"] < 0.6 * metrics["controls"]["mean_pose"]["root_mpjpe_mm"]
    assert metrics["precision"] == metrics["recall"] == 1


def test_tracking_and_prediction_from_audio_agree():
    model = refimpl.build_model(PLUS.preset("quick").model, PLUS.layout)
    frames = model.config.frames_in
    audio = rising_sphere(np.array([0.2, 0.9, 1.5]), PLAYERS[1], frames=frames)
    poses = refimpl.Predictor.from_audio(model)(audio[None]).poses[0]
    tracks = refimpl.Tracker(model, threshold=0).push(audio)
    assert np.allclose(np.sort(tracks.pose, None), np.sort(poses, None), atol=1e-5)
    by_tensor = model(model.front_end(Tensor(audio[None]))).poses.data
    assert np.allclose(by_tensor.ravel(), poses.ravel(), atol=1e-5)
