"""Rows of docs/method.md that no other test pins, with their values written out."""

from dataclasses import replace

import numpy as np
import pytest
import toy

from soundmhpe.autograd import REFERENCE, Tensor
from soundmhpe.autograd.optimiser import AdamWSettings
from soundmhpe.refimpl import (
    AMP_LAYOUT,
    PRESETS,
    Estimate,
    Recording,
    SoundMHPE,
    evaluate,
    from_features,
    multi_scale_log_mel,
    plan_takes,
    train,
)
from soundmhpe.refimpl.evaluation.scores import Scores
from soundmhpe.refimpl.experiments.grid import Grid
from soundmhpe.refimpl.training import loop
from soundmhpe.refimpl.training.start import start

PAPER = PRESETS["paper"]


@pytest.fixture(scope="module")
def model():
    return SoundMHPE(PAPER.model)


def test_rates_and_joints():
    limbs = "Shoulder Arm ForeArm Hand", "UpLeg Leg Foot ToeBase"
    sides = [side + part for limb in limbs for side in ("Left", "Right") for part in limb.split()]
    skeleton = AMP_LAYOUT.skeleton
    assert skeleton.joints == ("Hips", "Spine", "Spine1", "Neck", "Head", *sides)
    assert (skeleton.root, skeleton.head, skeleton.neck) == (("Hips",), "Head", "Neck")
    assert (AMP_LAYOUT.fps, AMP_LAYOUT.sample_rate, AMP_LAYOUT.channels) == (20, 48_000, 4)
    assert [scale.window for scale in AMP_LAYOUT.mel_scales] == [2400, 4800, 9600]


def test_shapes_from_audio_to_poses(model):
    assert (model.config.frames_in, model.config.frames_out) == (24, 8)
    spectrograms = multi_scale_log_mel(np.ones((4, 24 * 2400), np.float32))
    assert [x.shape for x in spectrograms] == [(24, 4, 128), (12, 4, 256), (6, 4, 512)]
    assert model.encoder.embed([Tensor(x[None]) for x in spectrograms]).shape == (1, 168, 256)
    assert (len(model.encoder.blocks), len(model.decoder.blocks)) == (3, 2)
    queries = model.decoder.embed()
    assert queries.shape == (1, 135, 256)
    assert [x.shape for x in model.decoder.read_out(queries)] == [(1, 15, 8, 63), (1, 15)]


def test_initial_weights(model):
    for name, values in model.parameters.unpack(model.parameters.values).items():
        if name.endswith("bias"):
            assert not values.any(), name
        elif name.endswith("norm.weight"):
            assert np.all(values == 1), name
        elif name.endswith("weight"):
            scaled = values * values.shape[1] ** 0.5 * (10 if "stems" in name else 1)
            assert -1.00001 < scaled.min() < -0.97 and 0.97 < scaled.max() < 1.00001, name
            assert scaled.std() == pytest.approx(3**-0.5, rel=0.1), name
        else:
            deviation = 3 if name.endswith("positions") else 1
            assert values.std() == pytest.approx(deviation, rel=0.05), name
            assert abs(values.mean()) < 0.1 * deviation, name
            assert np.abs(values).max() > 2.5 * deviation, "too light a tail to be normal"


def test_dropout_is_off_unless_set_and_spares_the_residual():
    assert PAPER.model.dropout == 0
    norm = SoundMHPE(replace(toy.CONFIG, dropout=0.5), toy.LAYOUT).encoder.blocks[0].ffn.norm
    x = Tensor(np.random.default_rng(0).normal(size=(1, 5, 16)).astype(np.float32))
    nothing, seeds = Tensor(0 * x.data), np.ones(1, np.uint32)
    assert np.array_equal(norm(x, nothing, seeds).data, norm(x, nothing, None).data)
    assert not np.allclose(norm(nothing, x, seeds).data, norm(nothing, x, None).data)


def test_the_paper_presets_optimiser():
    schedule = PAPER.schedule
    assert (schedule.epochs, schedule.batch) == (500, 32)
    assert schedule.total_steps(8 * 32) == 500
    assert {schedule.rate(step, 500) for step in range(500)} == {5e-5}
    optimiser = start(toy.toy_data(3), toy.CONFIG, schedule, REFERENCE, None).optimiser
    stated = AdamWSettings(weight_decay=1e-4, beta1=0.9, beta2=0.999, epsilon=1e-8, max_norm=1)
    assert optimiser.settings == stated


def test_training_windows_start_every_four_frames_within_a_take(monkeypatch):
    offered, batches = [], loop.batches

    def noting(starts, *rest):
        offered.extend(starts)
        return batches(starts, *rest)

    def take(frames):
        features = [np.ones((frames // k, 4, 128 * k)) for k in (1, 2, 4)]
        return Recording(str(frames), "A", features, np.ones((frames, 1, 21, 3)))

    monkeypatch.setattr(loop, "batches", noting)
    data = from_features(AMP_LAYOUT, [take(16), take(12)])
    schedule = replace(PAPER.schedule, steps=1, batch=1)
    train(data, replace(toy.CONFIG, frames_in=8), schedule, progress=False)
    assert offered == [0, 4, 8, 16, 20]


def test_three_folds_each_hold_out_five_subjects(tmp_path):
    runs = Grid(tmp_path, {"preset": "paper", "minutes": 9}).runs(["soundmhpe"])
    plans = plan_takes(minutes=9, placement="free")
    assert len(runs) == 3
    for run in runs:
        tested = {name for plan in plans if plan.group == run.group for name in plan.subjects}
        trained = {name for plan in plans if plan.group != run.group for name in plan.subjects}
        assert (len(tested), len(trained), tested & trained) == (5, 10, set())


@pytest.mark.parametrize(
    ("confidence", "metres", "recall"), [(0.501, 0.499, 1), (0.499, 0.499, 0), (0.501, 0.501, 0)]
)
def test_a_hit_is_above_one_half_and_within_half_a_metre(confidence, metres, recall):
    truth, scores = toy.STANDING[None, None, None], Scores(toy.SKELETON)
    scores.add(Estimate(truth + np.array([metres, 0, 0]), np.array([[confidence]])), truth)
    assert scores.summary()["recall"] == recall


def test_the_shuffled_control_is_the_model_on_another_windows_signal():
    model, data = SoundMHPE(toy.CONFIG, toy.LAYOUT), toy.toy_data(2, frames=4)  # a window each
    swapped = replace(data, features=tuple(np.roll(x, len(x) // 2, 0) for x in data.features))
    own, other = (evaluate(model, one, progress=False) for one in (data, swapped))
    assert own["controls"]["shuffled_signal"]["mpjpe_mm"] == pytest.approx(other["mpjpe_mm"])
    assert own["mpjpe_mm"] != pytest.approx(other["mpjpe_mm"])
