"""Time each command and public function on a small input, and on one ten times as large.

    python benchmarks/scaling.py

A ratio near 10 means that the time grows as the job does, and one well below it that fixed costs
dominate. Times are CPU seconds over all threads, after imports and compilation. The model's sizes
are ones that no kernel was tuned for. It needs the `test` extra.
"""

import io
import sys
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import soundfile

from soundmhpe import refimpl
from soundmhpe.refimpl.cli import main as soundmhpe
from soundmhpe.refimpl.data.moments import measure_statistics
from soundmhpe.refimpl.evaluation import evaluate as evaluation
from soundmhpe.refimpl.evaluation.scores import Scores
from soundmhpe.refimpl.formats.bvh import read_bvh
from soundmhpe.refimpl.training.recipe import SWITCHES
from soundmhpe.refimpl.views.animation import draw_animation
from soundmhpe.refimpl.views.loss_curve import draw_loss_curve

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import lab

SECONDS, GROWTH = 12, 10  # of audio and motion in the small input
CONFIG = refimpl.ModelConfig(
    48, 1, 1, slots=5, frames_in=16, frames_out=4, heads=3, ffn_width=80, stage_width=6
)
BATCH, LIVE_CHUNK = 13, 480
LAYOUT, SKELETON = refimpl.AMP_LAYOUT, refimpl.AMP_SKELETON
OTHER_VARIANTS = {name: v for name, v in refimpl.VARIANTS.items() if name != "soundmhpe"}
T = TypeVar("T")


def write_bvh(path: Path, frames: int) -> None:
    def joint(name: str) -> str:
        children = "".join(f"JOINT {joint(b)}" for a, b in SKELETON.bones if a == name)
        return f"{name}\n{{\nOFFSET 0 1 0\nCHANNELS 3 Zrotation Xrotation Yrotation\n{children}}}\n"

    head = f"HIERARCHY\nROOT {joint('Hips')}MOTION\nFrames: {frames}\nFrame Time: {1 / lab.FPS}"
    angles = np.random.default_rng(0).normal(0, 5, (frames, 3 * len(SKELETON.joints)))
    np.savetxt(path, angles, "%.4f", header=head, comments="")


def write_recording(folder: Path, seconds: int) -> np.ndarray:
    """One take with claps, as a recorder and Motive leave it. Returns its audio."""
    folder.mkdir()
    take = lab.stage(seconds, late=1)
    lab.sound_claps(take)
    soundfile.write(folder / "take.wav", take.audio.T, lab.RATE, "PCM_24")
    lab.write_motive(folder / "take.csv", lab.with_gaps(take.poses))
    (folder / "manifest.toml").write_text(
        'format = 1\nambisonics = "ambix"\n'
        '[[take]]\naudio = "take.wav"\nposes = "take.csv"\ngroup = "A"\nsync = "claps"\n'
    )
    return take.audio


def score(estimate: refimpl.Estimate, truth: np.ndarray) -> None:
    """In batches, as `evaluate` does."""
    scores = Scores(SKELETON)
    for first in range(0, len(truth), evaluation.BATCH):
        part = slice(first, first + evaluation.BATCH)
        scores.add(refimpl.Estimate(*(x[part] for x in estimate)), truth[part])


