"""A model in training on random data."""

import numpy as np

from ...autograd import Array, Backend
from ...autograd.optimiser import AdamW, AdamWSettings
from ..data.dataset import Dataset
from ..data.feed import Feed
from ..layout import Layout, Scale
from ..model.config import ModelConfig
from ..model.inference import Predictor
from ..model.network import SoundMHPE
from ..skeleton import AMP_SKELETON
from ..training.step import training_step
from ..variants.architectures import build_model
from .findings import EXACT, fetch, normal

FRAMES, PEOPLE = 40, 3
SMALL_LAYOUT = Layout(AMP_SKELETON, 20, 2, (Scale(1, 8), Scale(2, 13)), sample_rate=4000)
SMALL_CONFIG = ModelConfig(
    width=32, encoder_blocks=1, slots=5, frames_in=8, frames_out=3, heads=2, ffn_width=48
)


def random_data(layout: Layout) -> Dataset:
    features = tuple(
        normal((scale.rows(FRAMES), layout.channels, scale.width), np.float32)
        for scale in layout.scales
    )
    poses = normal((FRAMES, PEOPLE, len(layout.skeleton.joints), 3), np.float32)
    poses[:, 1, 4] = poses[:20, 2] = poses[:9] = np.nan  # a lost joint, a latecomer, nobody
    return Dataset(layout, features, poses, ())


def far_from_ties(config: ModelConfig, layout: Layout) -> tuple[dict[str, Array], Dataset]:
    """Weights and data with which rounding decides no ReLU and no match.

    Otherwise a correct backend would now and then take the other branch, and be far off.
    """
    model, data = SoundMHPE(config, layout, backend=EXACT), random_data(layout)
    for ffn in (block.ffn for half in (model.encoder, model.decoder) for block in half.blocks):
        ffn.up.weight.data /= 8
        ffn.up.bias.data[...] = np.sign(normal(ffn.up.bias.shape, float)) / 2
    window = [
        features[None, : scale.rows(config.frames_in)]
        for features, scale in zip(data.features, layout.scales, strict=True)
    ]
    of_slot = Predictor.from_features(model)(*window).poses[0].mean(1)
    data.poses[...] += 4 * (of_slot - of_slot.mean(0))[::-2][:PEOPLE]
    return model.parameters.unpack(model.parameters.values), data


class Training:
    def __init__(
        self, backend: Backend, config: ModelConfig = SMALL_CONFIG, data: Dataset | None = None
    ) -> None:
        data = data or random_data(SMALL_LAYOUT)
        self.backend, self.steps = backend, 0
        self.model = build_model(config, data.layout, backend=backend)
        self.optimiser = AdamW(self.model.parameters, AdamWSettings())
        self.feed = Feed(data, self.model)
        self.recorded = training_step(self.model, self.optimiser, self.feed)

    def step(self, starts: list[int], rate: float = 1e-3) -> tuple[Array, ...]:
        """The loss and the gradient's norm, still on the device."""
        self.steps += 1
        frames = np.array(starts, np.int64)
        seeds = (1000 * frames + np.arange(len(frames))).astype(np.uint32)
        return self.recorded(np.array([rate, self.steps]), seeds, *self.feed.inputs(frames))

    def state(self) -> list[Array]:
        """The weights, their working copy and both moments."""
        parameters, optimiser = self.model.parameters, self.optimiser
        buffers = (parameters.values, parameters.working, optimiser.first, optimiser.second)
        return [fetch(self.backend, buffer) for buffer in buffers]
