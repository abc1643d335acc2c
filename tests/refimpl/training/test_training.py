import json
import mmap
import os
import signal
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from toy import CONFIG, LAYOUT, toy_data

from soundmhpe import refimpl
from soundmhpe.autograd.optimiser import AdamW, AdamWSettings
from soundmhpe.kernels.cpu import threads
from soundmhpe.refimpl import Schedule, UserError, load_model, open_device, save_checkpoint
from soundmhpe.refimpl.data.feed import Feed
from soundmhpe.refimpl.data.moments import measure_statistics
from soundmhpe.refimpl.training import loop
from soundmhpe.refimpl.training.batches import batches
from soundmhpe.refimpl.training.step import training_step

DATA = toy_data()
SHORT = Schedule(steps=12, batch=5, learning_rate=1e-2, shape="one-cycle")
NOISY = replace(CONFIG, dropout=0.2)


def train(config=NOISY, schedule=SHORT, data=DATA, device="cpu", **options):
    backend = open_device(device)
    return refimpl.train(data, config, schedule, backend=backend, progress=False, **options)


def before_step(monkeypatch, number, action):
    def wrapped(model, optimiser, feed):
        step = training_step(model, optimiser, feed)

        def run(schedule, *inputs):
            if schedule[1] == number:
                action(model)
            return step(schedule, *inputs)

        return run

    monkeypatch.setattr(loop, "training_step", wrapped)


def test_a_run_learns_beats_its_controls_and_leaves_its_results(tmp_path):
    training, test = toy_data(300).split("A")
    schedule = Schedule(steps=600, batch=16, learning_rate=1e-2, shape="one-cycle")
    with refimpl.claim_folder(tmp_path) as folder:
        refimpl.train_and_report(
            training, test, CONFIG, schedule, backend=open_device("cpu"), folder=folder
        )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    mean_pose, shuffled = metrics["controls"]["mean_pose"], metrics["controls"]["shuffled_signal"]
    assert metrics["precision"] > 0.95 and metrics["recall"] > 0.95
    assert metrics["mpjpe_mm"] < 0.1 * min(mean_pose["mpjpe_mm"], shuffled["mpjpe_mm"])
    assert metrics["root_mpjpe_mm"] < 0.6 * mean_pose["root_mpjpe_mm"]
    assert shuffled["root_mpjpe_mm"] > mean_pose["root_mpjpe_mm"]
    assert mean_pose["precision"] is None and metrics["windows"] == 100 * 3

    truth = np.concatenate([test.poses[t.start + 2 : t.start + 8] for t in test.takes])
    seen = np.concatenate([test.poses[t.start : t.start + 8] for t in training.takes])
    blind = np.nanmean(np.linalg.norm(truth - np.nanmean(seen, (0, 1), dtype=float), axis=-1))
    assert mean_pose["mpjpe_mm"] == pytest.approx(1000 * blind, rel=1e-5)

    again = refimpl.evaluate(load_model(tmp_path / "checkpoint.npz"), test, progress=False)
    assert again["mpjpe_mm"] == pytest.approx(metrics["mpjpe_mm"], rel=1e-3)
    with Image.open(tmp_path / "poses.gif") as gif, Image.open(tmp_path / "loss.png") as curve:
        assert gif.n_frames > 10 and curve.width > 500


