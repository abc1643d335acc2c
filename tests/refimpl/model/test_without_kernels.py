"""A model with an operation that has no kernel: where it runs, and who refuses it."""

from dataclasses import replace

import numpy as np
import pytest
from emulator import emulated_backend
from toy import CONFIG, LAYOUT, toy_data

from soundmhpe.autograd import REFERENCE, Tensor, ops
from soundmhpe.autograd.runtime import record
from soundmhpe.kernels import cuda
from soundmhpe.refimpl import SoundMHPE, UserError, open_device
from soundmhpe.refimpl.selftest.training import Training
from soundmhpe.refimpl.variants.architectures import ARCHITECTURES


class Gated(SoundMHPE):
    def forward(self, standardised, seeds):
        tokens = self.encoder(standardised, seeds)
        return self.decoder(ops.softmax(tokens) * tokens[:, ::-1] / 2, seeds)


@pytest.fixture
def a_gpu(monkeypatch):
    backend = emulated_backend("bf16")
    monkeypatch.setattr(cuda, "gpu_backend", lambda _: backend)
    return backend


@pytest.mark.slow
def test_it_trains_on_the_cpu_as_on_the_reference(monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "soundmhpe", Gated)
    runs = [Training(backend, CONFIG, toy_data()) for backend in (open_device("cpu"), REFERENCE)]
    losses = [[run.step([0, 4])[0] for _ in range(3)] for run in runs]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4) and losses[0][2] < losses[0][0]


def test_the_gpu_refuses_it_by_name_and_auto_takes_the_cpu(a_gpu, caplog):
    with pytest.raises(UserError, match=r"softmax.*--device cpu"):
        Gated(CONFIG, LAYOUT, backend=open_device("gpu"))
    model = Gated(CONFIG, LAYOUT, backend=open_device("auto"), seed=3)
    assert model.backend is open_device("cpu") and "softmax" in caplog.text
    assert np.array_equal(model.parameters.values, Gated(CONFIG, LAYOUT, seed=3).parameters.values)
    dropping = replace(CONFIG, dropout=0.1)
    assert SoundMHPE(dropping, LAYOUT, backend=open_device("auto")).backend.name == "gpu"


def test_a_number_in_a_recorded_step_is_there_in_each_replay(a_gpu):
    step = a_gpu.implementation(record)(lambda x: ((1 - Tensor(x, a_gpu) * 2).mean().data,))
    assert [step(np.full(4, value, np.float32))[0] for value in (1, 2, 3)] == [-1, -3, -5]
