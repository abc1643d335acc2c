"""Train SoundMHPE on real data: the MARS mmWave radar points and Kinect poses.

    python examples/train_radar.py --data MARS/synced_data/wooutlier --fold subject1

It trains on the other subjects' `validate` and `test` files, and scores that subject's `test`
files. Without `--fold` it trains on everyone's `validate` files, and scores their `test` files.
To use another sensor, copy this file and change `LAYOUT`, `recording` and `split`.
"""

import argparse
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from soundmhpe import refimpl
from soundmhpe.refimpl.cli import plain_errors
from soundmhpe.refimpl.cli.options import add_device, add_variant, open_and_announce
from soundmhpe.refimpl.data.mars import MARS_SKELETON, Clip, read_subjects
from soundmhpe.refimpl.data.radar import WIDTH, grids, varied
from soundmhpe.refimpl.training.recipe import sensor_preset

LAYOUT = refimpl.Layout(MARS_SKELETON, fps=10, channels=1, scales=(refimpl.Scale(1, WIDTH),))
# Where the model and the schedule differ from the `quick` preset's.
MODEL = {"frames_out": 4, "slots": 2}
SCHEDULE = {"steps": 4000, "learning_rate": 3e-3, "batch": 32}
COPIES = 24  # of each training clip, for a fold

Subjects = Mapping[str, Iterable[Clip]]


def recording(clip: Clip, name: str, subject: str, model: refimpl.ModelConfig) -> refimpl.Recording:
    # Unlabelled frames at both ends let a window predict every real frame.
    before, after = model.frames_in - model.frames_out, -len(clip.poses) % model.frames_out
    poses = np.pad(clip.poses, [(before, after), (0, 0), (0, 0)], constant_values=np.nan)
    # A model predicts its window's last frames. With the poses late, those are the middle ones.
    delay = before // 2
    features = np.pad(grids(clip), [(before - delay, after + delay), (0, 0)], "edge")
    return refimpl.Recording(name, subject, [features[:, None]], poses[:, None])


def split(folder: Path, fold: str | None, seed: int) -> tuple[Subjects, Subjects]:
    """The clips to train on, and those to score."""
    validate, test = read_subjects(folder, "validate"), read_subjects(folder, "test")
    if fold is None:
        return validate, test
    if fold not in test:
        raise refimpl.UserError(f"there is no fold {fold}: give one of {', '.join(test)}")
    others = sorted({*validate, *test} - {fold})
    if not others:
        raise refimpl.UserError(f"{folder} holds only {fold}: there is no one else to train on")
    clips = {name: validate.get(name, []) + test.get(name, []) for name in others}
    random = np.random.default_rng(seed)
    return {name: varied(clips[name], COPIES, random) for name in others}, {fold: test[fold]}


def dataset(subjects: Subjects, model: refimpl.ModelConfig) -> refimpl.Dataset:
    recordings = (
        recording(clip, f"{subject} clip {number}", subject, model)
        for subject, clips in subjects.items()
        for number, clip in enumerate(clips)
    )
    return refimpl.from_features(LAYOUT, recordings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, required=True, help="holds the subjects' folders")
    parser.add_argument("--fold", metavar="SUBJECT", help="the folder to leave out and score")
    parser.add_argument("--out", type=Path, help="default: a new folder in runs/")
    parser.add_argument("--steps", type=int, help=f"default: {SCHEDULE['steps']}, or the variant's")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    add_variant(parser, "soundmhpe")
    add_device(parser)
    options = parser.parse_args()
    if options.resume and not options.out:
        parser.error("--resume needs --out")

    backend = open_and_announce(options.device, options.precision)
    frames = 24 if options.fold else 16  # context helps with a new person; known ones overfit it
    preset = sensor_preset("radar", options.variant, "quick", frames_in=frames, **MODEL, **SCHEDULE)
    steps = preset.schedule.steps if options.steps is None else options.steps
    schedule = replace(preset.schedule, steps=steps, seed=options.seed)
    parts = split(options.data, options.fold, options.seed)
    training, test = (dataset(subjects, preset.model) for subjects in parts)
    print(f"Training on {', '.join(training.groups)}; testing on {', '.join(test.groups)}")
    out = options.out or refimpl.new_folder("radar")
    with refimpl.claim_folder(out, resume=options.resume) as folder:
        metrics = refimpl.train_and_report(
            training, test, preset.model, schedule, backend=backend, folder=folder
        )
    print(f"\n{refimpl.metrics_table(metrics)}\n\nThe results are in {out}")


if __name__ == "__main__":
    with plain_errors():
        main()
