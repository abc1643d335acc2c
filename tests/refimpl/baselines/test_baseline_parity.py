"""The baselines' operations, and each whole baseline, against PyTorch in float64."""

from dataclasses import replace

import numpy as np
import pytest

from soundmhpe.autograd import Tensor, gradients, ops
from soundmhpe.autograd.ops.matching import ABSENT
from soundmhpe.autograd.ops.rearranging import top_k
from soundmhpe.autograd.optimiser import AdamW, AdamWSettings
from soundmhpe.refimpl import Layout, ModelConfig, Predictor, Scale, Skeleton
from soundmhpe.refimpl.data.feed import Feed
from soundmhpe.refimpl.model.statistics import Statistics
from soundmhpe.refimpl.selftest.findings import EXACT, normal
from soundmhpe.refimpl.selftest.training import random_data
from soundmhpe.refimpl.training.step import training_step
from soundmhpe.refimpl.variants.architectures import build_model

torch = pytest.importorskip("torch")
theirs = pytest.importorskip("torch_baselines")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def assert_same(ours, expected):
    expected = expected.detach().numpy()
    assert ours.shape == expected.shape
    assert np.abs(ours - expected).max() <= 1e-10 * max(np.abs(expected).max(), 1)


def assert_agrees(operation, in_torch, shapes, **settings):
    arrays = [normal(shape, float, seed) for seed, shape in enumerate(shapes)]
    leaves = [Tensor(x, EXACT, requires_grad=True) for x in arrays]
    twins = [torch.tensor(x, requires_grad=True) for x in arrays]
    ours, expected = operation(*leaves, **settings), in_torch(*twins)
    assert_same(ours.data, expected)
    seed = normal(ours.shape, float, 9)
    expected.backward(torch.tensor(seed))
    for gradient, twin in zip(gradients(ours, leaves, seed), twins, strict=True):
        assert_same(gradient, twin.grad)


@pytest.mark.parametrize("patch", [(3, 3), (2, 1), (1, 4)])
def test_convolve(patch):
    def convolve(x, weight, bias):
        return F.conv2d(x.movedim(3, 1), weight.movedim(3, 1), bias, padding="same").movedim(1, 3)

    assert_agrees(ops.convolve, convolve, [(2, 5, 6, 7), (8, *patch, 7), (8,)])


@pytest.mark.parametrize("fixed", [None, np.exp(normal((2, 5), float))])
def test_leaky_batch_norm(fixed):
    def normalise(x, gain, bias):
        moments = (None, None) if fixed is None else torch.tensor(fixed)
        x = F.leaky_relu(x, 0.2).mT
        return F.batch_norm(x, *moments, gain, bias, training=fixed is None, eps=0.01).mT

    shapes = [(3, 4, 5), (5,), (5,)]
    assert_agrees(ops.leaky_batch_norm, normalise, shapes, slope=0.2, epsilon=0.01, fixed=fixed)


def test_pooling_and_rearranging():
    assert_agrees(ops.max_pool, lambda x: F.max_pool2d(x, (2, 1)), [(3, 6, 5)], axis=1)
    assert_agrees(ops.swap, lambda x: x.transpose(1, 2), [(2, 3, 4, 5)], axis=1)
    scores = normal((3, 7), float)
    top = torch.tensor(scores).topk(4).indices[..., None]
    assert_agrees(ops.take, lambda x: x.take_along_dim(top, 1), [(3, 7, 5)], rows=top_k(scores, 4))


@pytest.mark.parametrize(("count", "people"), [(15, 3), (1, 1)])
def test_focal_error(count, people):
    slots, labels = np.array([[2, 0], [ABSENT, 1]]), torch.tensor([[1, 0, 1], [0, 1, 0]]).bool()
    settings = {"slots": slots, "count": np.array(float(count)), "per_person": 5}
    assert_agrees(ops.focal_error, lambda x: theirs.focal(x, labels) / people, [(2, 3)], **settings)


def test_mel_intensity():
    scale = ops.MelScale(8000, 64, 9)
    filters = torch.tensor(scale.filters)
    shapes = [(2, 4, 200)]
    assert_agrees(
        ops.mel_intensity, lambda x: theirs.intensity(x, 64, filters), shapes, scale=scale
    )


LAYOUT = Layout(Skeleton(tuple("abcde"), (), ("a", "b"), "c", "d"), 20, 3, (Scale(1, 16),))
TINY = ModelConfig(14, 2, 3, slots=4, frames_in=8, frames_out=6, heads=2, ffn_width=19)
CASES = {
    "shibata": replace(TINY, architecture="shibata", stage_width=5),
    "yan": replace(TINY, architecture="yan", proposals=9),
    "yan with fewer tokens than slots": replace(
        TINY, architecture="yan", frames_in=1, frames_out=1
    ),
}
METRES = 0.3


def in_torchs_form(named, name, like):
    """Our array for one of PyTorch's parameters."""
    if "q+kv" in name:
        return np.concatenate([named[name.replace("q+kv", part)] for part in ("q", "kv")])
    array = named[name]
    return (np.moveaxis(array, 3, 1) if array.ndim == 4 else array).reshape(like.shape)


@pytest.mark.parametrize("config", CASES.values(), ids=CASES)
def test_a_training_step_and_the_prediction_after_it(config):
    statistics = replace(Statistics.neutral(LAYOUT), pose_deviation=METRES)
    model, data = build_model(config, LAYOUT, statistics, backend=EXACT), random_data(LAYOUT)
    parameters = model.parameters
    parameters.values += 0.1 * normal(parameters.values.shape, float)  # no bias stays 0, no gain 1
    twin = getattr(theirs, config.architecture.title())(config, LAYOUT).double()
    assert sum(p.numel() for p in twin.parameters()) == parameters.count
    weights = parameters.unpack(parameters.values)
    for name, p in twin.named_parameters():
        p.data = torch.tensor(in_torchs_form(weights, twin.our_name(name), p))

    optimiser, feed = AdamW(parameters, AdamWSettings()), Feed(data, model, resident=False)
    features, poses = (x.astype(float) for x in feed.inputs(np.array([0, 12, 22, 30])))
    step = training_step(model, optimiser, feed)
    loss, _ = step(np.array([0.0, 1]), np.zeros(4, np.uint32), features, poses)
    rows = {}
    for norm in (m for m in twin.modules() if hasattr(m, "running_var")):
        norm.register_forward_hook(lambda m, _, y: rows.update({m: y[:, 0].numel()}))
    expected = twin.loss(torch.tensor(features), torch.tensor(poses / METRES).flatten(3), METRES)
    expected.backward()
    assert_same(loss, expected)
    found = parameters.unpack(optimiser.gradients)
    for name, p in twin.named_parameters():
        assert_same(in_torchs_form(found, twin.our_name(name), p), p.grad)

    for norm, count in rows.items():  # PyTorch averages the variance with Bessel's correction
        norm.running_var = 0.9 + (norm.running_var - 0.9) * (count - 1) / count
    poses, logits = twin.eval()(torch.tensor(features))
    estimate = Predictor.from_features(model)(features)
    assert_same(estimate.poses, METRES * poses.unflatten(3, (-1, 3)))
    assert_same(estimate.confidences, logits.sigmoid())
