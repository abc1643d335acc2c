"""`soundmhpe experiments`, on tiny grids."""

import csv
import json
import shlex
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from soundmhpe.autograd import REFERENCE
from soundmhpe.refimpl import PRESETS, VARIANTS
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.evaluation.scores import NAMES
from soundmhpe.refimpl.experiments import worker
from soundmhpe.refimpl.training import folds
from soundmhpe.refimpl.training.folder import hold_folder
from soundmhpe.refimpl.training.recipe import Recipe
from soundmhpe.refimpl.views import animation, loss_curve

TINY = ["--device", "cpu", "--minutes", "0.18", "--steps", "2"]
GRID = ["experiments", "--out", "grid", *TINY]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(animation, "draw_animation", lambda *_: None)
    monkeypatch.setattr(loss_curve, "draw_loss_curve", lambda *_, **__: None)


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 2
    return capsys.readouterr().err


def read(path):
    return json.loads(Path(path).read_text())


def table(name):
    with Path(f"grid/tables/{name}.csv").open(encoding="utf-8") as file:
        return {row["row"]: row for row in csv.DictReader(file)}


def stamps():
    return {path: path.stat().st_mtime_ns for path in Path("grid").glob("*/fold-*/[!.]*")}


def pretend(variant, number, error, seconds=None, **options):
    """A finished run in which every metric is `error`."""

    def scores(value):
        by_people = {str(n): dict.fromkeys(NAMES, value + n) for n in (1, 3)}
        return dict.fromkeys(NAMES, value) | {"by_people": by_people}

    controls = {"mean_pose": scores(500), "shuffled_signal": scores(600)}
    about = {"controls": controls, "simulated": True, "test_groups": ["ABC"[number]], "steps": 9}
    with hold_folder(Path("grid", variant, f"fold-{number}")) as folder:
        folder.write_options(
            asdict(Recipe.new("quick", variant, fold="ABC"[number], **options)), REFERENCE
        )
        folder.write_json("metrics.json", scores(error) | about)
        folder.write_json("timing.json", {"steps": 9, "seconds": seconds})


def test_a_grid_simulates_once_gives_trains_figures_and_skips_what_is_done(monkeypatch, capsys):
    # Two of a group's three takes are tested on, so the folds differ in what they need.
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], test_minutes=0.04))
    simulated, simulate = [], folds.simulated_dataset

    def counted(plans, *rest):
        simulated.append(("unseen" if plans[0].lab.partitions else "usual", len(plans)))
        return simulate(plans, *rest)

    monkeypatch.setattr(folds, "simulated_dataset", counted)
    command = [*GRID, "--variants", "no-tpd", "soundmhpe", "--folds", "A", "1"]
    with hold_folder(Path("grid/soundmhpe/fold-0")):
        main(command)
    assert "Other processes hold 1 of the runs" in capsys.readouterr().out
    assert simulated == [("usual", 9), ("unseen", 4)]
    assert table("components")["soundmhpe"]["test_groups"] == "B"
    assert Path("grid/soundmhpe/fold-1/attention.png").exists()

    main(["train", *TINY, "--variant", "no-tpd", "--fold", "B", "--out", "alone"])
    metrics, unseen = (read(f"grid/no-tpd/fold-1/{n}.json") for n in ("metrics", "unseen-room"))
    assert read("alone/metrics.json") == metrics and metrics["windows"] == 12
    assert unseen["controls"]["mean_pose"] == metrics["controls"]["mean_pose"]
    assert unseen["mpjpe_mm"] != metrics["mpjpe_mm"]

    before, simulated[:] = stamps(), []
    Path("grid/no-tpd/fold-0/unseen-room.json").unlink()
    main([*GRID, "--variants", "no-tpd", "--folds", "A", "B"])
    assert simulated == [("unseen", 2)]
    assert [path.name for path, at in stamps().items() if at != before[path]] == [
        "unseen-room.json"
    ]
    for other in (["--seed", "1"], ["--steps", "3"], ["--placement", "free"]):
        assert f"now has {' '.join(other)}" in refusal(capsys, *GRID, *other, "--variants", "yan")


