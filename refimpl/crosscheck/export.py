"""Making a case."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..layout import Layout, Scale
from ..model.config import ModelConfig
from ..model.network import SoundMHPE
from ..skeleton import Skeleton, chains
from ..training.checkpoint import load_model
from ..training.recipe import require_variant
from ..variants import VARIANTS
from . import inputs, people
from .case import FLOAT64, Case, assemble, model_arrays
from .graph import Graph
from .run import Run

# No two axes are equally long, so a swap or a sum over the wrong one cannot hide.
_BONES = chains("Hips Spine Neck Head", "Neck LeftHand", "Neck RightHand", "Hips Knee Foot Toe")
TINY_LAYOUT = Layout(
    Skeleton(("Hips", *(child for _, child in _BONES)), _BONES, ("Hips",), "Head", "Neck"),
    fps=50,
    channels=4,
    scales=(Scale(1, 17), Scale(2, 23), Scale(4, 29)),
    sample_rate=8000,
)
TINY = ModelConfig(
    width=26, heads=2, ffn_width=19, encoder_blocks=2, slots=8, frames_in=20, frames_out=11
)
TINY_BANDS = {0.25: 9, 0.5: 12, **{scale.frames: scale.width for scale in TINY_LAYOUT.scales}}
# The model, the batch, and the length of the axis of people.
PRESETS = {"tiny": (TINY, 6, 7), "paper": (ModelConfig(), 4, 3)}


def _is_checked(config: ModelConfig, layout: Layout) -> bool:
    """Whether the stages describe such a model."""
    return config.architecture == SoundMHPE.architecture and layout.front_end == "log-mel"


CHECKED = [name for name, v in VARIANTS.items() if _is_checked(v.preset("paper").model, v.layout)]


def make_case(
    preset: str | None = None,
    *,
    variant: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    seed: int = 0,
) -> Case:
    """A case for `tiny` (the default) or `paper`, or for the trained model in a checkpoint.

    `variant` is the paper's model (the default) or one of its ablations.
    """
    if preset not in (None, *PRESETS):
        raise UserError(f"there is no preset {preset!r}: use {' or '.join(PRESETS)}")
    if variant not in (None, *CHECKED):
        raise UserError(f"there is no case for the variant {variant!r}: use {', '.join(CHECKED)}")
    if preset and checkpoint:
        raise UserError("a checkpoint has its own sizes: give it or a preset, not both")
    if seed < 0:
        raise UserError("the seed must not be negative")

    random = np.random.default_rng(seed)
    if checkpoint:
        model = load_model(checkpoint, FLOAT64)
        if model.layout.sample_rate is None:
            raise UserError(f"a case starts from audio, but {checkpoint} takes features")
        variant = require_variant(model, variant)
        if not isinstance(model, SoundMHPE) or not _is_checked(model.config, model.layout):
            raise UserError(f"{checkpoint} is neither the paper's model nor one of its ablations")
        model.layout = replace(model.layout, levelled=False)  # a port need not take our step
        _, batch, room = PRESETS["paper"]
        audio = inputs.draw_audio(random, model.layout, model.config.frames_in, batch)
        source = Path(checkpoint).name
    else:
        source = preset or "tiny"
        config, batch, room = PRESETS[source]
        variant = variant or "soundmhpe"
        config, layout = replace(config, **VARIANTS[variant].changes), VARIANTS[variant].layout
        if source == "tiny":
            scales = tuple(Scale(k, TINY_BANDS[k]) for k in VARIANTS[variant].windows)
            layout = replace(TINY_LAYOUT, scales=scales)
        audio = inputs.draw_audio(random, layout, config.frames_in, batch)
        statistics = inputs.draw_statistics(random, layout, audio)
        model = SoundMHPE(config, layout, statistics, backend=FLOAT64)
        model.parameters.load(inputs.draw_weights(random, model))

    graph = Graph(model)
    arrays = model_arrays(model) | {"audio": audio}
    arrays |= {"probe.input": inputs.draw_probe(random, model.config.width)}
    arrays |= inputs.draw_step(random)
    # These three depend on the network's output, which does not depend on them.
    arrays |= dict.fromkeys(("truth", "scoring.metres", "scoring.confidences"), np.empty(0))
    run = Run(graph, arrays)
    poses, logits = run.ours("poses"), run.ours("logits")
    if not (np.isfinite(poses).all() and np.isfinite(logits).all()):
        raise UserError(f"the model in {source} gives NaN or infinite values")
    arrays["truth"] = people.draw_truth(random, model, poses, logits, room)
    arrays |= people.draw_estimate(random, model, arrays["truth"])

    arrays |= {name: run.ours(name) for name in graph.axes}
    return assemble(model, arrays, variant=variant, source=source, seed=seed)
