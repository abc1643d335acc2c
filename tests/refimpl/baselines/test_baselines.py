"""The baselines as a user meets them: they learn, resume, and refuse what does not fit."""

import json
from dataclasses import replace

import numpy as np
import pytest
import toy

from soundmhpe.autograd import Tensor
from soundmhpe.kernels.cpu import threads
from soundmhpe.refimpl import Predictor, Scale, Schedule, UserError, evaluate, load_model, train
from soundmhpe.refimpl.data.wifi import WIFI_LAYOUT
from soundmhpe.refimpl.devices import open_device
from soundmhpe.refimpl.selftest.baselines import BASELINE_LAYOUT, BASELINES
from soundmhpe.refimpl.selftest.findings import EXACT, normal, relative_error
from soundmhpe.refimpl.selftest.training import Training, random_data
from soundmhpe.refimpl.training.checkpoint import save_checkpoint
from soundmhpe.refimpl.variants import VARIANTS
from soundmhpe.refimpl.variants.architectures import build_model

CPU = open_device("cpu")
LAYOUT = replace(toy.LAYOUT, scales=(Scale(1, 8),))
CONFIGS = {
    "shibata": replace(toy.CONFIG, architecture="shibata", stage_width=4),
    "yan": replace(toy.CONFIG, architecture="yan", proposals=6, joint_blocks=1),
}
each_baseline = pytest.mark.parametrize("name", CONFIGS)


def toy_data():
    data = toy.toy_data()
    return replace(data, layout=LAYOUT, features=(np.tile(data.features[0][..., :2], 4),))


@each_baseline
def test_it_learns(name):
    training, test = toy_data().split("C")
    schedule = Schedule(steps=300, learning_rate=1e-2, batch=16, shape="one-cycle", beta2=0.95)
    model, _ = train(training, CONFIGS[name], schedule, backend=CPU, progress=False)
    metrics = evaluate(model, test, progress=False)
    blind = metrics["controls"]["mean_pose"]
    assert metrics["mpjpe_mm"] < 0.1 * blind["mpjpe_mm"]
    assert min(metrics["precision"], metrics["recall"]) > 0.9


@each_baseline
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(name, tmp_path):
    data, config = toy_data(), replace(CONFIGS[name], dropout=0.1)
    for file, steps in [("whole", 6), ("broken", 2), ("broken", 6)]:
        schedule, path = Schedule(steps=steps, learning_rate=1e-2, batch=4), tmp_path / file
        model, _ = train(data, config, schedule, backend=CPU, checkpoint=path, progress=False)
    with np.load(tmp_path / "whole") as whole, np.load(tmp_path / "broken") as broken:
        assert all(np.array_equal(whole[key], broken[key]) for key in whole)
    window, models = data.features[0][None, :4], (model, load_model(tmp_path / "whole", CPU))
    assert all(map(np.array_equal, *(Predictor.from_features(m)(window) for m in models)))


def test_averages_are_not_decayed_and_pass_to_a_fine_tuned_model():
    data, config = toy_data(), CONFIGS["shibata"]

    def averages(init=None, decay=0.0):
        schedule = Schedule(steps=1, learning_rate=0.1, weight_decay=decay, batch=4)
        model, _ = train(data, config, schedule, init=init, progress=False)
        return np.hstack(list(model.parameters.averages().values()))

    plain, init = averages(), build_model(config, LAYOUT)
    assert np.array_equal(averages(decay=5), plain)
    init.parameters.load_averages({k: x + 10 for k, x in init.parameters.averages().items()})
    init.statistics = replace(init.statistics, pose_deviation=0.5)
    assert np.allclose(averages(init), plain + 9)


