"""The benchmark compares like with like."""

from dataclasses import replace

import numpy as np
import pytest

from soundmhpe.refimpl.model.config import ModelConfig

torch = pytest.importorskip("torch")

import torch_model  # noqa: E402
import torch_port  # noqa: E402
from contender import disagreement  # noqa: E402
from librosa_peer import Librosa  # noqa: E402
from ours import Ours  # noqa: E402
from torch_peer import PyTorch  # noqa: E402
from workload import PEOPLE, Workload  # noqa: E402

CONFIG = ModelConfig(width=14, heads=2, ffn_width=11, slots=5, frames_in=12, frames_out=6)
WORKLOAD = Workload("reference", "float32", CONFIG, windows=4, seconds=1)
ONEDNN = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


def mode(words):
    return frozenset(words.split())


def batch():
    poses = np.random.default_rng(0).normal(size=(4, 6, PEOPLE, 21, 3)).astype(np.float32)
    poses[0] = poses[1, :, :2] = poses[2, :, 1] = poses[3, :4, :, 7] = np.nan
    return [torch.tensor(x) for x in WORKLOAD.features()], torch.tensor(poses)


def results(side, job):
    call = getattr(side, job)()
    return [[side.fetch(array) for array in call()] for _ in range(2)]


@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize("words", ["", "masks", "bmm", "bmm masks", "shared", "pruned shared"])
def test_fast_modes_give_the_plain_ports_loss_and_gradients(words, blocks):
    model = replace(WORKLOAD, config=replace(CONFIG, decoder_blocks=blocks)).model()
    plain = torch_model.port_of(model).double()
    fast = torch_model.Network(torch_model.port_of(model), mode(words)).double()
    features, poses = batch()
    features, poses = [x.double() for x in features], poses.double()
    found = []
    for port, loss in (
        (plain, torch_port.set_loss(*plain(features), plain.targets(poses))),
        (fast.port, fast.loss(features, poses)),
    ):
        loss.backward()
        norm = torch.nn.utils.get_total_norm([x.grad for x in port.parameters()])
        tensors = loss, norm, port.encoder.positions.grad, port.decoder.times.grad
        found.append([[x.detach().numpy() for x in tensors]])
    assert disagreement(*found) < 1e-12


@pytest.mark.parametrize(
    ("side", "job", "words"),
    [
        (PyTorch, "step", ""),
        pytest.param(PyTorch, "step", "onednn pruned shared", marks=ONEDNN),
        (PyTorch, "forward", "shared"),
        pytest.param(PyTorch, "waveform", "onednn rfft", marks=ONEDNN),
        (PyTorch, "log_mel", ""),
        (PyTorch, "log_mel", "bands rfft"),
        (Librosa, "log_mel", ""),
    ],
)
def test_peers_do_our_jobs(side, job, words):
    theirs = results(side(WORKLOAD, mode(words)), job)
    assert disagreement(theirs, results(Ours(WORKLOAD), job)) < 1e-5


@pytest.mark.parametrize("wrong", [[1, 2.1], [1, np.nan], [[1, 2]]])
def test_a_wrong_result_is_a_disagreement(wrong):
    right = np.array([1.0, 2.0])
    assert not disagreement([[right, np.array(wrong)]], [[right, right]]) < 0.01