def test_the_tables_hold_means_spreads_controls_and_the_papers_figures_apart(capsys):
    assert "no run" in refusal(capsys, "experiments", "--out", "grid", "--tables")
    for number, error in enumerate([100, 110, 150]):
        pretend("soundmhpe", number, error, seconds=2 + number)
    pretend("yan", 1, 130)
    main(["experiments", "--out", "grid", "--tables"])

    ours, yan = table("comparison")["soundmhpe"], table("comparison")["yan"]
    assert (float(ours["mpjpe_mm"]), float(ours["training_seconds"])) == (120, 3)
    assert float(ours["mpjpe_mm_sd"]) == pytest.approx(700**0.5)
    assert (ours["paper_mpjpe_mm"], ours["simulated"]) == ("106.5", "True")
    assert (yan["test_groups"], yan["mpjpe_mm_sd"], yan["training_seconds"]) == ("B", "", "")
    assert table("comparison")["control: mean pose"]["mpjpe_mm"] == "500.0"
    three = table("people")["yan, 3 people"]
    assert (three["mpjpe_mm"], three["paper_mpjpe_mm"], three["paper_pckh"]) == (
        "133.0",
        "122.4",
        "",
    )
    assert not Path("grid/tables/windows.csv").exists()
    page = Path("grid/tables/tables.md").read_text("utf-8")
    assert "| soundmhpe | A, B, C | 120.0 ± 26.5 |" in page
    assert "| unknown | 119.9 / 69.7 / 0.36 |" in page and page.count("(simulated audio)") == 2

    edited = Path("grid/yan/fold-1/metrics.json")
    edited.write_text(json.dumps(read(edited) | {"pckh": "n/a"}))
    assert "no usable pckh" in refusal(capsys, "experiments", "--out", "grid", "--tables")
    edited.unlink()
    pretend("no-ame", 0, 1, seed=5)
    assert "different options" in refusal(capsys, "experiments", "--out", "grid", "--tables")


def test_a_variant_of_ours_is_set_against_the_papers_model_on_the_same_folds(monkeypatch):
    monkeypatch.setitem(VARIANTS, "plus", VARIANTS["soundmhpe"])
    for variant, number, error in (("soundmhpe", 0, 100), ("soundmhpe", 1, 900), ("plus", 0, 60)):
        pretend(variant, number, error)
    main(["experiments", "--out", "grid", "--tables"])
    assert "`plus` is 0.60 of" in Path("grid/tables/tables.md").read_text("utf-8")
    assert "plus" in table("plus") and "plus" not in table("comparison")


@pytest.mark.slow
def test_a_run_that_was_stopped_goes_on(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    command = [*GRID, "--variants", "no-ame", "--folds", "C"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(worker, "evaluate", stop)
        main(command)
    before = stamps()
    main(command)
    kept = {path.name for path, at in stamps().items() if at == before.get(path)}
    assert kept == {"checkpoint.npz", "timing.json"}
    assert table("unseen-room")["no-ame"]["test_groups"] == "C"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--folds", "D"], "no fold D"),
        (["--steps", "0"], "at least 1"),
        (["--minutes", "-1"], "minutes"),
        (["--data", "missing"], "missing"),
        (["--data", ".", "--motion", "."], "cannot go with --data"),
        (["--motion", "missing"], "not a folder"),
    ],
)
def test_bad_options_are_named_and_leave_nothing(capsys, arguments, message):
    assert message in refusal(capsys, "experiments", *arguments)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_recordings_have_no_unseen_room_and_real_motion_can_be_added_later(real_data, capsys):
    one = ["--variants", "no-ame", "--folds", "A"]
    main(["simulate", "set", "--minutes", "0.12"])
    main(["experiments", "--data", "set", "--steps", "2", "--device", "cpu", *one])
    tables = {path.stem for path in Path("runs/experiments/tables").iterdir()}
    assert tables == {"tables", "components"}

    main([*GRID, *one])
    before = stamps()
    main([*GRID, *one, "--motion", str(real_data / "cmu")])
    assert before.items() <= stamps().items()
    real, usual = (table(name)["control: mean pose"] for name in ("real-motion", "components"))
    assert real["pa_mpjpe_mm"] != usual["pa_mpjpe_mm"]
    assert "now has --motion" in refusal(capsys, *GRID, *one, "--motion", str(real_data))


@pytest.mark.slow
def test_parallel_workers_share_one_folder_and_do_each_run_once(capsys):
    command = [*GRID, "--variants", "no-tpd", "standard-decoder", "--folds", "A", "B"]
    main([*command, "--list"])
    listed = [shlex.split(line) for line in capsys.readouterr().out.splitlines()]
    assert len(listed) == 4 and not Path("grid").exists()

    program = [sys.executable, "-m", "soundmhpe.refimpl.cli"]
    workers = [
        subprocess.Popen([*program, *arguments], stdout=subprocess.PIPE, text=True)
        for arguments in (command, command, listed[-1][1:])
    ]
    said = "".join(worker.communicate()[0] for worker in workers)
    assert [worker.returncode for worker in workers] == [0, 0, 0]
    assert said.count(": training") == said.count(": finished") == 4
    assert {row["test_groups"] for row in table("unseen-room").values()} == {"A B"}
    before = stamps()
    for arguments in listed:
        main(arguments[1:])
    assert stamps() == before