@pytest.mark.parametrize(("count", "shard"), [(1, 10**6), (2, 1), (3, 400), (16, 10**6)])
def test_however_the_cpu_splits_a_batch_its_gradient_is_the_references(monkeypatch, count, shard):
    monkeypatch.setattr(threads, "THREADS", count)
    monkeypatch.setattr(threads, "TRAINING_SHARD", shard)
    monkeypatch.setattr(threads, "MODEL_OVERHEAD", 1)
    monkeypatch.setattr(threads, "PASS_OVERHEAD", 1)
    results = []
    for backend in (open_device("reference", "float64"), open_device("cpu")):
        model = refimpl.SoundMHPE(NOISY, LAYOUT, measure_statistics(DATA), backend=backend)
        optimiser, feed = AdamW(model.parameters, AdamWSettings()), Feed(DATA, model)
        inputs = feed.inputs(DATA.window_starts(4, 2)[:11])
        loss, _ = training_step(model, optimiser, feed)(
            np.ones(2), np.arange(11, dtype="u4"), *inputs
        )
        results.append((loss, optimiser.gradients))
    for expected, actual in zip(*results, strict=True):
        assert np.abs(actual - expected).max() < 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_resumes_to_the_same_bits(tmp_path, monkeypatch, device, kind):
    whole, path = train(device=device), tmp_path / "checkpoint.npz"
    before_step(monkeypatch, 7, lambda model: os.kill(os.getpid(), kind))
    with pytest.raises(KeyboardInterrupt):
        train(device=device, checkpoint=path)
    assert len(np.load(path)["history/losses"]) == 7
    resumed = train(device=device, checkpoint=path)
    assert np.array_equal(resumed.losses, whole.losses)
    assert np.array_equal(resumed.model.parameters.values, whole.model.parameters.values)


def test_resuming_refuses_other_settings_but_lets_a_constant_rate_go_on(tmp_path):
    path, constant = tmp_path / "checkpoint.npz", replace(SHORT, shape="constant")
    train(schedule=constant, checkpoint=path)
    for change, message in [
        ({"schedule": replace(constant, seed=1)}, "seed was 0"),
        ({"schedule": replace(constant, steps=5)}, "at step 12"),
        ({"config": CONFIG}, "dropout"),
        ({"data": toy_data(30)}, "training data"),
        ({"data": toy_data(seed=1)}, "training data"),
        ({"data": replace(DATA, features=tuple(2 * x for x in DATA.features))}, "features"),
    ]:
        with pytest.raises(UserError, match=message):
            train(**{"schedule": constant} | change, checkpoint=path)
    longer = replace(constant, steps=20)
    assert np.array_equal(train(schedule=longer, checkpoint=path).losses, train(schedule=longer)[1])


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_a_non_finite_loss_names_its_step_and_leaves_the_checkpoint(tmp_path, monkeypatch, device):
    path, constant = tmp_path / "checkpoint.npz", replace(SHORT, shape="constant")
    train(schedule=constant, checkpoint=path)
    saved = path.read_bytes()
    before_step(monkeypatch, 15, lambda model: model.decoder.slots.data.fill(3e38))
    with pytest.raises(UserError, match="at step 15 the loss is nan"):
        train(schedule=replace(constant, steps=20), checkpoint=path, device=device)
    assert path.read_bytes() == saved


def test_a_failed_save_is_retried_and_only_the_last_is_an_error(tmp_path, monkeypatch):
    attempts = []

    def full_disk(*arguments):
        attempts.append(len(arguments[2].losses))
        raise OSError("No space left on device")

    monkeypatch.setattr(loop, "save_checkpoint", full_disk)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_READS", -1)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", -1)
    with pytest.raises(UserError, match=r"cannot save.*No space"):
        train(checkpoint=tmp_path / "checkpoint.npz")
    assert attempts == list(range(1, 13))


def test_fine_tuning_starts_from_the_given_model_and_leaves_it_unchanged():
    start = train(CONFIG).model
    before = start.parameters.values.copy()
    tuned = train(CONFIG, Schedule(steps=1, learning_rate=1e-3), toy_data(seed=5), init=start).model
    assert 0 < np.abs(tuned.parameters.values - before).max() < 1.1e-3
    assert np.array_equal(start.parameters.values, before)
    other = replace(DATA, layout=replace(LAYOUT, fps=30))
    with pytest.raises(UserError, match="not those of the model"):
        train(CONFIG, data=other, init=start)


def test_more_people_than_slots_names_the_take():
    crowd = refimpl.Recording(
        "party", "A", [np.zeros((8, 2, 5)), np.zeros((4, 2, 3))], np.zeros((8, 4, 4, 3))
    )
    with pytest.raises(UserError, match=r"4 people in take 'party'.*3 slots"):
        train(data=refimpl.from_features(LAYOUT, [crowd]))


