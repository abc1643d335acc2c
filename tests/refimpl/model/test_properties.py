"""What must hold of the model whatever its sizes, weights and inputs."""

from dataclasses import replace

import numpy as np
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

from soundmhpe.autograd import Tensor, backward, ops
from soundmhpe.autograd.optimiser import AdamW, AdamWSettings
from soundmhpe.refimpl import Predictor, Scale, SoundMHPE
from soundmhpe.refimpl.devices import open_device
from soundmhpe.refimpl.model.loss import set_loss
from soundmhpe.refimpl.variants.architectures import ARCHITECTURES, build_model

EXACT = open_device("reference", "float64")
randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def models(draw):
    """SoundMHPE with two or three scales."""
    spans = draw(st.sampled_from([(1, 2, 4), (1, 2), (0.5, 1, 2), (0.25, 0.5, 1)]))
    scales = tuple(Scale(span, 3) for span in spans)
    layout = replace(toy.LAYOUT, channels=draw(st.integers(1, 3)), scales=scales)
    config = replace(
        toy.CONFIG,
        encoder_blocks=2,
        decoder_blocks=2,
        slots=draw(st.integers(3, 5)),
        frames_in=8,
        frames_out=draw(st.integers(1, 3)),
    )
    return SoundMHPE(config, layout, backend=EXACT, seed=draw(st.integers(0, 999)))


def features_for(model, random, windows=2):
    layout, frames = model.layout, model.config.frames_in
    return [
        random.normal(size=(windows, scale.rows(frames), layout.channels, scale.width))
        for scale in layout.scales
    ]


def forward(model, features):
    return model([Tensor(x, model.backend) for x in features])


def poses_for(model, random, windows=2, people=3):
    """Targets with lost joints and absent people, but at least one person."""
    poses = random.normal(size=(windows, model.config.frames_out, people, 4, 3))
    lost = (random.random(poses.shape[:-1]) < 0.2) | (random.random((windows, 1, people, 1)) < 0.3)
    lost[0, :, 0] = False
    poses[lost] = np.nan
    return model.targets(poses)


def changed(function, arrays, which, where, random):
    """The tokens of `function`'s result that move, by even a bit, when an input's part does."""
    before = function([Tensor(x, EXACT) for x in arrays]).data
    arrays = [x.copy() for x in arrays]
    arrays[which][where] += random.normal(size=arrays[which][where].shape)
    after = function([Tensor(x, EXACT) for x in arrays]).data
    return set(np.flatnonzero((before != after).any((0, 2))).tolist())


@pytest.mark.parametrize("name", ["tsa", "fsa", "msa", "isa"])
@given(model=models(), block=st.integers(0, 1), random=randoms)
def test_a_key_influences_exactly_the_queries_that_may_attend_to_it(name, model, block, random):
    config, layout = model.config, model.layout
    if name in ("tsa", "fsa"):
        longest = layout.scales[-1].frames
        group = [
            scale.frames if name == "tsa" else start // longest
            for scale in layout.scales
            for start in np.arange(0, config.frames_in, scale.frames)
            for _ in range(layout.channels)
        ]
        layer = getattr(model.encoder.blocks[block], name)
    else:
        group = [slot for slot in range(config.slots) for _ in range(config.frames_out + 1)]
        layer = getattr(model.decoder.blocks[block], name)
    key = int(random.integers(len(group)))
    allowed = {query for query, own in enumerate(group) if (own == group[key]) != (name == "isa")}

    tokens = random.normal(size=(1, len(group), config.width))
    found = changed(lambda x: layer(*x, None), [tokens], 0, np.s_[0, key], random)
    assert found == allowed | {key}  # a token reaches itself through the residual sum


@given(models(), randoms)
def test_tokens_are_nested_by_scale_then_time_then_channel(model, random):
    features = features_for(model, random, 1)
    places = [(k, *at) for k, x in enumerate(features) for at in np.ndindex(x.shape[:3])]
    token = int(random.integers(len(places)))
    scale, *where = places[token]
    assert changed(model.encoder.embed, features, scale, tuple(where), random) == {token}


@given(models(), randoms)
def test_the_loss_ignores_the_order_of_people(model, random):
    prediction, targets = forward(model, features_for(model, random)), poses_for(model, random)
    shuffled = np.stack([window[:, random.permutation(3)] for window in targets])
    expected = set_loss(prediction, targets).data
    assert set_loss(prediction, shuffled).data == pytest.approx(expected, rel=1e-12)
    assert set_loss(prediction, targets[::-1]).data != pytest.approx(expected, rel=1e-12)


@given(models(), randoms)
def test_permuting_the_slots_permutes_the_outputs(model, random):
    features, order = features_for(model, random), random.permutation(model.config.slots)
    before = forward(model, features)
    model.decoder.slots.data[:] = model.decoder.slots.data[order]
    for old, new in zip(before, forward(model, features), strict=True):
        assert np.abs(new.data - old.data[:, order]).max() < 1e-12
        assert np.abs(old.data[:, 0] - old.data[:, 1]).max() > 1e-6, "slots must differ"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@settings(max_examples=8)
@given(random=randoms, windows=st.integers(2, 4), loudness=st.sampled_from([0, 1, 1e4]))
def test_a_windows_result_ignores_its_batch_mates(architecture, random, windows, loudness):
    config = replace(toy.CONFIG, architecture=architecture, stage_width=4, proposals=6)
    model = build_model(config, replace(toy.LAYOUT, scales=(Scale(1, 8),)), backend=EXACT)
    predict, place = Predictor.from_features(model), random.integers(windows)
    (alone,), (batch,) = features_for(model, random, 1), features_for(model, random, windows)
    batch *= loudness
    batch[place] = alone
    for single, among in zip(predict(alone), predict(batch), strict=True):
        assert np.abs(among[place] - single[0]).max() < 1e-12


@given(st.integers(1, 64), st.integers(1, 3), randoms)
def test_parseval_holds_for_each_frame_of_the_stft(half, frames, random):
    class AllBins(ops.MelScale):
        # Each bin but the first and last stands for its negative frequency too.
        filters = np.array([[1, *[2] * (half - 1), 1]])

    window = 2 * half
    audio = random.normal(size=(2, frames, window))
    logs = ops.log_mel(Tensor(audio.reshape(2, -1)), scale=AllBins(8000, window, 1)).data
    energy = np.sum((audio * np.hanning(window + 1)[:-1]) ** 2, -1)
    assert np.exp(logs[..., 0].T) == pytest.approx(window * energy + 1e-10, rel=1e-10)


@settings(max_examples=2)
@given(randoms)
def test_the_model_can_overfit_one_batch(random):
    """Of noise, so that nothing but memory can fit it."""
    model = SoundMHPE(replace(toy.CONFIG, width=32), toy.LAYOUT, backend=EXACT)
    features, targets = features_for(model, random, 3), poses_for(model, random, 3, people=2)
    optimiser, losses = AdamW(model.parameters, AdamWSettings(beta2=0.95)), []
    for number, rate in enumerate(np.linspace(1e-2, 0, 250), 1):
        loss = set_loss(forward(model, features), targets)
        optimiser.gradients.fill(0)
        backward(loss, model.parameters.views(optimiser.gradients))
        optimiser.clip_and_update(loss.data, np.array([rate, number]))
        losses.append(loss.data)
    assert losses[0] > 1
    assert losses[-1] < 0.01
