"""Signals, full disks, damage and long runs. Each ends in the right result or a clear message."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from toy import CONFIG, toy_data
from tqdm import tqdm

from soundmhpe import refimpl
from soundmhpe.autograd import REFERENCE
from soundmhpe.refimpl import Schedule, UserError, files, open_device
from soundmhpe.refimpl.cli import main, plain_errors
from soundmhpe.refimpl.data import simulated
from soundmhpe.refimpl.training import loop
from soundmhpe.refimpl.training.checkpoint import load_checkpoint
from soundmhpe.refimpl.training.recipe import Recipe
from soundmhpe.refimpl.training.step import training_step
from soundmhpe.refimpl.views import animation, loss_curve

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full, /proc and fork")
DATA, SHORT = toy_data(12), Schedule(steps=8, batch=3, learning_rate=1e-2)
CHECKPOINT = Path("checkpoint.npz")
SIMULATE = ["simulate", "set", "--minutes", "0.05", "--take-seconds", "0.4"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(animation, "FRAMES", 2)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A data set, and the options that train on it for a step."""
    folder = tmp_path_factory.mktemp("faults") / "set"
    main(["simulate", str(folder), *SIMULATE[2:]])
    return folder, ["--device", "cpu", "--data", str(folder), "--steps", "1", "--out", "run"]


def train(schedule=SHORT, data=DATA, **options):
    options = {"checkpoint": CHECKPOINT, "progress": False} | options
    return refimpl.train(data, CONFIG, schedule, **options)


def before_steps(monkeypatch, action):
    def wrapped(*parts):
        step = training_step(*parts)
        return lambda schedule, *inputs: (action(schedule[1]), step(schedule, *inputs))[1]

    monkeypatch.setattr(loop, "training_step", wrapped)


def steps_saved(path=CHECKPOINT):
    return len(load_checkpoint(path)[1].losses)


def failure(capsys, *arguments, status=2):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    assert stop.value.code == status
    return capsys.readouterr().err


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def full(monkeypatch):
    """Files whose names are put in this set are written to a device that has no space."""
    names, partial = set(), files._partial

    def diverted(path):
        temporary = partial(path)
        if path.name in names:
            temporary.symlink_to("/dev/full")
        return temporary

    monkeypatch.setattr(files, "_partial", diverted)
    return names


@pytest.mark.slow
def test_runs_that_are_killed_or_interrupted_end_as_an_unbroken_one_does():
    script = Path(__file__).parents[1] / "support/kill_training.py"
    command = [sys.executable, script, "--kills", "4", "--signals", "KILL", "KILL", "TERM", "INT"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "4 of 4" in result.stdout, result.stdout + result.stderr


def test_ctrl_c_in_the_last_step_is_not_swallowed(monkeypatch):
    before_steps(monkeypatch, lambda step: step == 8 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train()
    assert steps_saved() == 8


def test_ctrl_c_saves_though_it_has_closed_the_pipe_to_the_log(monkeypatch):
    def closed(*_):
        raise BrokenPipeError

    def ctrl_c(step):
        if step == 3:
            monkeypatch.setattr(tqdm, "update", closed)
            signal.raise_signal(signal.SIGINT)

    before_steps(monkeypatch, ctrl_c)
    with pytest.raises(BrokenPipeError):
        train()
    assert steps_saved() == 3


def test_sigterm_tidies_up_as_ctrl_c_does(monkeypatch, capsys):
    render, calls = simulated.render_take, count()

    def terminated(plan):
        if next(calls) == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return render(plan)

    monkeypatch.setattr(simulated, "render_take", terminated)
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN)  # so that a failure spares pytest
    try:
        assert "Interrupted" in failure(capsys, *SIMULATE, status=130)
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGTERM, before)
    assert not contents()


def test_a_signal_that_lands_in_a_finaliser_is_not_lost():
    class Buffer:
        def __del__(self):
            raise KeyboardInterrupt

    with pytest.raises(SystemExit, match="130"), plain_errors():
        Buffer()
        for _ in range(2000):
            time.sleep(0.005)


