"""Each kind of features, from a tensor, from an array and inside a prediction."""

from dataclasses import replace

import numpy as np
import pytest
from toy import CONFIG

from soundmhpe.autograd import REFERENCE, Tensor, ops
from soundmhpe.refimpl import Predictor, SoundMHPE
from soundmhpe.refimpl.features.echoes import echo_profiles
from soundmhpe.refimpl.layout import audio_layout
from soundmhpe.refimpl.spectrogram import features_of

AUDIO = np.random.default_rng(0).standard_normal((1, 4, 9600), np.float32)
LAYOUTS = {
    "log-mel": audio_layout((0.25, 0.5)),
    "intensity": audio_layout((0.25,), "intensity"),
    "echoes": audio_layout((4,), "echoes"),
}


def expected_features(name):
    if name == "echoes":
        return [echo_profiles(AUDIO)]
    operations = [ops.log_mel, ops.mel_intensity] if name == "intensity" else [ops.log_mel]
    return [
        np.concatenate([each(Tensor(AUDIO), scale=scale).data for each in operations], axis=2)
        for scale in LAYOUTS[name].mel_scales
    ]


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_way_gives_the_features_that_the_layout_names(name):
    layout, expected, backend = LAYOUTS[name], expected_features(name), replace(REFERENCE)
    tensors = [layout.transform(Tensor(AUDIO, backend), scale) for scale in layout.mel_scales]
    assert all(x.backend is backend for x in tensors)
    arrays = features_of(AUDIO[0].astype(float), layout, backend)
    for tensor, array, right in zip(tensors, arrays, expected, strict=True):
        np.testing.assert_array_equal(tensor.data, right, strict=True)
        np.testing.assert_allclose(array, right[0], atol=1e-3, strict=True)

    model = SoundMHPE(CONFIG, layout)
    heard, given = Predictor.from_audio(model)(AUDIO), Predictor.from_features(model)(*expected)
    assert np.array_equal(heard.poses, given.poses)
