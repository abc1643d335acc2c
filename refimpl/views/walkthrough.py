"""The pictures of examples/walkthrough.py. Each shows one thing, which its title states."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from scipy.signal import spectrogram

from ...autograd import Array
from ..files import atomic
from ..recording import PERIOD, SAMPLE_RATE
from ..skeleton import AMP_SKELETON
from .animation import PREDICTED_STYLE, TRUE_STYLE, draw_floor, project

SCALES, CHANNELS = ("L", "2L", "4L"), ("W: pressure", "Y: left", "Z: up", "X: along the room")
PALE, GREY, ORANGE, BLUE = "#e5e7eb", "#6b7280", "#d1440c", "#2563a8"


def draw_sweep(path: Path, played: Array, heard: Array) -> None:
    figure = _figure("Each sweep is heard many times over (simulated audio)")
    extent = 0, 2000 * PERIOD / SAMPLE_RATE, 0, SAMPLE_RATE / 2000
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title, sound in zip(panels, ("played", "heard"), (played, heard), strict=True):
        _, _, power = spectrogram(sound[: 2 * PERIOD], window="hann", nperseg=128, noverlap=96)
        level = 10 * np.log10(power / power.max() + 1e-9)
        image = axes.imshow(level, "Greys", vmin=-35, origin="lower", aspect="auto", extent=extent)
        axes.set(title=title, xlabel="time, ms")
    panels[0].set_ylabel("frequency, kHz")
    figure.colorbar(image, label="dB")
    _save(figure, path)


def draw_echoes(path: Path, metres: Array, empty: Array, occupied: Array) -> None:
    figure = _figure("People shadow the sound, and add faint echoes (simulated audio)")
    axes = figure.subplots()
    axes.plot(metres, occupied, color=ORANGE, label="with two people")
    axes.fill_between(metres, empty, color=GREY, alpha=0.5, linewidth=0, label="the empty room")
    axes.annotate("  the direct sound", (metres[empty.argmax()], 0.95 * empty.max()))
    axes.set(xlabel="length of the sound's path, m", ylabel="amplitude", ylim=0, xmargin=0)
    axes.legend(frameon=False)
    _save(figure, path)


def draw_spectrograms(path: Path, features: Sequence[Array], seconds: float) -> None:
    """Channel W of each scale's (rows, channels, bands)."""
    figure = _figure("A longer window blurs time and sharpens frequency (simulated audio)")
    for axes, name, x in zip(figure.subplots(1, 3), SCALES, features, strict=True):
        image = axes.imshow(x[:, 0].T, origin="lower", extent=(0, seconds, 0, x.shape[2]))
        image.set(clim=np.percentile(x[:, 0], [3, 100]), interpolation="nearest")
        axes.set(title=f"{name}: {len(x)} rows × {x.shape[2]} bands", aspect="auto")
    figure.supxlabel("time, s", size=10)
    figure.supylabel("mel band; brighter is louder", size=10)
    _save(figure, path)


def draw_masks(path: Path, seen: Mapping[str, Sequence[Array]]) -> None:
    """For each attention, rows of cells: 0 if hidden, 1 if seen, and 2 for the one that looks."""
    figure = _figure("What the orange one may attend to, in blue", height=4.6)
    colours = ListedColormap([PALE, BLUE, ORANGE])
    for axes, (title, rows) in zip(figure.subplots(2, 2).flat, seen.items(), strict=True):
        for y, cells in enumerate(rows):
            edges = np.linspace(0, 1, len(cells) + 1), [y - 0.5, y + 0.5]
            axes.pcolormesh(*edges, [cells], cmap=colours, vmin=0, vmax=2, edgecolor="white")
        axes.set(title=title, frame_on=False, xticks=[], yticks=[], ylim=(len(rows) - 0.5, -0.5))
        if len(rows) == len(SCALES):
            axes.set(xlabel="time", ylabel="spectrogram", yticks=range(3), yticklabels=SCALES)
        else:
            axes.set(xlabel="8 pose queries and the instance query", ylabel="15 slots")
    _save(figure, path)


def draw_shares(path: Path, title: str, amounts: Sequence[Array]) -> None:
    """How `amounts`, (rows, channels, ...) for each scale, divide among scales and channels."""
    sums = np.array([x.swapaxes(0, 1).reshape(len(CHANNELS), -1).sum(1) for x in amounts])
    figure = _figure(f"{title} (simulated audio)", height=2.6)
    axes, shares = figure.subplots(), sums / sums.sum()
    axes.imshow(shares, "Oranges", vmin=0, vmax=1.5 * shares.max(), aspect="auto")
    for (scale, channel), share in np.ndenumerate(shares):
        axes.text(channel, scale, f"{share:.0%}", ha="center", va="center", size=13)
    axes.set_xticks(range(len(CHANNELS)), CHANNELS)
    axes.set_yticks(range(len(SCALES)), [f"spectrogram {name}" for name in SCALES])
    _save(figure, path)


def draw_matching(path: Path, truth: Array, poses: Array, slots: Array) -> None:
    """One frame of each person's `truth` and of every slot's `poses`."""
    figure = _figure("Each person gets one slot; the rest stay empty (simulated audio)", height=4.2)
    axes = figure.subplots()
    draw_floor(axes, np.concatenate([truth, poses]).reshape(-1, 3))
    bones = np.array([AMP_SKELETON.indices(*bone) for bone in AMP_SKELETON.bones])
    for shown, style in (
        (truth, TRUE_STYLE),
        (poses[slots], PREDICTED_STYLE | {"label": "matched slot"}),
        (np.delete(poses, slots, 0), {"color": BLUE, "linewidth": 0.7, "label": "other slot"}),
    ):
        lines = LineCollection(list(project(shown)[:, bones].reshape(-1, 2, 2)))
        lines.set(**style)
        axes.add_collection(lines, autolim=False)
    for person, (pose, slot) in enumerate(zip(project(truth), slots, strict=True)):
        above = pose[:, 0].mean(), pose[:, 1].max() + 0.2
        axes.text(*above, f"person {person}\nslot {slot}", ha="center", size=9)
    figure.legend(frameon=False, loc="outside right center")
    _save(figure, path)


def _figure(title: str, height: float = 3.4) -> Figure:
    figure = Figure((8.5, height), dpi=100, layout="constrained")
    figure.suptitle(title, weight="bold", size=12)
    return figure


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png")
