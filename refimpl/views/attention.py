"""Cross-attention against time: which stretch of the audio each predicted frame looks at."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from ...autograd import Array
from ..data.dataset import Dataset
from ..errors import UserError
from ..evaluation.attention import cross_attention
from ..evaluation.evaluate import scored_windows, window_features
from ..files import atomic
from ..model.base import PoseModel

WINDOWS = 48


def attention_by_time(model: PoseModel, data: Dataset) -> list[Array]:
    """(decoder blocks, N_out, rows) for each scale, where 1 is an even share of the attention.

    It is the mean over heads, channels and windows from all over `data`, and over the slots by
    their confidence, so that empty slots hardly count.
    """
    config, layout = model.config, model.layout
    if not config.query_per_frame:
        raise UserError("this model has no query for each frame, so there is nothing to draw")
    starts = np.random.default_rng(0).permutation(scored_windows(data, config))[:WINDOWS]
    weights, confidences = cross_attention(model, window_features(data, config, starts))
    shape = len(starts), config.decoder_blocks, config.slots, config.frames_out + 1
    by_row = weights.mean(2).reshape(*shape, -1, layout.channels).sum(-1)
    mean = np.einsum("wbsfr,ws->bfr", by_row, confidences / confidences.sum())[:, :-1]
    rows = [scale.rows(config.frames_in) for scale in layout.scales]
    return np.split(mean * sum(rows), np.cumsum(rows)[:-1], axis=-1)


def draw_attention(path: Path, model: PoseModel, data: Dataset) -> None:
    """A panel for each decoder block and STFT window. A frame's own audio is outlined."""
    config, scales, maps = model.config, model.layout.scales, attention_by_time(model, data)
    first, last = config.frames_out - config.frames_in + 0.5, config.frames_out + 0.5
    size = 1.5 + 3 * len(scales), 1.2 + 2.2 * config.decoder_blocks
    figure = Figure(size, dpi=110, layout="constrained")
    panels = figure.subplots(
        config.decoder_blocks, len(scales), sharex=True, sharey=True, squeeze=False
    )
    most = max(float(values.max()) for values in maps)
    for (block, k), axes in np.ndenumerate(panels):
        image = axes.imshow(
            maps[k][block], vmin=0, vmax=most, extent=(first, last, last, 0.5), aspect="auto"
        )
        for frame in range(config.frames_out):
            axes.add_patch(Rectangle((frame + 0.5, frame + 0.5), 1, 1, fill=False, color="white"))
        window = "L" if scales[k].frames == 1 else f"{scales[k].frames:g}L"
        axes.set_title(f"block {block + 1}, window {window}", fontsize=10)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(8, integer=True))
    source = " (simulated audio)" if data.simulated else ""
    figure.suptitle(f"Cross-attention of the pose queries on test takes{source}")
    figure.supxlabel("time of the audio, in frames; a frame's own audio is outlined", size=10)
    figure.supylabel("predicted frame", size=10)
    figure.colorbar(image, ax=panels, label="weight ÷ even share")
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png")
