"""The training loss against the step."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ...autograd import Array
from ..files import atomic

POINTS = 300


def draw_loss_curve(path: Path, losses: Array, *, simulated: bool) -> None:
    spans = np.array_split(np.arange(len(losses)), min(POINTS, len(losses)))
    steps = [span.mean() + 1 for span in spans]
    low, mean, high = ([f(losses[span]) for span in spans] for f in (np.min, np.mean, np.max))
    figure = Figure((7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.fill_between(steps, low, high, alpha=0.25, linewidth=0, label="range over nearby steps")
    axes.plot(steps, mean, marker="." if len(steps) < 30 else "", label="mean")
    title = "Training loss" + (" (simulated audio)" if simulated else "")
    axes.set(title=title, xlabel="step", ylabel="loss", yscale="log")
    axes.grid(which="both", alpha=0.25)
    axes.legend(frameon=False)
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png")
