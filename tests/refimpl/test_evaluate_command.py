import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from soundmhpe import refimpl
from soundmhpe.refimpl.cli import main

LAYOUT = refimpl.Layout(refimpl.AMP_SKELETON, 20, 4, (refimpl.Scale(1, 8),), 8000)
CONFIG = refimpl.ModelConfig(16, 1, 1, slots=2, heads=2, ffn_width=16)


@pytest.fixture(autouse=True)
def trained(tmp_path, monkeypatch):
    """A checkpoint trained on groups A and C, and the data."""
    monkeypatch.chdir(tmp_path)
    random, manifest = np.random.default_rng(0), "format = 1\n"
    for group in "ABC":
        soundfile.write(f"{group}.wav", random.normal(0, 0.1, (16_000, 4)), 8000)
        np.savez(f"{group}.npz", poses=random.uniform(0, 1.7, (40, 21, 3)), fps=20)
        manifest += f'[[take]]\naudio = "{group}.wav"\nposes = "{group}.npz"\ngroup = "{group}"\n'
        manifest += 'ambisonics = "ambix"\nsync = "aligned"\n'
    Path("manifest.toml").write_text(manifest)
    data = refimpl.open_dataset(tmp_path, LAYOUT, refimpl.open_device("reference"))
    schedule, path = refimpl.Schedule(steps=1, batch=2), Path("model.npz")
    return refimpl.train(data.split("B")[0], CONFIG, schedule, checkpoint=path).model, data


def score(capsys, *arguments):
    main(["evaluate", "model.npz", ".", "--device", "reference", "--json", "out.json", *arguments])
    return json.loads(Path("out.json").read_text()), capsys.readouterr().out


def test_the_held_out_group_is_the_default(trained, capsys):
    (model, data), (metrics, printed) = trained, score(capsys)
    assert metrics == refimpl.evaluate(model, data.split("B")[1]) | {"held_out": True}
    assert "group B; 0.0 min; held out" in printed
    assert f"{metrics['mpjpe_mm']:.1f} mm" in printed


def test_a_training_group_is_called_one(capsys):
    metrics, printed = score(capsys, "--group", "C")
    assert (metrics["test_groups"], metrics["held_out"]) == (["C"], False)
    assert "TRAINED ON" in printed


def test_what_a_model_learnt_before_it_was_fine_tuned_counts(trained, capsys):
    model, data = trained
    for _ in range(2):
        schedule = refimpl.Schedule(steps=1, batch=2)
        model = refimpl.train(data.split("C")[0], CONFIG, schedule, init=model).model
        refimpl.save_checkpoint("model.npz", model)
        model = refimpl.load_model("model.npz")
    assert score(capsys, "--group", "C")[0]["held_out"] is False


def test_other_data_is_not_called_unseen(capsys):
    np.savez("A.npz", poses=np.random.default_rng(1).uniform(0, 1.7, (40, 21, 3)), fps=20)
    metrics, printed = score(capsys)
    assert (metrics["test_groups"], metrics["held_out"]) == (["A", "B", "C"], None)
    assert "NOT KNOWN to be unseen" in printed


def test_an_unknown_group(capsys):
    with pytest.raises(SystemExit, match="2"):
        score(capsys, "--group", "D")
    assert "one of A, B, C" in capsys.readouterr().err
    assert not Path("out.json").exists()