def test_a_signal_that_a_library_turns_into_an_error_still_interrupts():
    with pytest.raises(SystemExit, match="130"), plain_errors():
        try:
            signal.getsignal(signal.SIGTERM)()
        except KeyboardInterrupt:
            raise TypeError("incompatible function arguments") from None


def test_a_run_that_is_killed_after_it_was_given_more_steps_remembers_them(monkeypatch, recorded):
    class Killed(BaseException):
        pass

    def kill(step):
        raise Killed

    paper = replace(refimpl.PRESETS["quick"], schedule=SHORT)  # small, at a constant rate
    monkeypatch.setitem(refimpl.PRESETS, "paper", paper)
    before_steps(monkeypatch, kill)
    for more in (["--preset", "paper"], ["--resume", "--steps", "5"]):
        with pytest.raises(Killed):
            main(["train", *recorded[1], *more])
    assert json.loads(Path("run/run.json").read_text())["options"]["steps"] == 5


def test_a_disk_without_room_for_a_checkpoint_is_noticed_before_training(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    before_steps(monkeypatch, lambda step: pytest.fail("it trained"))
    with pytest.raises(UserError, match=r"cannot write checkpoint\.npz: .* MB are needed"):
        train()


@pytest.mark.parametrize("freed", [7, None])
def test_a_full_disk_is_outlasted_but_never_costs_more_than_ten_minutes(monkeypatch, full, freed):
    longer, clock = replace(SHORT, steps=14), SimpleNamespace(now=0)
    whole = train(longer, checkpoint=None)

    def pass_time(step):
        clock.now = 100 * step
        if step == 3:
            full.add(CHECKPOINT.name)
        if step == freed:
            full.clear()

    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))
    before_steps(monkeypatch, pass_time)
    if not freed:
        with pytest.raises(UserError, match=r"cannot save checkpoint\.npz: No space.*resumed"):
            train(longer)
        assert (clock.now, steps_saved(), list(Path().iterdir())) == (900, 2, [CHECKPOINT])
        full.clear()
        before_steps(monkeypatch, lambda step: None)
    assert np.array_equal(train(longer).model.parameters.values, whole.model.parameters.values)


def test_a_run_goes_on_after_a_full_disk_at_each_of_its_files(recorded, full, capsys, monkeypatch):
    monkeypatch.setattr(loss_curve.Figure, "savefig", lambda _, path, **__: path.write_text("png"))
    names = ["run.json", "checkpoint.npz", "timing.json", "metrics.json", "loss.png", "poses.gif"]
    for name in names:
        before, resume = contents(), ["--resume"] * Path("run/run.json").exists()
        full.add(name)
        assert f"run/{name}: No space left" in failure(capsys, "train", *recorded[1], *resume)
        full.clear()
        assert before.items() <= contents().items() and not list(Path().rglob("*partial*"))
    assert main(["train", "--resume", "--device", "cpu", "--out", "run"]) == 0
    assert json.loads(Path("run/metrics.json").read_text())["steps"] == 1
    assert Path("run/poses.gif").exists()


@pytest.mark.parametrize("name", ["tracks.npz", "tracks.csv"])
def test_a_full_disk_leaves_the_earlier_tracks(recorded, full, capsys, name):
    config = replace(CONFIG, frames_out=4)
    refimpl.save_checkpoint(CHECKPOINT, refimpl.SoundMHPE(config, refimpl.AMP_LAYOUT))
    Path(name).write_text("earlier")
    before, audio = contents(), recorded[0] / "takes/00000.wav"
    full.add(name)
    options = "--device", "reference", "-o", name, "--overwrite"
    assert f"write {name}: No space" in failure(capsys, "predict", CHECKPOINT, audio, *options)
    assert contents() == before and len([*Path().iterdir()]) == 2


