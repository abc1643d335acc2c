"""The whole model in float64, against the independent PyTorch port."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from soundmhpe.autograd import Tensor, backward
from soundmhpe.autograd.optimiser import AdamW, AdamWSettings
from soundmhpe.autograd.runtime import fits
from soundmhpe.refimpl.data.dataset import Dataset, Take
from soundmhpe.refimpl.data.feed import Feed
from soundmhpe.refimpl.devices import open_device
from soundmhpe.refimpl.layout import AMP_LAYOUT, Layout, Scale
from soundmhpe.refimpl.model.config import ModelConfig
from soundmhpe.refimpl.model.inference import Predictor
from soundmhpe.refimpl.model.loss import set_loss
from soundmhpe.refimpl.model.network import SoundMHPE
from soundmhpe.refimpl.model.statistics import Statistics
from soundmhpe.refimpl.skeleton import Skeleton
from soundmhpe.refimpl.training.step import training_step

torch = pytest.importorskip("torch")
torch_port = pytest.importorskip("torch_port")

# No two axes of one array are equally long here, so a swap or a missed sum cannot hide.
TINY = {"width": 22, "heads": 2, "ffn_width": 19, "slots": 6, "frames_in": 20, "frames_out": 7}
ABLATED = {"grouped_encoder": False, "grouped_decoder": False, "query_per_frame": False}
SKELETON = Skeleton(tuple("abcdefghi"), (), ("a", "b"), "c", "d")
CASES = {
    "tiny": (
        ModelConfig(**TINY),
        Layout(SKELETON, 50, 3, (Scale(1, 13), Scale(2, 17), Scale(4, 23)), 8000),
        torch_port.Sizes(
            **TINY,
            joints=9,
            channels=3,
            bands=(13, 17, 23),
            sample_rate=8000,
            samples_per_frame=160,
        ),
    ),
    "features": (
        ModelConfig(**TINY),
        Layout(SKELETON, 10, 5, (Scale(1, 13),)),
        torch_port.Sizes(**TINY, joints=9, channels=5, spans=(1,), bands=(13,)),
    ),
    "ablated": (
        ModelConfig(**TINY, **ABLATED),
        Layout(SKELETON, 10, 5, (Scale(1, 13),)),
        torch_port.Sizes(**TINY, **ABLATED, joints=9, channels=5, spans=(1,), bands=(13,)),
    ),
    "paper": (ModelConfig(), AMP_LAYOUT, torch_port.Sizes()),
}


def agree(ours, theirs, name=""):
    """To 1e-9 of the largest value, so that small gradients are held as tightly as large ones."""
    theirs = theirs.detach().numpy()
    assert np.shape(ours) == theirs.shape, name
    assert np.abs(ours - theirs).max() <= 1e-9 * np.abs(theirs).max(), name


def build(name):
    """Both models with the same weights, none left at 0 or 1, and windows of 0 to 3 people."""
    config, layout, sizes = CASES[name]
    random = np.random.default_rng(1)
    shapes = [(sizes.channels, bands) for bands in sizes.bands]
    statistics = Statistics(
        tuple(random.normal(size=shape) for shape in shapes),
        tuple(random.uniform(0.5, 2, shape) for shape in shapes),
        random.normal(size=(sizes.joints, 3)),
        0.37,
    )
    model = SoundMHPE(config, layout, statistics, backend=open_device("reference", "float64"))
    weights = model.parameters.unpack(model.parameters.values)
    for values in weights.values():
        values += random.normal(0, 0.1 if values.ndim == 1 else 0.02, values.shape)
    model.parameters.load(weights)
    port = torch_port.SoundMHPE(sizes).double()
    port.load(weights, statistics)

    if layout.sample_rate:
        signal = random.normal(size=(4, sizes.channels, sizes.frames_in * sizes.samples_per_frame))
        front_ends = model.front_end, torch_port.FrontEnd(sizes)
    else:
        signal = random.normal(size=(4, sizes.frames_in, sizes.channels, *sizes.bands))
        front_ends = (lambda x: [x],) * 2
    poses = statistics.mean_pose + random.normal(0, 0.4, (4, sizes.frames_out, 3, sizes.joints, 3))
    poses[random.random(poses.shape[:-1]) < 0.2] = np.nan
    poses[0] = poses[1, :, :2] = poses[2, :, 1] = np.nan
    poses[3, :-1, 0] = np.nan  # someone who enters in the last frame
    return SimpleNamespace(
        model=model, port=port, signal=signal, poses=poses, front_ends=front_ends
    )


def assert_losses_and_gradients_agree(case):
    model, port = case.model, case.port
    signal = Tensor(case.signal, model.backend, requires_grad=True)
    features = case.front_ends[0](signal)
    prediction = model(features)
    loss = set_loss(prediction, model.targets(case.poses))
    flat, dsignal = np.zeros_like(model.parameters.values), np.zeros_like(case.signal)
    backward(loss, {**model.parameters.views(flat), signal: dsignal})

    their_signal = torch.tensor(case.signal, requires_grad=True)
    their_features = case.front_ends[1](their_signal)
    their_prediction = port(their_features)
    their_loss = torch_port.set_loss(*their_prediction, port.targets(torch.tensor(case.poses)))
    their_loss.backward()

    theirs = [*their_features, *their_prediction, their_loss]
    for index, ours in enumerate([*features, *prediction, loss]):
        agree(ours.data, theirs[index], f"output {index}")
    agree(dsignal, their_signal.grad, "signal")
    gradients = torch_port.renamed(model.parameters.unpack(flat))
    assert gradients.keys() == dict(port.named_parameters()).keys()
    for name, parameter in port.named_parameters():
        agree(gradients[name].numpy(), parameter.grad, name)


@pytest.mark.parametrize("name", CASES)
def test_values_loss_and_all_gradients(name):
    assert_losses_and_gradients_agree(build(name))


def test_a_batch_with_nobody_in_it():
    case = build("tiny")
    case.poses[:] = np.nan
    assert_losses_and_gradients_agree(case)


def test_the_port_has_the_papers_size():
    port = torch_port.SoundMHPE(torch_port.Sizes())
    assert sum(parameter.numel() for parameter in port.parameters()) == 6_090_304


def test_predictor_gives_metres_and_confidences():
    case = build("tiny")
    features = case.front_ends[1](torch.tensor(case.signal))
    poses, logits = case.port(features)
    from_audio = Predictor.from_audio(case.model)
    for estimate in (
        from_audio(case.signal),
        Predictor.from_features(case.model)(*(x.numpy() for x in features)),
    ):
        agree(estimate.poses, case.port.metres(poses))
        agree(estimate.confidences, logits.sigmoid())
    agree(from_audio(case.signal[2:3]).poses, case.port.metres(poses[2:3]))


@pytest.mark.parametrize("resident", [True, False])
def test_training_steps(resident):
    case = build("tiny")
    model, port, sizes = case.model, case.port, case.port.sizes
    model.backend = replace(model.backend, kernels={fits: lambda size: resident})
    random = np.random.default_rng(2)
    frames = 48
    features = tuple(
        random.normal(size=(frames // span, sizes.channels, bands))
        for span, bands in zip(sizes.spans, sizes.bands, strict=True)
    )
    poses = random.normal(size=(frames, 3, sizes.joints, 3))
    poses[:24, 0] = poses[36:, 1:] = poses[::3, :, 2] = np.nan
    feed = Feed(Dataset(model.layout, features, poses, (Take("a", "a", 0, frames, 3),)), model)
    assert feed.resident == resident

    # The key bias has no gradient but rounding noise, which the usual ε would amplify.
    settings = AdamWSettings(weight_decay=0.1, epsilon=1e-4)
    step = training_step(model, AdamW(model.parameters, settings), feed)
    optimiser = torch.optim.AdamW(port.parameters(), weight_decay=0.1, eps=1e-4)
    for number, starts in enumerate([[0, 28, 8], [12, 12, 4], [24, 16, 20]], 1):
        rate = optimiser.param_groups[0]["lr"] = 0.01 / number
        inputs = feed.inputs(np.array(starts))
        loss, norm = step(np.array([rate, number]), np.zeros(3, np.uint32), *inputs)

        windows = [
            torch.tensor(np.stack([x[s // span : (s + 20) // span] for s in starts]))
            for x, span in zip(features, sizes.spans, strict=True)
        ]
        truth = torch.tensor(np.stack([poses[s + 13 : s + 20] for s in starts]))
        optimiser.zero_grad()
        their_loss = torch_port.set_loss(*port(windows), port.targets(truth))
        their_loss.backward()
        agree(loss, their_loss)
        agree(norm, torch.nn.utils.clip_grad_norm_(port.parameters(), 1.0))
        assert norm > 1, "the step should be clipped"
        optimiser.step()

    weights = torch_port.renamed(model.parameters.unpack(model.parameters.values))
    for name, parameter in port.named_parameters():
        agree(weights[name].numpy(), parameter, name)
