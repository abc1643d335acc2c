"""`plus`: its features against geometry and the room's response, and its loss."""

from dataclasses import replace

import numpy as np
import pytest
from toy import CONFIG, toy_data

from soundmhpe import refimpl
from soundmhpe.autograd import Tensor, ops
from soundmhpe.autograd.ops.losses import SOFTENING
from soundmhpe.refimpl.features.echoes import FLOOR, LEAD, TAPS_PER_BIN, echoes_and_bass
from soundmhpe.refimpl.simulate.sound import Conditions, impulse_response, record
from soundmhpe.refimpl.simulate.spheres import RADII, Spheres

PLUS = refimpl.VARIANTS["plus"]
SPEAKERS, MICROPHONE = np.array([[-1, -0.25, 1], [-1, 0.25, 1]]), np.array([1.0, 0, 1])
PLAYERS = [Conditions(0.0, 1.0), Conditions(1234.5, 1 + 1e-4), Conditions(3900.2, 1 - 5e-4)]


def spheres(centre):
    return Spheres(np.tile(centre, (8, 1, 1)), np.array([8]), np.empty((0, 2), int))


def rising_sphere(centre, player, speed=0.005, frames=8):
    path = centre + np.arange(frames)[:, None, None] * [0, 0, speed]
    return record(
        Spheres(path, np.array([8]), np.empty((0, 2), int)), player, refimpl.open_lab("ideal")
    )


@pytest.mark.parametrize("player", PLAYERS)
@pytest.mark.parametrize("centre", [(0.2, 0.9, 1.5), (-0.3, -0.7, 0.4)])
def test_a_moving_sphere_is_heard_at_its_delay_and_from_its_direction(centre, player):
    row = echoes_and_bass(rising_sphere(np.array(centre), player))[0]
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
    profiles = echoes_and_bass(rising_sphere(np.array([0.2, 0.9, 1.5]), player, speed=0))
    assert np.exp(profiles[:, 0]).max() < FLOOR
    w, y, z, x = profiles[0, 9:13]
    direct = 2 * LEAD // TAPS_PER_BIN  # from ahead, and then by way of the floor
    floor = direct + (np.hypot(2.016, 2) - 2.016) / 343 * 48_000 / TAPS_PER_BIN
    assert w.argmax() == x.argmin() == direct and abs(z.argmin() - floor) <= 1
    assert np.abs(y).max() < 0.3 * w.max()


def test_the_bass_is_the_rooms_response_but_for_a_smooth_filter():
    lab = refimpl.Lab(seed=3)
    row = echoes_and_bass(record(spheres([0.1, 0.7, 1]), PLAYERS[1], lab))[0]
    found = row[13:].reshape(4, 160).copy().view(np.complex64)
    true = np.fft.rfft(impulse_response(lab, spheres([0.1, 0.7, 1])))[:, 48:368:4]
    ratio = np.sum(found * true.conj(), axis=0) / np.sum(np.abs(true) ** 2, axis=0)
    assert np.linalg.norm(found - ratio * true) < 0.05 * np.linalg.norm(found)
    assert np.abs(np.diff(np.abs(ratio[4:]))).max() < 0.15 * np.abs(ratio).mean()


def test_a_rows_neighbours_make_no_difference():
    audio = rising_sphere(np.array([0.2, 0.9, 1.5]), PLAYERS[1])
    assert (
        np.abs(echoes_and_bass(audio[None, :, 9600:])[0] - echoes_and_bass(audio)[1:]).max() < 0.01
    )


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