@each_baseline
def test_threads_and_shards_change_no_step(name, monkeypatch):
    """Yan's batch is split, and its parts add up. Shibata's statistics stay the whole batch's."""
    for constant, value in {"THREADS": 3, "TRAINING_SHARD": 1, "MODEL_OVERHEAD": 1}.items():
        monkeypatch.setattr(threads, constant, value)
    data = random_data(BASELINE_LAYOUT)
    split, whole = runs = [Training(backend, BASELINES[name], data) for backend in (CPU, EXACT)]
    assert np.allclose(*(run.step([0, 12, 30, 20, 9]) for run in runs), rtol=1e-5)
    assert relative_error(split.optimiser.gradients, whole.optimiser.gradients) < 1e-4


@pytest.mark.parametrize("frames", [1, 4])
def test_yan_takes_wifi(frames):
    config = replace(VARIANTS["yan"].preset("quick").model, frames_in=frames, frames_out=frames)
    run = Training(CPU, config, random_data(WIFI_LAYOUT))
    assert np.isfinite(run.step([20])).all()
    estimate = Predictor.from_features(run.model)(normal((2, frames, 180, 60), np.float32))
    assert estimate.poses.shape == (2, config.slots, frames, 14, 3)


@pytest.mark.parametrize(("name", "count"), [("shibata", 5_887_232), ("yan", 11_019_540)])
def test_the_papers_size_is_as_documented_and_takes_audio(name, count):
    model = build_model(VARIANTS[name].preset("paper").model, VARIANTS[name].layout)
    assert model.parameters.count == count
    assert count / 10 < model.least_weights(model.config, model.layout) <= count
    estimate = Predictor.from_audio(model)(np.zeros((1, 4, 57_600)))
    assert estimate.poses.shape == (1, 15, 8, 21, 3)


def test_intensity_points_at_a_plane_waves_source():
    layout, direction = VARIANTS["shibata"].layout, np.array([2, -3, 6]) / 7
    audio = np.outer([1, *direction], normal((2400,), float))
    features = layout.transform(Tensor(audio, EXACT), layout.mel_scales[0])
    areas = layout.mel_scales[0].filters.sum(1)
    assert np.allclose(features.data[0, 4:] / areas, direction[:, None])


@pytest.mark.parametrize(
    ("name", "changes", "scales", "message"),
    [
        ("shibata", {"frames_in": 6}, LAYOUT.scales, "multiple of 4"),
        ("shibata", {}, (Scale(1, 12),), "multiple of 8 bands"),
        ("shibata", {}, (Scale(2, 8),), "a row a frame"),
        ("shibata", {}, (Scale(1, 8), Scale(2, 8)), "one scale"),
        ("yan", {}, (Scale(1, 8), Scale(2, 8)), "one scale"),
        ("yan", {"slots": 2100}, LAYOUT.scales, "8,192 joints"),
    ],
)
def test_what_does_not_fit_is_refused(name, changes, scales, message):
    with pytest.raises(UserError, match=message):
        build_model(replace(CONFIGS[name], **changes), replace(LAYOUT, scales=scales))


@pytest.mark.parametrize(
    ("name", "field"),
    [
        *(("shibata", field) for field in ("width", "stage_width", "slots")),
        *(("yan", field) for field in ("width", "ffn_width", "decoder_blocks", "joint_blocks")),
    ],
)
def test_a_header_that_claims_more_weights_is_refused(name, field, tmp_path):
    save_checkpoint(path := tmp_path / "model.npz", build_model(CONFIGS[name], LAYOUT))
    arrays = dict(np.load(path))
    header = json.loads(str(arrays["header"]))
    header["model"][field] = 1000 if "blocks" in field else 2**16
    np.savez(path, **arrays | {"header": json.dumps(header)})
    with pytest.raises(UserError, match="more weights"):
        load_model(path)


def test_a_checkpoint_without_an_average_is_refused(tmp_path):
    save_checkpoint(path := tmp_path / "model.npz", build_model(CONFIGS["shibata"], LAYOUT))
    arrays = dict(np.load(path))
    del arrays["averages/tail.0.norm.moments"]
    np.savez(path, **arrays)
    with pytest.raises(UserError, match=r"tail\.0\.norm\.moments"):
        load_model(path)
