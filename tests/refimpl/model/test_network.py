"""The model's sizes, refusals and invariants."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from soundmhpe import refimpl
from soundmhpe.autograd import REFERENCE, Tensor, backward, ops
from soundmhpe.refimpl.devices import open_device
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.layout import AMP_LAYOUT, Scale
from soundmhpe.refimpl.model import base
from soundmhpe.refimpl.model.config import ModelConfig
from soundmhpe.refimpl.model.decoder import decoder_groupings
from soundmhpe.refimpl.model.encoder import encoder_groupings
from soundmhpe.refimpl.model.inference import Predictor
from soundmhpe.refimpl.model.loss import BatchSize, set_loss
from soundmhpe.refimpl.model.network import SoundMHPE

SMALL = ModelConfig(width=12, heads=2, ffn_width=10, slots=4, frames_in=8, frames_out=3)


def batch(model, windows=5):
    random = np.random.default_rng(0)
    features = [
        random.normal(size=(windows, scale.rows(8), 4, scale.width)).astype(model.backend.dtype)
        for scale in model.layout.scales
    ]
    poses = random.normal(size=(windows, 3, 3, 21, 3))
    poses[0] = poses[1, :, :2] = poses[2, :, :, 5:] = np.nan
    return features, poses


def tensors(model, features, part=slice(None)):
    return [Tensor(x[part], model.backend) for x in features]


def test_the_papers_model_has_6_090_304_parameters():
    assert SoundMHPE().parameters.count == 6_090_304


def test_tsa_stays_in_a_scale_and_fsa_in_a_stretch():
    tsa, fsa = encoder_groupings(AMP_LAYOUT, 24)
    assert tsa.allowed.sum(1).tolist() == [96] * 96 + [48] * 48 + [24] * 24
    assert fsa.allowed.sum(1).tolist() == [28] * 168
    second_stretch = [*range(16, 32), *range(104, 112), *range(148, 152)]
    assert np.flatnonzero(fsa.allowed[16]).tolist() == second_stretch


def test_with_one_scale_tsa_follows_a_channel_and_fsa_a_frame():
    tsa, fsa = encoder_groupings(replace(AMP_LAYOUT, channels=3, scales=(Scale(1, 7),)), 4)
    assert np.flatnonzero(tsa.allowed[4]).tolist() == [1, 4, 7, 10]
    assert np.flatnonzero(fsa.allowed[4]).tolist() == [3, 4, 5]


def test_with_two_scales_tsa_still_follows_a_scale():
    tsa, _ = encoder_groupings(replace(AMP_LAYOUT, scales=AMP_LAYOUT.scales[:2]), 2)
    assert tsa.allowed.sum(1).tolist() == [8] * 8 + [4] * 4


def test_msa_sees_its_own_slot_and_isa_only_the_others():
    msa, isa = decoder_groupings(ModelConfig())
    assert np.array_equal(msa.allowed, np.kron(np.eye(15), np.ones((9, 9))))
    assert np.array_equal(isa.allowed, ~msa.allowed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"slots": 1}, "at least 2 slots"),
        ({"heads": 5}, "among 5 heads"),
        ({"decoder_blocks": 0}, "decoder_blocks"),
        ({"frames_out": 9}, "frames_out"),
        ({"frames_in": 10}, "multiple of"),
        ({"dropout": 1.0}, "dropout"),
        ({"dropout": float("nan")}, "dropout"),
        ({"architecture": "yan"}, "configuration of yan"),
        ({"frames_in": 1172}, "at most 8,192 tokens"),
        ({"slots": 2049}, "as many queries"),
    ],
)
def test_impossible_sizes_are_refused(change, message):
    with pytest.raises(UserError, match=message):
        SoundMHPE(replace(SMALL, **change))


def test_the_smallest_sizes_are_allowed():
    config = ModelConfig(1, 1, 1, slots=2, frames_in=1, frames_out=1, heads=1, ffn_width=1)
    model = SoundMHPE(config, replace(AMP_LAYOUT, scales=(Scale(1, 3),)))
    assert Predictor.from_features(model)(np.ones((1, 1, 4, 3))).poses.shape == (1, 2, 1, 21, 3)


def test_the_largest_sizes_are_allowed(monkeypatch):
    monkeypatch.setattr(base, "MOST_TOKENS", 56)
    model = SoundMHPE(replace(SMALL, slots=14))
    assert model.encoder.tokens == model.decoder.embed().shape[1] == 56


def test_the_default_sizes_are_the_documented_ones_and_stay_so():
    config = ModelConfig()
    assert (config.width, config.encoder_blocks, config.decoder_blocks) == (256, 3, 2)
    assert (config.slots, config.frames_in, config.frames_out) == (15, 24, 8)
    assert config.grouped_encoder and config.grouped_decoder and config.query_per_frame
    assert (config.heads, config.ffn_width, config.dropout) == (8, 1024, 0)
    assert (config.stage_width, config.proposals, config.joint_blocks) == (64, 100, 2)
    with pytest.raises(AttributeError):
        config.width = 1


def test_sizes_are_foretold_without_a_pass():
    model = SoundMHPE(replace(SMALL, encoder_blocks=4))
    assert model.window_size == model.encoder.embed(tensors(model, batch(model, 3)[0])).data[0].size
    two_matrices_a_block = [
        layer.weight.data.size
        for block in (*model.encoder.blocks, *model.decoder.blocks)
        for layer in (block.ffn.up, model.encoder.blocks[0].tsa.out)
    ]
    assert model.least_weights(model.config, model.layout) == sum(two_matrices_a_block)


def test_neutral_statistics_change_nothing_and_misshapen_ones_are_refused():
    model = SoundMHPE(SMALL)
    features, poses = batch(model)
    standardised = model.standardise(tensors(model, features))
    assert all(np.array_equal(x.data, y) for x, y in zip(standardised, features, strict=True))
    assert np.allclose(model.targets(poses).reshape(poses.shape), poses, equal_nan=True)
    with pytest.raises(UserError, match="statistics have other shapes"):
        SoundMHPE(SMALL, statistics=replace(model.statistics, mean_pose=np.zeros((20, 3))))
    with pytest.raises(ValueError, match="zip"):
        model.standardise(tensors(model, features[:2]))
    with pytest.raises(ValueError, match="zip"):
        model.encoder.embed(standardised[:2])


@pytest.mark.parametrize("shapes", [[], [()], [(0, 8, 4, 3)], [(2, 8, 4, 4)], [(2, 8, 4, 3)] * 2])
def test_prediction_refuses_inputs_of_other_shapes(shapes):
    model = SoundMHPE(SMALL, replace(AMP_LAYOUT, scales=(Scale(1, 3),)))
    with pytest.raises(UserError, match=r"shape \[\(8, 4, 3\)\].* given"):
        Predictor.from_features(model)(*map(np.ones, shapes))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_prediction_refuses_to_give_what_is_not_finite(value):
    model = SoundMHPE(SMALL)
    features, _ = batch(model)
    features[0][1, 0] = value
    with pytest.raises(UserError, match="not finite"):
        Predictor.from_features(model)(*features)


def test_a_model_of_features_refuses_audio():
    model = SoundMHPE(SMALL, replace(AMP_LAYOUT, sample_rate=None))
    with pytest.raises(UserError, match="not audio"):
        Predictor.from_audio(model)(np.ones((1, 4, 19_200), np.float32))


def test_statistics_are_fixed_and_can_be_compared_and_hashed():
    first, second = (SoundMHPE(SMALL).statistics for _ in range(2))
    assert len({first, second}) == 2
    with pytest.raises(AttributeError):  # the model has copied them to its device
        first.pose_deviation = 2


def test_a_new_model_has_learnt_from_nothing():
    assert SoundMHPE(SMALL).learnt_from == []


def test_the_seed_decides_the_weights():
    first, again, other = (SoundMHPE(SMALL, seed=seed).parameters.values for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.array_equal(
        *(SoundMHPE(SMALL, **seed).parameters.values for seed in ({}, {"seed": 0}))
    )


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_a_split_batchs_losses_and_gradients_add_up(dropout):
    model = SoundMHPE(replace(SMALL, dropout=dropout), backend=open_device("reference", "float64"))
    features, poses = batch(model)
    targets, seeds = model.targets(poses), np.arange(5, dtype=np.uint32)

    def summed(parts, whole):
        total, flat = 0, np.zeros_like(model.parameters.values)
        for part in parts:
            loss = model.loss(tensors(model, features, part), seeds[part], targets[part], whole)
            backward(loss, model.parameters.views(flat))
            total += loss.data
        return np.append(flat, total)

    parts = [slice(0, 1), slice(1, 3), slice(3, 5)]  # nobody is in the first
    split = summed(parts, BatchSize.of(targets, model.backend))
    assert np.abs(split - summed([slice(None)], None)).max() < 1e-13


def test_dropout_acts_only_when_given_seeds():
    plain, dropping = SoundMHPE(SMALL), SoundMHPE(replace(SMALL, dropout=0.5))
    features = tensors(plain, batch(plain)[0])
    expected = plain(features).poses.data
    assert np.array_equal(dropping(features).poses.data, expected)
    assert np.abs(dropping(features, np.arange(5, dtype=np.uint32)).poses.data - expected).max() > 0


def test_every_branch_has_a_dropout_mask_of_its_own():
    calls = []

    def spy(x, *, rate, seeds, site):
        calls.append((rate, seeds.tolist(), site))
        return x, None

    backend = replace(REFERENCE, kernels={ops.dropout.definition: spy})
    model = SoundMHPE(replace(SMALL, dropout=0.25), backend=backend)
    features, poses = batch(model)
    targets = model.targets(poses)
    model.loss(tensors(model, features), np.arange(5), targets, BatchSize.of(targets, backend))
    assert [call[:2] for call in calls] == [(0.25, [0, 1, 2, 3, 4])] * (3 * 3 + 2 * 4)
    assert len({site for *_, site in calls}) == len(calls)


def test_float32_stays_float32():
    model = SoundMHPE(SMALL)
    features, poses = batch(model)
    prediction = model(tensors(model, features))
    results = [x.data for x in (*prediction, set_loss(prediction, model.targets(poses)))]
    results += Predictor.from_features(model)(*features)
    assert {x.dtype for x in results} == {np.dtype(np.float32)}


def test_prediction_keeps_no_graph_and_leaves_the_model_trainable():
    model = SoundMHPE(SMALL)
    features, _ = batch(model)
    linked = []

    def spy(inputs, shard):
        linked.append(model(tensors(model, inputs, shard)).poses.requires_grad)
        return tensors(model, inputs, shard)

    Predictor(model, spy, [x.shape[1:] for x in features])(*features)
    assert linked == [False]
    assert model(tensors(model, features)).poses.requires_grad


def test_importing_the_model_loads_nothing_heavy(tmp_path):
    code = "import sys; from soundmhpe.refimpl import SoundMHPE; SoundMHPE(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "soundmhpe.refimpl.model.network" in loaded
    assert not {"numba", "soundfile", "matplotlib", "cupy", "torch"} & set(loaded)


def test_every_public_name_loads():
    assert "SoundMHPE" in dir(refimpl) and all(hasattr(refimpl, name) for name in dir(refimpl))
    assert not hasattr(refimpl, "nothing")
