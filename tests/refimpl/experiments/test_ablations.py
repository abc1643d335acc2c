"""Each ablation is what docs/experiments.md says, and every variant works with every command."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from emulator import emulated_backend
from emulator.checks import assert_passed

from soundmhpe.autograd import Tensor
from soundmhpe.refimpl import VARIANTS, UserError, build_model, load_model, open_device
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.selftest.steps import compare_training
from soundmhpe.refimpl.training.recipe import sensor_preset, variant_of
from soundmhpe.refimpl.views import animation

# At the paper's size: each scale's rows and bands; the sizes of TSA's and of FSA's groups; the
# number of queries; and how many of them a query sees in MSA and in ISA.
THREE = [(24, 128), (12, 256), (6, 512)]
ABLATIONS = {
    "no-ame": ([(24, 128)], {96}, {96}, 135, 9, 126),
    "no-tpd": (THREE, {96, 48, 24}, {28}, 15, 15, 15),
    "standard-encoder": (THREE, {168}, {168}, 135, 9, 126),
    "standard-decoder": (THREE, {96, 48, 24}, {28}, 135, 135, 135),
    "windows-quarter": ([(96, 32), (48, 64), (24, 128)], {384, 192, 96}, {28}, 135, 9, 126),
    "windows-half": ([(48, 64), (24, 128), (12, 256)], {192, 96, 48}, {28}, 135, 9, 126),
    "windows-two": ([(24, 128), (12, 256)], {96, 48}, {12}, 135, 9, 126),
}


def narrow(name, preset):
    return replace(VARIANTS[name].preset(preset).model, width=16, heads=2, ffn_width=16)


@pytest.mark.parametrize("name", ABLATIONS)
def test_shapes_and_masks(name):
    scales, tsa, fsa, queries, msa, isa = ABLATIONS[name]
    model = build_model(narrow(name, "paper"), VARIANTS[name].layout)
    features = model.front_end(Tensor(np.random.default_rng(0).random((1, 4, 57_600), "f")))
    assert [x.shape for x in features] == [(1, rows, 4, bands) for rows, bands in scales]
    assert all(scale.filters.sum(1).all() for scale in model.layout.mel_scales)

    encoder, decoder = model.encoder.blocks[-1], model.decoder.blocks[-1]
    layers = encoder.tsa, encoder.fsa, decoder.msa, decoder.isa
    assert [set(layer.grouping.allowed.sum(1)) for layer in layers] == [tsa, fsa, {msa}, {isa}]
    assert model.decoder.embed().shape == (1, queries, 16)
    poses, logits = model(features)
    assert (poses.shape, logits.shape) == ((1, 15, 8, 63), (1, 15))


def test_a_model_tells_which_variant_it_is():
    for name, variant in VARIANTS.items():
        assert variant_of(build_model(variant.preset("quick").model, variant.layout)) == name


@pytest.mark.parametrize("device", ["cpu", pytest.param("emulated", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ABLATIONS)
def test_training_steps_match_the_references(name, device):
    backend = open_device("cpu") if device == "cpu" else emulated_backend("float32")
    config = replace(narrow(name, "quick"), slots=5)
    batches = [([0, 8], 1e-3), ([4, 12], 2e-3)]
    assert_passed(compare_training(backend, config, VARIANTS[name].layout, batches))


def test_another_sensor_has_no_windows_to_change_and_a_variant_has_the_last_word(monkeypatch):
    with pytest.raises(UserError, match="no STFT"):
        sensor_preset("radar", "windows-two", "quick")
    own = {"quick": {"slots": 5, "heads": 2}, "radar": {"batch": 7}}
    monkeypatch.setitem(VARIANTS, "no-tpd", replace(VARIANTS["no-tpd"], by_preset=own))
    preset = sensor_preset("radar", "no-tpd", "quick", slots=2, batch=32)
    assert (preset.model.slots, preset.model.heads, preset.schedule.batch) == (2, 2, 7)
    assert not preset.model.query_per_frame


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "soundmhpe"])
def test_the_commands_take_each_variants_checkpoint(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(animation, "FRAMES", 1)
    main(["simulate", "set", "--minutes", "0.06", "--take-seconds", "1.2"])
    main(["train", "--variant", name, "--data", "set", "--steps", "1", "--device", "cpu"])
    checkpoint = f"runs/quick-{name}/checkpoint.npz"
    assert variant_of(load_model(checkpoint)) == name

    main(["evaluate", checkpoint, "set", "--json", "again.json", "--device", "cpu"])
    trained, again = (
        json.loads(Path(file).read_text())
        for file in (f"runs/quick-{name}/metrics.json", "again.json")
    )
    assert again["mpjpe_mm"] == trained["mpjpe_mm"]
    common = ["--device", "cpu", "--threshold", "0.001"]
    main(["predict", checkpoint, "set/takes/00000.wav", "-o", "tracks.npz", *common])
    assert np.load("tracks.npz")["frame"].max() == 23
    for page, source in (("take.html", "set"), ("audio.html", "set/takes/00000.wav")):
        main(["view", checkpoint, source, "-o", page, *common])
        assert '"frames": 24' in Path(page).read_text("utf-8")
