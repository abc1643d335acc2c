"""What the model asks of a backend, seen by one that computes with NumPy and takes notes."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from toy import CONFIG

from soundmhpe.autograd import Backend, Tensor, ops, runtime
from soundmhpe.refimpl import Predictor, SoundMHPE
from soundmhpe.refimpl.layout import audio_layout
from soundmhpe.refimpl.spectrogram import features_of

AUDIO = np.random.default_rng(0).standard_normal((2, 4, 9600))
LOG_MEL, ECHOES = audio_layout((1,)), audio_layout((4,), "echoes")
OTHER_MODULE = SimpleNamespace(asarray=np.asarray, zeros=np.zeros)
NOTED = {
    "log_mel": ops.log_mel.definition,
    "standardise": ops.standardise.definition,
    "map_shards": runtime.map_shards,
    "record": runtime.record,
    "to_host": runtime.to_host,
}


def watched(layout):
    """A model, and the arguments of each call that reaches its backend's kernels."""
    calls = defaultdict(list)

    def noting(name):
        def kernel(*arguments, **settings):
            calls[name].append((*arguments, *settings.values()))
            return NOTED[name](*arguments, **settings)

        return kernel

    kernels = {definition: noting(name) for name, definition in NOTED.items()}
    backend = Backend("watched", np.dtype(np.float32), OTHER_MODULE, kernels)
    return SoundMHPE(CONFIG, layout, backend=backend), calls


def test_a_prediction_runs_on_the_device_in_its_precision_and_is_recorded_once_a_size():
    model, calls = watched(LOG_MEL)
    predict = Predictor.from_audio(model)
    for audio in (AUDIO, AUDIO[:1], AUDIO):
        predict(audio)
    assert len(calls["record"]) == 2
    assert [call[1:] for call in calls["map_shards"]] == [(n, model.window_size) for n in (2, 1, 2)]
    assert [call[0].dtype for call in calls["log_mel"]] == [np.float32] * 3
    assert {array.dtype for call in calls["standardise"] for array in call[:3]} == {np.dtype("f4")}


def test_given_features_and_targets_are_standardised_on_the_device():
    model, calls = watched(LOG_MEL)
    Predictor.from_features(model)(np.ones((1, 4, 4, 128)))
    model.targets(np.ones((1, 2, 1, 21, 3), np.float32))
    assert len(calls["standardise"]) == 2


def test_echoes_are_made_before_anything_is_sent_to_the_device():
    """A recorded step may read nothing back."""
    model, calls = watched(ECHOES)
    Predictor.from_audio(model)(AUDIO[:1])
    features_of(AUDIO[:1], ECHOES, model.backend)
    assert [array.shape for (array,) in calls["to_host"]] == [(1, 3, 2, 63), (1, 3)]


def test_echoes_of_a_tensor_have_its_type():
    model, _ = watched(ECHOES)
    assert model.front_end(Tensor(AUDIO[:1], model.backend))[0].data.dtype == np.float64


@pytest.mark.parametrize(("module", "together"), [(np, True), (OTHER_MODULE, False)])
def test_threads_make_features_together_on_the_host_but_take_turns_on_a_gpu(module, together):
    meeting, met = threading.Barrier(2), []

    def kernel(audio, *, scale):
        try:
            meeting.wait(10 if together else 0.02)
            met.append(True)
        except threading.BrokenBarrierError:
            met.append(False)
        return audio, None

    backend = Backend("test", np.dtype(np.float32), module, {ops.log_mel.definition: kernel})
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda audio: features_of(audio, LOG_MEL, backend), AUDIO))
    assert met == [together] * 2
