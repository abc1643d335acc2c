"""Files written by each released format version must keep opening. They are never rewritten."""

from pathlib import Path

import numpy as np
from toy import CONFIG, toy_data

from soundmhpe.refimpl import Predictor, Schedule, load_model, train
from soundmhpe.refimpl.features.probe import sweep
from soundmhpe.refimpl.training.provenance import training_groups

STORED = Path(__file__).parent / "stored"


def test_a_version_1_checkpoint_predicts_as_it_did_and_resumes(tmp_path):
    path = tmp_path / "checkpoint.npz"
    path.write_bytes((STORED / "checkpoint-1.npz").read_bytes())
    then = np.load(STORED / "checkpoint-1-answers.npz")
    now = Predictor.from_features(load_model(path))(then["fine"], then["coarse"])
    assert np.abs(now.poses - then["poses"]).max() < 1e-5
    assert np.abs(now.confidences - then["confidences"]).max() < 1e-5

    assert training_groups(toy_data(), load_model(path)) == ["A", "B", "C"]

    schedule = Schedule(steps=22, batch=5, learning_rate=1e-2)
    losses = train(toy_data(), CONFIG, schedule, checkpoint=path, progress=False).losses
    assert np.array_equal(losses[:-2], np.load(STORED / "checkpoint-1.npz")["history/losses"])


def test_a_version_2_checkpoint_of_plus_hears_audio_as_it_did():
    """This pins the echo profiles too, which no weight records."""
    model = load_model(STORED / "checkpoint-2-plus.npz")
    room = np.random.default_rng(0).normal(0, 0.01, (4, 4096)) + np.roll(sweep(), 300) / 2
    audio = np.tile(room, 3)[:, :9600] + np.random.default_rng(1).normal(0, 0.01, (4, 9600))
    poses = Predictor.from_audio(model)(audio[None]).poses
    assert np.abs(poses - np.load(STORED / "checkpoint-2-plus-poses.npy")).max() < 1e-4
