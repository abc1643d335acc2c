"""The walkthrough's sums. test_commands.py runs it from end to end."""

import manual
import numpy as np
import pytest
import toy
import walkthrough

from soundmhpe.refimpl import AMP_LAYOUT, PRESETS, SoundMHPE, UserError, save_checkpoint


@pytest.fixture
def lesson(monkeypatch):
    monkeypatch.setattr(walkthrough.lesson, "draw_matching", lambda *_: None)
    monkeypatch.setattr(walkthrough.lesson, "draw_sensitivity", lambda *_: None)
    random = np.random.default_rng(0)
    features = [random.normal(size=(1, s.rows(4), 4, s.width)) for s in AMP_LAYOUT.scales]
    model = walkthrough.in_float64(SoundMHPE(PRESETS["quick"].model))
    return model, features, random.normal(size=(1, 4, 2, 21, 3))


def test_the_gradient_by_hand_is_the_engines_and_the_model_is_left_as_it_was(lesson, tmp_path):
    before = lesson[0].parameters.working.copy()
    slots = walkthrough.pair_up(*lesson, tmp_path)
    by_hand, by_engine, by_nudging = walkthrough.one_gradient(*lesson, slots)
    assert abs(by_hand) > 1e-3
    assert by_engine == pytest.approx(by_hand, rel=1e-12)
    assert by_nudging == pytest.approx(by_hand, rel=1e-6)
    assert np.array_equal(lesson[0].parameters.working, before)


def test_the_gradient_is_that_of_the_left_hands_height_in_millimetres(
    lesson, monkeypatch, tmp_path
):
    model, features, _ = lesson
    drawn = []
    monkeypatch.setattr(walkthrough.lesson, "draw_sensitivity", lambda _, x, __: drawn.extend(x))
    foretold, found = walkthrough.hand_gradient(model, features, 2, tmp_path)
    assert found == pytest.approx(foretold, rel=1e-3)

    predict = walkthrough.refimpl.Predictor.from_features(model)
    before = predict(*features).poses
    features[1][0, 1, 3, 100] += 1e-6
    rise = (predict(*features).poses - before)[0, 2, -1, 8, 2]  # the left hand is joint 8
    assert drawn[1][1, 3, 100] == pytest.approx(1000 * rise / 1e-6, rel=1e-4)


def test_another_sensors_checkpoint_is_refused(tmp_path):
    save_checkpoint(tmp_path / "toy.npz", SoundMHPE(toy.CONFIG, toy.LAYOUT))
    with pytest.raises(UserError, match="not the paper's network"):
        walkthrough.load(tmp_path / "toy.npz")


def test_the_lesson_has_the_scripts_steps_and_pictures():
    script, page = manual.read("examples/walkthrough.py"), manual.read("docs/walkthrough.md")
    assert script.count('    heading("') == page.count("\n## ") - 1 == 8
    pictures = [target for _, target in manual.links(page) if target.endswith(".png")]
    assert len(pictures) == script.count('.png"')
    assert all(f'"{target.removeprefix("pictures/")}"' in script for target in pictures)
