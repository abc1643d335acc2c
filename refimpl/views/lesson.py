"""The pictures of examples/walkthrough.py, which follow one window of simulated audio."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image
from scipy.signal import spectrogram

from ...autograd import Array
from ..files import atomic
from ..recording import PERIOD, SAMPLE_RATE
from ..skeleton import AMP_SKELETON
from .animation import PREDICTED_STYLE, TRUE_STYLE, draw_floor, project

WINDOWS, CHANNELS = ("L", "2L", "4L"), "WYZX"
GREY, ORANGE, BLUE = "#6b7280", "#d1440c", "#2563a8"

Spans = Mapping[str, int]  # the name and the length of each run of tokens or queries


def draw_sweep(
    path: Path,
    played: Array,
    heard: Array,
    metres: Array,
    echoes: Mapping[str, Array],
    landmarks: Mapping[str, float],
) -> None:
    """Two periods of the sweep at each end, and each of `echoes`, in dB, against `metres`."""
    figure = _figure("The sweep and its echoes", 6.2)
    panels = figure.subplot_mosaic("ab;cc")
    for key, title, sound in (("a", "Played", played), ("b", "Heard (channel W)", heard)):
        _, _, power = spectrogram(sound[: 2 * PERIOD], window="hann", nperseg=128, noverlap=96)
        level = 10 * np.log10(power / power.max() + 1e-9)
        extent = 0, 2000 * PERIOD / SAMPLE_RATE, 0, SAMPLE_RATE / 2000
        image = panels[key].imshow(level, vmin=-50, origin="lower", aspect="auto", extent=extent)
        panels[key].set(title=title, xlabel="time, ms", ylabel="frequency, kHz")
    figure.colorbar(image, ax=panels["b"], label="dB")
    for (label, level), colour in zip(echoes.items(), (GREY, ORANGE), strict=True):
        panels["c"].plot(metres, level, color=colour, linewidth=1.2, label=label)
    for name, length in landmarks.items():
        panels["c"].text(length, 2, name, ha="center", color=GREY)
    panels["c"].set(
        title="Heard, with the sweep divided out: each peak is one way to the microphone",
        xlabel="length of the sound's path, m",
        ylabel="dB against the direct sound",
        xlim=(metres[0], metres[-1]),
        ylim=(-60, 10),
    )
    panels["c"].legend(frameon=False, loc="upper right", borderaxespad=0, labelspacing=0.2)
    _save(figure, path)


def draw_spectrograms(path: Path, features: Sequence[Array], seconds: float) -> None:
    """Channel W of each scale's (rows, channels, bands)."""
    figure = _figure("Three log-mel spectrograms of the same window, channel W", 3.6)
    low, high = np.percentile(np.concatenate([x[:, 0].ravel() for x in features]), [1, 100])
    panels = figure.subplots(1, len(features))
    for axes, name, x in zip(panels, WINDOWS, features, strict=True):
        extent = 0, seconds, 0, x.shape[2]
        image = axes.imshow(x[:, 0].T, origin="lower", aspect="auto", extent=extent)
        image.set(clim=(low, high), interpolation="nearest")
        axes.set(title=f"{name}: {len(x)} rows × {x.shape[2]} bands", xlabel="time, s")
    panels[0].set_ylabel("mel band")
    figure.colorbar(image, ax=panels, label="log power")
    _save(figure, path)


def draw_masks(path: Path, masks: Mapping[str, Array], tokens: Spans, queries: Spans) -> None:
    """The encoder's two masks, then the decoder's two."""
    figure = _figure("Who may attend to whom: dark is allowed", 7.6, width=7.6, simulated=False)
    for index, (title, allowed) in enumerate(masks.items()):
        axes = figure.add_subplot(2, 2, index + 1)
        axes.imshow(allowed, cmap="Blues", vmin=0, vmax=1.2, interpolation="nearest")
        spans, unit = (tokens, "scale") if index < 2 else (queries, "slot")
        axes.set(title=title, xlabel=f"key, by {unit}", ylabel=f"query, by {unit}")
        _name_spans(axes, spans, spans, GREY)
        axes.tick_params(labelsize=8)
    _save(figure, path)


