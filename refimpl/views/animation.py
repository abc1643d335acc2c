"""Predicted skeletons over the true ones, as a GIF with a panel for each number of people."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from ...autograd import Array
from ..data.dataset import Dataset, Take
from ..evaluation.evaluate import predict_windows, scored_windows, true_poses
from ..evaluation.pairing import THRESHOLD
from ..files import atomic
from ..model.base import PoseModel

FRAMES, PANELS = 128, 3
AZIMUTH, ELEVATION = np.radians([55, 15])
TRUE_STYLE = {"color": "#b4bac2", "linewidth": 5, "capstyle": "round", "label": "true"}
PREDICTED_STYLE = {"color": "#d1440c", "linewidth": 1.8, "capstyle": "round", "label": "predicted"}


class Scene(NamedTuple):
    title: str
    truth: Array  # (frames, people, joints, 3)
    predicted: Array  # (frames, slots, joints, 3), NaN for slots below the threshold


def draw_animation(path: Path, model: PoseModel, data: Dataset) -> None:
    """Show the first takes of each crowd size: they are not picked for how well they went."""
    takes = [take for take in data.takes if take.frames >= model.config.frames_in]
    crowds = sorted({take.people for take in takes})[-PANELS:]
    scenes = [_scene(model, data, [t for t in takes if t.people == n]) for n in crowds]
    skeleton = data.layout.skeleton
    bones = np.array([skeleton.indices(*bone) for bone in skeleton.bones], int).reshape(-1, 2)
    if not len(bones):  # a line of no length, with round ends, is a dot
        bones = np.arange(len(skeleton.joints)).repeat(2).reshape(-1, 2)
    seen = np.concatenate([scene.truth.reshape(-1, 3) for scene in scenes])
    seen = seen[~np.isnan(seen).any(1)]

    figure = Figure((max(3.4 * len(scenes), 5), 3.7), dpi=90, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    drawn = []
    for axes, scene in zip(figure.subplots(1, len(scenes), squeeze=False)[0], scenes, strict=True):
        draw_floor(axes, seen if len(seen) else model.statistics.mean_pose)
        axes.set_title(scene.title, fontsize=10)
        for poses, style in ((scene.truth, TRUE_STYLE), (scene.predicted, PREDICTED_STYLE)):
            lines = LineCollection([], animated=True)
            lines.set(**style)
            axes.add_collection(lines, autolim=False)
            drawn.append((lines, project(poses)[:, :, bones].reshape(len(poses), -1, 2, 2)))
    title = "Test takes" + (" (simulated audio)" if data.simulated else "")
    handles = [lines for lines, _ in drawn[:2]]
    figure.legend(handles=handles, title=title, loc="outside lower center", ncols=2, frameon=False)

    canvas.draw()  # type: ignore[no-untyped-call]
    background = canvas.copy_from_bbox(figure.bbox)  # type: ignore[no-untyped-call]
    images = []
    for frame in range(max(len(scene.truth) for scene in scenes)):
        canvas.restore_region(background)  # type: ignore[no-untyped-call]
        for lines, segments in drawn:
            lines.set_segments(list(segments[frame % len(segments)]))
            figure.draw_artist(lines)
        pixels = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
        images.append(Image.fromarray(pixels).convert("RGB"))
    palette = images[0].quantize(48)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    with atomic(path) as temporary:
        timing = {"duration": 1000 / data.layout.fps, "loop": 0}
        first.save(temporary, "GIF", save_all=True, append_images=rest, optimize=True, **timing)


def _scene(model: PoseModel, data: Dataset, takes: list[Take]) -> Scene:
    windows = -(-FRAMES // model.config.frames_out)
    starts = scored_windows(data.only(takes[:windows]), model.config)[:windows]
    predicted = np.concatenate(
        [
            np.where(confidences[..., None, None, None] > THRESHOLD, poses, np.nan)
            for _, (poses, confidences) in predict_windows(model, data, starts)
        ]
    )
    truth, predicted = (
        np.concatenate(poses.swapaxes(1, 2))  # window after window, along time
        for poses in (true_poses(data, model.config, starts), predicted)
    )
    people = takes[0].people
    return Scene("1 person" if people == 1 else f"{people} people", truth, predicted)


def project(points: Array) -> Array:
    """(..., 3) to (..., 2), seen from a little above."""
    right = np.array([np.cos(AZIMUTH), np.sin(AZIMUTH), 0])
    away = np.array([-np.sin(AZIMUTH), np.cos(AZIMUTH), 0])
    up = away * np.sin(ELEVATION) + np.array([0, 0, np.cos(ELEVATION)])
    return np.asarray(points @ np.column_stack([right, up]))


def draw_floor(axes: Axes, points: Array) -> None:
    """A grid under `points`, and limits that hold both."""
    (left, near, floor), (right, far, _) = points.min(0) - [0.2, 0.2, 0], points.max(0) + 0.2
    grid = [[(x, near, floor), (x, far, floor)] for x in np.linspace(left, right, 7)]
    grid += [[(left, y, floor), (right, y, floor)] for y in np.linspace(near, far, 7)]
    lines = project(np.array(grid))
    axes.add_collection(LineCollection(list(lines), color="#e2e5e9", linewidth=0.8))
    flat = np.concatenate([lines.reshape(-1, 2), project(points)])
    xlim, ylim = np.column_stack([flat.min(0) - 0.1, flat.max(0) + 0.1])
    axes.set(xlim=xlim, ylim=ylim, aspect="equal")
    axes.set_axis_off()
