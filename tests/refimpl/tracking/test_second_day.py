"""What may differ on another recording day changes nothing, and what is foreign is refused."""

from dataclasses import replace

import librosa
import numpy as np
import pytest
import soundfile
from scipy.signal import chirp, square
from second_day import DISTURBANCES, FOREIGN

from soundmhpe import refimpl
from soundmhpe.autograd import Tensor
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.data.moments import measure_statistics
from soundmhpe.refimpl.features.response import hears_probe
from soundmhpe.refimpl.spectrogram import features_of
from soundmhpe.refimpl.tracking.refusals import NO_PROBE, UNFAMILIAR
from soundmhpe.refimpl.training.recipe import Recipe

PLANS = refimpl.plan_takes(minutes=1.2, placement="marks", take_seconds=0.8)
TIME = np.arange(20 * 9600) / 48_000


@pytest.fixture(scope="module", params=["soundmhpe", "plus"])
def model(request):
    recipe, cpu = Recipe.new("quick", request.param, steps=1), refimpl.open_device("cpu")
    data = refimpl.simulated_dataset(PLANS[:-3], recipe.layout, cpu, progress=False)
    preset = recipe.settings
    return refimpl.train(data, preset.model, preset.schedule, backend=cpu, progress=False).model


@pytest.fixture(scope="module")
def audio():
    return refimpl.render_take(replace(PLANS[-1], subjects=("A1",), frames=24))[0]


def music():
    """Notes with overtones, each struck with a burst of noise."""
    rng, since = np.random.default_rng(0), TIME % 0.125
    hertz = 110 * 2 ** (rng.integers(40, size=32).repeat(6000) / 12)
    tones = sum(np.sin(2 * np.pi * n * hertz * since) / n for n in range(1, 9))
    return tones * np.exp(-8 * since) + rng.normal(size=len(TIME)) * np.exp(-400 * since)


@pytest.mark.parametrize(
    "sound",
    [
        0 * TIME,
        0 * TIME + 0.5,
        np.random.default_rng(0).normal(size=len(TIME)),
        music(),
        square(2 * np.pi * 50 * TIME),
        np.arange(len(TIME)) % 4096 == 0,
        chirp(TIME % 0.1, 100, 0.1, 20_000),
    ],
    ids=["silence", "offset", "noise", "music", "buzz", "clicks", "another sweep"],
)
def test_no_other_sound_passes_for_the_probe(sound):
    assert not hears_probe(np.tile(sound, (4, 1))).any()


@pytest.mark.parametrize("name", DISTURBANCES)
def test_a_disturbance_hardly_reaches_the_model_and_is_not_refused(model, audio, name):
    disturbed = DISTURBANCES[name](audio)
    index = model.layout.longest
    clean, found = (features_of(x, model.layout, model.backend)[index] for x in (audio, disturbed))
    change = (found - clean) / model.signature.deviation
    assert np.median(np.abs(change)) < (0.6 if "turn" in name else 0.25)
    tracker = refimpl.Tracker(model, threshold=0)
    assert len(tracker.push(disturbed).frame) and not tracker.refusals.messages()


def test_every_way_from_audio_to_poses_levels_it(model, audio):
    window = audio[None, :, : model.config.frames_in * 2400]
    poses = refimpl.Predictor.from_audio(model)(window).poses
    by_tensor = model(model.front_end(Tensor(window / 8, model.backend))).poses.data
    assert np.allclose(model.statistics.metres(by_tensor), poses, atol=1e-3)


def test_a_tracker_says_why_it_gives_no_rows_and_recovers(model, audio):
    tracker = refimpl.Tracker(model, threshold=0)
    swapped = FOREIGN["FuMa's order"](audio)
    for sound, reason in [
        (0 * audio, NO_PROBE),
        (audio, None),
        (swapped, UNFAMILIAR),
        (audio, None),
    ]:
        tracker.push(sound[:, :9600])  # a window may begin in the sound before
        rows = tracker.push(sound[:, 9600:])
        assert (tracker.reason, len(rows.frame) > 0) == (reason, reason is None)


def test_the_commands_refuse_unless_they_are_told_not_to(
    model, audio, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    refimpl.save_checkpoint("model.npz", model)
    elsewhere = replace(PLANS[-1], lab=refimpl.Lab(size=(7, 5, 2.6)))
    soundfile.write("other.wav", refimpl.render_take(elsewhere)[0].T, 48_000, "FLOAT")
    soundfile.write("quiet.wav", 0 * audio.T, 48_000)
    for name, flags, reason in [
        ("other.wav", [], UNFAMILIAR),
        ("other.wav", ["--any-room"], None),
        ("quiet.wav", ["--any-room"], NO_PROBE),
        ("quiet.wav", ["--any-sound"], None),
    ]:
        common = ["model.npz", name, "--ambisonics=ambix", "--threshold=0", "--overwrite", *flags]
        for command, out in (("predict", "tracks.npz"), ("view", "page.html")):
            assert main([command, *common, "--device=cpu", "-o", out]) == 0
            said = capsys.readouterr().out
            assert reason in said if reason else "No poses" not in said
        assert bool(len(np.load("tracks.npz")["frame"])) == (reason is None)


def test_scoring_reports_unfamiliar_sound_and_goes_on(model):
    for room, share in (("usual", 0), ("unseen", 1)):
        plans = refimpl.plan_takes(
            minutes=0.04, placement="marks", take_seconds=0.8, room=room, seed=1
        )
        data = refimpl.simulated_dataset(plans, model.layout, model.backend, progress=False)
        metrics = refimpl.evaluate(model, data, progress=False)
        assert metrics["unfamiliar"] == share and metrics["mpjpe_mm"] > 0
        assert ("far from" in refimpl.metrics_table(metrics)) == bool(share)


def test_levelled_bands_are_weighted_towards_the_bass():
    rng, scales = np.random.default_rng(0), refimpl.AMP_LAYOUT.scales
    features = [rng.normal(size=(scale.rows(400), 4, scale.width)) for scale in scales]
    take = refimpl.Recording("", "", features, rng.normal(size=(400, 1, 21, 3)))
    plain, levelled = (
        measure_statistics(refimpl.from_features(layout, [take])).feature_deviations[2]
        for layout in (Recipe.new(preset).layout for preset in ("paper", "quick"))
    )
    assert np.allclose(plain, features[2].std(axis=0), rtol=1e-4)
    weights, hertz = (plain / levelled)[0], librosa.mel_frequencies(514, fmax=24_000)[1:-1]
    assert np.allclose(weights[hertz < 600], 3) and (np.diff(weights[hertz > 650]) < 0).all()