def time_all(seconds: int) -> dict[str, float]:
    """Every job on `seconds` of input, in the current folder. Later jobs use what earlier leave."""
    times = {}

    def timed(name: str, work: Callable[[], T]) -> T:
        began = time.process_time()
        outcome = work()
        times[name] = time.process_time() - began
        return outcome

    def command(name: str, line: str) -> None:
        timed(name, lambda: soundmhpe(line.split()))

    backend, minutes, rng = refimpl.open_device("cpu"), seconds / 60, np.random.default_rng(0)
    audio = write_recording(Path("day"), seconds)
    write_bvh(Path("take.bvh"), seconds * lab.FPS)

    command("`probe`", f"probe --minutes {minutes}")
    command("`simulate`", f"simulate takes --minutes {minutes}")
    plans = timed("`plan_takes`", lambda: refimpl.plan_takes(minutes=minutes, placement="free"))
    timed("`simulated_dataset`", lambda: refimpl.simulated_dataset(plans, LAYOUT, backend))
    timed("`read_bvh`", lambda: read_bvh("take.bvh", unit=1, up="y"))
    command("`convert`, Motive CSV", "convert day/take.csv take.npz")
    command("`check`, one take with claps", "check day")
    command("`check`, many takes", "check takes")
    timed("`multi_scale_log_mel`", lambda: refimpl.multi_scale_log_mel(audio, device="cpu"))
    for name, folder in (("one take, cold", "day"), ("cold", "takes"), ("warm", "takes")):
        opening = partial(refimpl.open_dataset, Path(folder), LAYOUT, backend)
        data = timed(f"`open_dataset`, {name}", opening)

    timed("`measure_statistics`", lambda: measure_statistics(data))
    schedule = refimpl.Schedule(steps=seconds, batch=BATCH)
    model, _ = timed("`train`", lambda: refimpl.train(data, CONFIG, schedule, backend=backend))
    refimpl.save_checkpoint("model.npz", model)
    command("`evaluate`", "evaluate model.npz takes --device cpu")
    poses = rng.normal(size=(10 * seconds, CONFIG.slots, 8, len(SKELETON.joints), 3))
    estimate = refimpl.Estimate(poses, rng.random(poses.shape[:2]))
    timed("the metrics", lambda: score(estimate, poses[:, :3] + 0.1))
    losses = rng.random(1000 * seconds)
    timed("the loss curve", lambda: draw_loss_curve(Path("loss.png"), losses, simulated=True))
    timed("the animation", lambda: draw_animation(Path("poses.gif"), model, data))

    tracking = "model.npz day/take.wav --ambisonics ambix --threshold 0 --device cpu"
    command("`predict`, npz", f"predict {tracking}")
    command("`predict`, CSV", f"predict {tracking} -o tracks.csv")
    chunks = np.split(audio, audio.shape[1] // LIVE_CHUNK, axis=1)
    timed("`Tracker`, 10 ms chunks", lambda: [*refimpl.Tracker(model, threshold=0).stream(chunks)])
    command("`view`", f"view {tracking} --truth take.npz")

    deep = refimpl.SoundMHPE(replace(CONFIG, encoder_blocks=seconds // SECONDS))
    refimpl.save_checkpoint("deep.npz", deep)
    command("`crosscheck export`", "crosscheck export case.npz --checkpoint deep.npz")
    command("`crosscheck compare`", "crosscheck compare case.npz case.npz")

    for name, variant in OTHER_VARIANTS.items():
        config = replace(CONFIG, **{k: v for k, v in variant.changes.items() if k in SWITCHES})
        data = refimpl.open_dataset(Path("takes"), variant.layout, backend)
        own = replace(variant.preset("quick").schedule, steps=seconds, batch=BATCH)
        training = partial(refimpl.train, data, config, own, backend=backend)
        refimpl.save_checkpoint("model.npz", timed(f"`train`, {name}", training).model)
        command(f"`predict`, {name}", f"predict {tracking} --overwrite")
    return times


def measure(seconds: int) -> dict[str, float]:
    log = io.StringIO()
    try:
        with TemporaryDirectory() as path, chdir(path), redirect_stdout(log), redirect_stderr(log):
            return time_all(seconds)
    except SystemExit:  # a command refused its input
        sys.exit(log.getvalue())


def main() -> None:
    _, small, large = map(measure, (SECONDS, SECONDS, GROWTH * SECONDS))  # the first warms up
    print(f"| CPU seconds | {SECONDS} s of input | {GROWTH * SECONDS} s | Ratio |")
    print("|---|---:|---:|---:|")
    for name, before in small.items():
        print(f"| {name} | {before:.3f} | {large[name]:.3f} | {large[name] / before:.1f} |")


if __name__ == "__main__":
    main()