def draw_weights(path: Path, weights: Array, tokens: Spans, queries: Spans) -> None:
    """One window's cross-attention, (queries, tokens)."""
    figure = _figure("Cross-attention in the last decoder block, mean of the heads", 4.8)
    axes = figure.subplots()
    image = axes.imshow(weights * weights.shape[1], vmin=0, aspect="auto", interpolation="nearest")
    _name_spans(axes, tokens, queries, "white")
    axes.set_xticks(np.arange(weights.shape[1]) + 1e-3, minor=True)  # beside the major ticks
    if weights.shape[1] <= 60:
        axes.set_xticklabels(list(CHANNELS) * (weights.shape[1] // len(CHANNELS)), minor=True)
    axes.tick_params(axis="x", which="major", pad=20)
    axes.set_xlabel("token: by scale, then time, then channel")
    axes.set_ylabel("query: by slot (with its confidence), then frame")
    figure.colorbar(image, label="weight ÷ even share")
    _save(figure, path)


def draw_matching(
    path: Path, truth: Array, poses: Array, confidences: Array, costs: Array, slots: Array
) -> None:
    """One frame of `truth` and of every slot's `poses`, beside `costs` (people, slots)."""
    figure = _figure("Each person gets the slot that makes the total cost least", 4.2)
    scene, table = figure.subplots(1, 2, width_ratios=(3, 2))
    draw_floor(scene, np.concatenate([truth, poses]).reshape(-1, 3))
    bones = np.array([AMP_SKELETON.indices(*bone) for bone in AMP_SKELETON.bones])
    idle = np.setdiff1d(np.arange(len(poses)), slots)
    for shown, style in (
        (truth, TRUE_STYLE),
        (poses[slots], PREDICTED_STYLE | {"label": "matched slot"}),
        (poses[idle], {"color": BLUE, "linewidth": 0.7, "label": "other slot"}),
    ):
        lines = LineCollection(list(project(shown)[:, bones].reshape(-1, 2, 2)))
        lines.set(**style)
        scene.add_collection(lines, autolim=False)
    for person, (pose, slot) in enumerate(zip(project(truth), slots, strict=True)):
        above = pose[:, 0].mean(), pose[:, 1].max() + 0.15
        scene.annotate(
            f"person {person}: slot {slot}", above, ha="center", annotation_clip=False, size=9
        )
        table.add_patch(
            Rectangle((person - 0.47, slot - 0.47), 0.94, 0.94, fill=False, color=ORANGE, lw=2.5)
        )
    scene.legend(frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, 0))
    table.imshow(costs.T, cmap="Greys", vmax=2 * costs.max(), aspect="auto")
    for (person, slot), cost in np.ndenumerate(costs):
        table.text(person, slot, f"{cost:.2f}", ha="center", va="center")
    table.set_xticks(range(len(truth)), [f"person {person}" for person in range(len(truth))])
    table.set_yticks(range(len(poses)), [f"slot {m}: {c:.0%}" for m, c in enumerate(confidences)])
    table.set(title="cost = MSE − λ × confidence", ylabel="slot and its confidence")
    _save(figure, path)


def draw_sensitivity(path: Path, slopes: Sequence[Array], hertz: Sequence[Array]) -> None:
    """Each scale's `slopes` (rows, channels, bands) in mm, and its bands' centres in `hertz`."""
    figure = _figure("Slope of the left hand's height by each log-mel value", 5.2)
    most = float(np.percentile(np.abs(np.concatenate([x.ravel() for x in slopes])), 99.5))
    panels = figure.subplots(len(slopes))
    for axes, name, x, centres in zip(panels, WINDOWS, slopes, hertz, strict=True):
        by_channel = x.swapaxes(0, 1).reshape(-1, x.shape[2])
        image = axes.imshow(by_channel, cmap="RdBu_r", vmin=-most, vmax=most, aspect="auto")
        image.set_interpolation("nearest")
        _name_spans(axes, {}, dict.fromkeys(CHANNELS, len(x)), GREY)
        kilohertz = [0.25, 0.5, 1, 2, 4, 8, 16]
        bands = np.interp(kilohertz, centres / 1000, np.arange(len(centres)))
        axes.set_xticks(bands, [f"{k:g}" for k in kilohertz])
        axes.set_ylabel(f"window {name}")
    panels[-1].set_xlabel("frequency of the mel band, kHz; within a channel, time runs downwards")
    figure.colorbar(image, ax=panels, label="mm for a unit of log power", extend="both", aspect=30)
    _save(figure, path)


def _figure(title: str, height: float, *, width: float = 9, simulated: bool = True) -> Figure:
    figure = Figure((width, height), dpi=100, layout="constrained")
    figure.suptitle(title + (" (simulated audio)" if simulated else ""), weight="bold", size=12)
    return figure


def _name_spans(axes: Axes, across: Spans, down: Spans, colour: str) -> None:
    """A label in the middle of each span, and a line between two."""
    for axis, rule, spans in ((axes.xaxis, axes.axvline, across), (axes.yaxis, axes.axhline, down)):
        lengths = np.array([*spans.values()])
        ends = np.cumsum(lengths) - 0.5
        axis.set_ticks(ends - lengths / 2, [*spans])
        for end in ends[:-1]:
            rule(end, color=colour, linewidth=0.6)
    axes.tick_params(length=0)


def _save(figure: Figure, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    with atomic(path) as temporary:
        image = Image.frombytes("RGBA", size, pixels).convert("RGB")
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(temporary, "PNG")
