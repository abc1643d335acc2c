"""Train SoundMHPE on real data: the MARS mmWave radar points and Kinect poses.

    python examples/train_radar.py --data MARS/synced_data/wooutlier --out runs/radar

It trains on the `validate` files and scores the `test` files, which are of the same people. To
use another sensor, copy this file and change `LAYOUT` and `recordings`.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from soundmhpe import refimpl
from soundmhpe.refimpl.cli import plain_errors
from soundmhpe.refimpl.cli.options import add_device, add_variant, open_and_announce
from soundmhpe.refimpl.data.mars import MARS_SKELETON, Clip, read_mars
from soundmhpe.refimpl.training.recipe import sensor_preset

CELLS = 12
ACROSS, DEPTH, UP = (np.linspace(*ends, CELLS) for ends in [(-1, 1), (1.2, 2.4), (-1, 1.2)])
# A frame is one row of four channels, each a 12 × 12 grid.
LAYOUT = refimpl.Layout(MARS_SKELETON, fps=10, channels=4, scales=(refimpl.Scale(1, CELLS**2),))
# Where the model and the schedule differ from the `quick` preset's.
MODEL = {"frames_in": 12, "frames_out": 4, "slots": 2}
SCHEDULE = {"steps": 4000, "learning_rate": 2e-3, "batch": 32}


def grids(clip: Clip) -> NDArray[np.float32]:
    """(frames, 4, 144): smoothed occupancy and Doppler, seen from the front and from the side."""

    def spread(values: NDArray[np.float32], cells: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.exp(-0.5 * ((values[:, None] - cells) / (0.6 * (cells[1] - cells[0]))) ** 2)

    x, y, z, doppler, _ = clip.points.T
    views = np.stack([spread(x, ACROSS), spread(y, DEPTH)], axis=1)
    weights = np.stack([np.ones_like(doppler), doppler], axis=1)
    per_point = np.einsum("pw,pvi,pj->pwvij", weights, views, spread(z, UP))
    firsts = np.searchsorted(clip.frame, np.arange(len(clip.poses)))
    summed = np.add.reduceat(per_point, firsts).reshape(-1, LAYOUT.channels, CELLS**2)
    return np.arcsinh(summed, dtype=np.float32)


def recordings(folder: Path, part: str, model: refimpl.ModelConfig) -> Iterator[refimpl.Recording]:
    files = sorted(folder.rglob(f"radar_data_{part}.csv"))
    if not files:
        raise refimpl.UserError(f"there is no radar_data_{part}.csv under {folder}")
    for radar in files:
        for number, clip in enumerate(read_mars(radar, radar.with_name(f"kinect_data_{part}.csv"))):
            # Unlabelled frames at both ends let a window predict every real frame.
            ends = model.frames_in - model.frames_out, -len(clip.poses) % model.frames_out
            features = np.pad(grids(clip), [ends, (0, 0), (0, 0)], "edge")
            poses = np.pad(clip.poses, [ends, (0, 0), (0, 0)], constant_values=np.nan)
            name = f"{radar.relative_to(folder).as_posix()} clip {number}"
            yield refimpl.Recording(name, part, [features], poses[:, None])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, required=True, help="holds the subjects' folders")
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
    preset = sensor_preset("radar", options.variant, "quick", **MODEL, **SCHEDULE)
    steps = preset.schedule.steps if options.steps is None else options.steps
    schedule = replace(preset.schedule, steps=steps, seed=options.seed)
    training, test = (
        refimpl.from_features(LAYOUT, recordings(options.data, part, preset.model))
        for part in ("validate", "test")
    )
    print(
        f"Training on {len(training.takes)} clips; testing on {len(test.takes)}, of the same people"
    )
    out = options.out or refimpl.new_folder("radar")
    with refimpl.claim_folder(out, resume=options.resume) as folder:
        metrics = refimpl.train_and_report(
            training, test, preset.model, schedule, backend=backend, folder=folder
        )
    print(f"\n{refimpl.metrics_table(metrics)}\n\nThe results are in {out}")


if __name__ == "__main__":
    with plain_errors():
        main()
