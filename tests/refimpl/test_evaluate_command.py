import json
import shutil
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
        manifest += 'ambisonics = "ambix"\nsync = "aligned"\naccept = ["probe", "bones"]\n'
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


def edit(old, new):
    Path("manifest.toml").write_text(Path("manifest.toml").read_text().replace(old, new))


def test_takes_are_known_by_their_content(capsys):
    for suffix in ("wav", "npz"):
        Path(f"C.{suffix}").rename(f"new.{suffix}")
    edit('"C.', '"new.')
    edit('group = "C"', 'group = "D"\ntrim = [0.5, 2]')
    metrics, _ = score(capsys)
    assert (metrics["test_groups"], metrics["held_out"]) == (["B"], True)
    assert score(capsys, "--group", "D", "--overwrite")[0]["held_out"] is False


def test_a_training_take_in_the_test_group_is_not_held_out(capsys):
    shutil.copy("A.npz", "B.npz")
    with pytest.raises(SystemExit, match="2"):
        score(capsys)
    edit('"bones"', '"bones", "copy"')
    assert score(capsys, "--group", "B")[0]["held_out"] is False


@pytest.mark.parametrize(("replaced", "scored"), [("A", ["A", "B"]), ("AC", ["A", "B", "C"])])
def test_other_takes_are_not_called_unseen(capsys, replaced, scored):
    random = np.random.default_rng(1)
    for group in replaced:
        soundfile.write(f"{group}.wav", random.normal(0, 0.1, (16_000, 4)), 8000)
        np.savez(f"{group}.npz", poses=random.uniform(0, 1.7, (40, 21, 3)), fps=20)
    metrics, printed = score(capsys)
    assert (metrics["test_groups"], metrics["held_out"]) == (scored, None)
    assert "NOT KNOWN" in printed


def test_an_unknown_group(capsys):
    with pytest.raises(SystemExit, match="2"):
        score(capsys, "--group", "D")
    assert "one of A, B, C" in capsys.readouterr().err
    assert not Path("out.json").exists()
