"""The walkthrough's sums. test_commands.py runs it from end to end."""

import numpy as np
import pytest
import toy
import walkthrough

from soundmhpe.refimpl import AMP_LAYOUT, PRESETS, SoundMHPE, UserError, save_checkpoint


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setattr(walkthrough.pictures, "draw_matching", lambda *_: None)
    monkeypatch.setattr(walkthrough.pictures, "draw_shares", lambda *_: None)
    random = np.random.default_rng(0)
    features = [random.normal(size=(1, s.rows(4), 4, s.width)) for s in AMP_LAYOUT.scales]
    model = walkthrough.in_float64(SoundMHPE(PRESETS["quick"].model))
    return model, features, random.normal(size=(1, 4, 2, 21, 3))


def test_the_gradient_by_hand_is_the_engines_and_the_model_is_left_as_it_was(example, tmp_path):
    before = example[0].parameters.working.copy()
    slots = walkthrough.match_slots(*example, tmp_path)
    by_hand, by_engine, by_nudging = walkthrough.one_gradient(*example, slots)
    assert abs(by_hand) > 1e-3
    assert by_engine == pytest.approx(by_hand, rel=1e-12)
    assert by_nudging == pytest.approx(by_hand, rel=1e-6)
    assert np.array_equal(example[0].parameters.working, before)


def test_the_gradient_is_that_of_the_left_hands_height_in_millimetres(
    example, monkeypatch, tmp_path
):
    model, features, _ = example
    drawn = []
    monkeypatch.setattr(walkthrough.pictures, "draw_shares", lambda _, __, x: drawn.extend(x))
    predicted, found = walkthrough.hand_gradient(model, features, 2, tmp_path)
    assert found == pytest.approx(predicted, rel=1e-3)

    predict = walkthrough.refimpl.Predictor.from_features(model)
    before = predict(*features).poses
    features[1][0, 1, 3, 100] += 1e-6
    rise = (predict(*features).poses - before)[0, 2, -1, 8, 2]  # the left hand is joint 8
    assert drawn[1][1, 3, 100] == pytest.approx(1000 * abs(rise) / 1e-6, rel=1e-4)


def test_another_sensors_checkpoint_is_refused(tmp_path):
    save_checkpoint(tmp_path / "toy.npz", SoundMHPE(toy.CONFIG, toy.LAYOUT))
    with pytest.raises(UserError, match="not the paper's network"):
        walkthrough.load(tmp_path / "toy.npz")
