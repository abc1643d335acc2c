import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from soundmhpe import refimpl
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.devices import why_no_gpu
from soundmhpe.refimpl.training.folds import find_group
from soundmhpe.refimpl.views import animation

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = ["--device", "cpu", "--minutes", "0.2", "--steps", "2"]
METRICS = {"mpjpe_mm", "root_mpjpe_mm", "pa_mpjpe_mm", "pckh", "precision", "recall"}
without_gpu = pytest.mark.skipif(why_no_gpu() is None, reason="a GPU is usable")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(animation, "FRAMES", 8)


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["train", *arguments])
    assert stop.value.code == 2
    return capsys.readouterr().err


def metrics_in(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_the_example_gives_the_commands_bits_and_overwrites_nothing(monkeypatch, capsys):
    run_example(monkeypatch, "train_amp.py", *TINY)
    main(["train", *TINY])
    checkpoints = [Path(f"runs/{name}/checkpoint.npz") for name in ("quick", "quick-2")]
    assert checkpoints[0].read_bytes() == checkpoints[1].read_bytes()
    first = metrics_in("runs/quick")
    assert first == metrics_in("runs/quick-2") and first["simulated"]
    assert all(part.keys() >= METRICS for part in (first, *first["controls"].values()))
    assert "simulated audio" in capsys.readouterr().out

    assert "holds a run already" in refusal(capsys, *TINY, "--out", "runs/quick")
    assert "started with --seed 0" in refusal(capsys, "--resume", "--seed", "1")
    Path("runs/quick-2/metrics.json").unlink()
    assert "with --variant soundmhpe" in refusal(capsys, "--resume", "--variant", "no-tpd")
    assert main(["train", "--resume", "--device", "cpu"]) == 0
    assert metrics_in("runs/quick-2") == first
    version_1 = dict.fromkeys(["data", "cache", "fold", "init", "motion"])
    version_1 |= {"preset": "quick", "steps": 2, "seed": 0, "minutes": 0.2, "placement": "marks"}
    stored = {"format": "soundmhpe-run", "version": 1, "options": version_1}
    Path("runs/quick-2/run.json").write_text(json.dumps(stored))
    assert "--init runs/quick-2/checkpoint.npz" in refusal(capsys, "--resume")


def test_a_variant_is_remembered_and_a_checkpoint_brings_its_own(capsys, monkeypatch):
    monkeypatch.setattr(animation, "draw_animation", lambda *_: None)
    main(["train", *TINY, "--variant", "no-ame"])
    init = ["--init", "runs/quick-no-ame/checkpoint.npz"]
    assert "is the variant no-ame, not yan" in refusal(capsys, *TINY, *init, "--variant", "yan")
    main(["train", *TINY, *init, "--out", "tuned"])
    tuned = refimpl.load_model("tuned/checkpoint.npz")
    assert len(tuned.layout.scales) == 1 and not tuned.config.grouped_encoder
    stored = json.loads(Path("tuned/run.json").read_text())
    assert (stored["version"], stored["options"]["variant"]) == (3, "no-ame")


def test_a_simulated_folder_trains_as_the_simulation_does_and_can_be_fine_tuned_on(capsys):
    main(["simulate", "set", "--minutes", "0.2", "--take-seconds", "1.2"])
    on_disk = ["train", "--device", "cpu", "--data", "set", "--steps", "2"]
    main([*on_disk, "--fold", "B", "--out", "disk"])
    main(["train", *TINY, "--fold", "1", "--out", "memory"])
    disk, memory = metrics_in("disk"), metrics_in("memory")
    assert disk["test_groups"] == ["B"] and disk["simulated"]
    assert disk["mpjpe_mm"] == pytest.approx(memory["mpjpe_mm"], rel=1e-3)

    assert "trained on group A" in refusal(capsys, *on_disk[1:], "--init", "memory/checkpoint.npz")
    main([*on_disk, "--init", "memory/checkpoint.npz", "--fold=B", "--seed=9", "--out", "tuned"])
    start, tuned = (np.load(f"{run}/checkpoint.npz") for run in ("memory", "tuned"))
    assert 0 < np.abs(tuned["weights/decoder.slots"] - start["weights/decoder.slots"]).max() < 0.01
    Path("memory").rename("moved")
    assert "missing" in refusal(capsys, "--resume", "--out", "tuned", "--data", "missing")
    assert main(["train", "--resume", "--out", "tuned", "--device", "cpu"]) == 0


def test_folds_go_by_name_alone_where_the_names_are_numbers():
    assert [find_group(fold, ["x", "y"]) for fold in (None, "1", "y")] == ["x", "y", "y"]
    assert find_group("1", ["1", "2"]) == "1"
    with pytest.raises(refimpl.UserError, match="no fold 0"):
        find_group("0", ["1", "2"])


def test_files_that_are_not_an_unfinished_runs_are_left_alone(capsys):
    Path("run.json").write_text("{}")
    assert "run.json" in refusal(capsys, *TINY, "--out", ".")
    assert Path("run.json").read_text() == "{}"
    Path("metrics.json").write_text("{}")
    with (
        pytest.raises(refimpl.UserError, match="finished"),
        refimpl.claim_folder(Path(), resume=True),
    ):
        pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fold", "7"], "no fold 7"),
        (["--steps", "0"], "at least 1"),
        (["--minutes", "nan"], "minutes"),
        (["--data", "missing"], "missing"),
        (["--data", ".", "--placement", "free"], "cannot go with --data"),
        (["--resume"], "no run to resume"),
        (["--init", "missing.npz"], "missing.npz"),
        (["--device", "cpu", "--precision", "bf16"], "float32"),
    ],
)
def test_bad_options_are_named(capsys, arguments, message):
    assert message in refusal(capsys, *arguments)
    assert not list(Path().glob("runs/*"))


def test_two_runs_cannot_share_a_folder(capsys):
    with refimpl.claim_folder(Path("busy")):
        assert "another run is using busy" in refusal(capsys, *TINY, "--out", "busy")


@without_gpu
def test_the_gpu_is_never_silently_replaced(capsys):
    message = refusal(capsys, "--device", "gpu")
    assert why_no_gpu() in message and "--device cpu" in message
    with pytest.raises(SystemExit):
        main(["train", "--steps", "0"])
    assert "auto found no usable GPU" in capsys.readouterr().out


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "soundmhpe.refimpl.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout and "argparse" in result.stderr and "numpy" not in result.stderr


def test_every_public_name_exists():
    assert (
        all(getattr(refimpl, name) is not None for name in dir(refimpl)) and len(dir(refimpl)) > 20
    )


@pytest.mark.slow
def test_the_radar_example_beats_ridge_regression_within_300_steps(monkeypatch, real_data):
    arguments = "--data", real_data / "mars", "--out", "radar", "--steps", 300
    run_example(monkeypatch, "train_radar.py", *arguments)
    metrics = metrics_in("radar")
    assert metrics["mpjpe_mm"] < 160 and not metrics["simulated"]
    assert metrics["controls"]["mean_pose"]["mpjpe_mm"] == pytest.approx(233, abs=1)
