"""What a model refuses: sizes past their limits, too few weights, and integer samples."""

from dataclasses import replace

import numpy as np
import pytest
from toy import CONFIG, LAYOUT

from soundmhpe.refimpl import AMP_LAYOUT, ModelConfig, Predictor, SoundMHPE, UserError, open_device


@pytest.mark.parametrize(("name", "most"), [("ffn_width", 100_000), ("decoder_blocks", 1000)])
def test_a_size_is_refused_just_past_its_limits(name, most):
    for allowed, refused in ((1, 0), (most, most + 1)):
        assert getattr(ModelConfig(**{name: allowed}), name) == allowed
        with pytest.raises(UserError, match=name):
            ModelConfig(**{name: refused})


def test_stored_weights_make_a_model_unless_they_are_far_too_few():
    source, backend = SoundMHPE(CONFIG, LAYOUT, seed=1), open_device("reference", "float64")
    weights = source.parameters.unpack(source.parameters.values)
    model = SoundMHPE.with_weights(CONFIG, LAYOUT, source.statistics, weights, backend)
    assert np.array_equal(model.parameters.values, source.parameters.values)
    assert model.backend is backend and model.statistics is source.statistics
    with pytest.raises(UserError, match="more weights"):
        SoundMHPE.with_weights(replace(CONFIG, width=2**16), LAYOUT, source.statistics, weights)


def test_integers_are_refused_as_samples_but_not_as_features():
    model = SoundMHPE(CONFIG, AMP_LAYOUT)
    from_audio, from_features = Predictor.from_audio(model), Predictor.from_features(model)
    with pytest.raises(UserError, match="int16"):
        from_audio(np.ones((1, *from_audio.shapes[0]), np.int16))
    ones = [np.ones((1, *shape), np.int16) for shape in from_features.shapes]
    assert np.array_equal(from_features(*ones).poses, from_features(*map(np.float32, ones)).poses)