def test_a_simulation_that_fills_the_disk_leaves_nothing_in_the_way(full, capsys):
    full.add("manifest.toml")
    assert "cannot write to set: No space" in failure(capsys, *SIMULATE)
    assert not contents()
    full.clear()
    assert main(SIMULATE) == 0


def test_a_take_or_a_draft_that_does_not_fit_is_not_left_half_written(recorded, full, capsys):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        assert "cannot write to set" in failure(capsys, *SIMULATE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not contents()
    shutil.copytree(recorded[0] / "takes", "day")
    before = contents()
    full.add("manifest.toml")
    assert "manifest.toml: No space" in failure(capsys, "check", "day", "--draft")
    assert contents() == before


def test_a_damaged_or_foreign_checkpoint_is_neither_resumed_nor_replaced():
    longer = replace(SHORT, steps=9)
    model = train().model
    whole, expected = CHECKPOINT.read_bytes(), train(longer).model.parameters.values
    random = np.random.default_rng(0)
    damaged = [b"", b"text", *(whole[:end] for end in random.integers(len(whole), size=5))]
    directory = whole.index(b"PK\1\2")  # no checksum covers the archive's list of contents
    for first in [0, directory] * 12:
        flipped = bytearray(whole)
        flipped[random.integers(first, len(whole))] ^= 1 << random.integers(8)
        damaged.append(flipped)
    for write in (
        lambda: np.savez(CHECKPOINT, weights=np.ones(3)),
        lambda: refimpl.save_checkpoint(CHECKPOINT, model),
        lambda: train(replace(SHORT, seed=1)),
    ):
        CHECKPOINT.unlink()
        write()
        damaged.append(CHECKPOINT.read_bytes())
    refused = 0
    for content in damaged:
        CHECKPOINT.write_bytes(content)
        try:
            assert np.array_equal(train(longer).model.parameters.values, expected)
        except UserError as error:
            assert "checkpoint.npz" in str(error) and CHECKPOINT.read_bytes() == content
            refused += 1
    assert refused > len(damaged) / 2


@pytest.mark.parametrize("change", [lambda x: x * [1, -1, 1], lambda x: x[:, :, [1, 0, 2, 3]]])
def test_poses_that_were_mirrored_or_relabelled_are_not_resumed_on(change):
    train()
    with pytest.raises(UserError, match="poses of its training data changed"):
        train(data=replace(DATA, poses=change(DATA.poses).astype("f4")))


def test_a_second_run_leaves_the_first_ones_folder_as_it_is(recorded, capsys):
    with refimpl.claim_folder(Path("run")) as folder:
        folder.write_options(asdict(Recipe.new("quick")), REFERENCE)
        with files.atomic(folder.path / CHECKPOINT) as saving:
            saving.write_text("half")
            before = contents()
            for arguments in (recorded[1], ["--resume", "--out", "run", "--device", "cpu"]):
                assert "another run is using run" in failure(capsys, "train", *arguments)
                assert contents() == before


def test_what_a_killed_run_was_writing_is_removed_and_nothing_else():
    left = [files._partial(Path(name)) for name in ("run.json", "checkpoint.npz", "poses.gif")]
    others = [files._partial(Path("tracks.npz")), Path(".checkpoint.mine.partial.npz")]
    for path in left + others:
        path.touch()
    with refimpl.claim_folder(Path()):
        assert contents().keys() - {Path(".lock")} == set(others)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_memory_stays_flat_over_2000_steps(monkeypatch, device):
    """With the collector off, so that a step's graph must go by its reference counts alone."""
    readings = {}

    def measure(step):
        if step in (600, 2600):  # Python's own caches have filled by then
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            readings[step] = np.array([sys.getallocatedblocks(), pages * os.sysconf("SC_PAGESIZE")])

    before_steps(monkeypatch, measure)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_READS", -1)
    gc.disable()
    try:
        train(replace(SHORT, steps=2600), backend=open_device(device))
    finally:
        gc.enable()
    objects, resident = readings[2600] - readings[600]
    assert objects < 1.5 * 2000  # a step leaves its loss, and no second object
    assert resident < 2**20