def test_windows_stay_within_the_takes_of_their_own_groups():
    training, test = DATA.split("B")
    assert (training.groups, test.groups) == (["A", "C"], ["B"])
    starts = training.window_starts(4, 2)
    assert set(starts % 8) == {0, 2, 4} and set(starts // 8 % 3) == {0, 2}


@pytest.mark.parametrize("size", [3, 25])
def test_batches_use_every_window_equally_and_can_start_anywhere(size):
    starts = np.arange(10) * 4
    drawn = np.array(list(islice(batches(starts, size, 1, 0), 20)))
    assert (np.sort(drawn[:, 0].reshape(-1, 10)) == starts).all()
    assert len(set(drawn[:, 1].ravel())) == 20 * size
    assert np.array_equal(list(islice(batches(starts, size, 1, 7), 13)), drawn[7:])


def test_the_papers_schedule_and_the_one_cycle():
    assert Schedule().total_steps(4 * 3600 * 20) == 562_500
    rates = np.array([SHORT.rate(step, 1000) for step in range(1000)]) / SHORT.learning_rate
    assert rates.argmax() == 100 and rates.max() > 0.999 and 0 < rates[-1] < rates[0] < 0.01


def test_statistics_are_those_of_the_training_takes_alone():
    data = toy_data(6, frames=300)
    data.features[0][..., 4] = 1e4 + data.features[0][..., 4] * 100
    data.features[1][..., 2] = -23
    training = data.split("A")[0]
    stats = measure_statistics(training)
    rows = np.concatenate([np.arange(t.start, t.start + t.frames) for t in training.takes])
    fine, poses = data.features[0][rows].astype(float), data.poses[rows].astype(float)
    assert stats.feature_means[0] == pytest.approx(fine.mean(0), rel=1e-6, abs=1e-6)
    assert stats.feature_deviations[0] == pytest.approx(fine.std(0), rel=1e-3)
    assert (stats.feature_deviations[1][:, 2] == 1).all()
    assert stats.mean_pose == pytest.approx(np.nanmean(poses, (0, 1)))
    relative = poses - poses[:, :, :2].mean(2, keepdims=True)
    assert stats.pose_deviation == pytest.approx(np.sqrt(np.nanvar(relative, (0, 1)).mean()))


def test_a_checkpoint_holds_all_that_prediction_needs(tmp_path):
    model = train(device="reference").model
    save_checkpoint(tmp_path / "model.npz", model)
    loaded = load_model(tmp_path / "model.npz")
    assert (loaded.config, loaded.layout) == (NOISY, LAYOUT)
    window = DATA.features[0][None, :4], DATA.features[1][None, :2]
    expected, actual = (refimpl.Predictor.from_features(m)(*window) for m in (model, loaded))
    assert all(map(np.array_equal, expected, actual))


def change_header(**changes):
    return lambda a: a | {"header": json.dumps(json.loads(str(a["header"])) | changes)}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda arrays: {"x": np.ones(3)}, "no 'header'"),
        (change_header(version=99), "upgrade"),
        (change_header(model={"width": 2**16}), "more weights"),
        (lambda arrays: arrays | {"weights/decoder.slots": np.ones(3)}, "decoder.slots"),
        (lambda arrays: arrays | {"feature_means/0": np.ones(3)}, "statistics"),
    ],
)
def test_a_foreign_or_damaged_checkpoint_is_refused(tmp_path, damage, message):
    path = tmp_path / "model.npz"
    save_checkpoint(path, refimpl.SoundMHPE(CONFIG, LAYOUT))
    np.savez(path, **damage(dict(np.load(path))))
    with pytest.raises(UserError, match=f"model.npz.*{message}"):
        load_model(path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_mapped_data_sets_pages_can_be_released_and_read_again(tmp_path):
    def mapped_kilobytes():
        after = Path("/proc/self/smaps").read_text().split(str(tmp_path / "poses"))[1]
        return int(after.split("Rss:")[1].split()[0])

    np.ones(2**20, np.float32).tofile(tmp_path / "poses")
    with (tmp_path / "poses").open("rb") as file:
        poses = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.float32)
    assert poses.sum() == 2**20 and mapped_kilobytes() == 4096
    replace(DATA, poses=poses[4:].reshape(-1, 1, 4, 3)).release_pages()
    assert mapped_kilobytes() == 0 and poses.sum() == 2**20
