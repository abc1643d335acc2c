"""The Acoustic Multi-scale Encoder (AME)."""

from collections.abc import Sequence

import numpy as np

from ...autograd import Array, Scope, Tensor, ops
from ..layout import Layout
from .config import ModelConfig
from .layers import FeedForward, Linear, SelfAttention

# Small initial input weights, since most of what varies in a spectrogram is not the pose.
STEM_GAIN = 0.1
POSITION_DEVIATION = 3.0  # so that attention first tells tokens apart by where they are from


def encoder_groupings(layout: Layout, frames: int) -> tuple[ops.Grouping, ops.Grouping]:
    """TSA and FSA, for tokens nested by scale, then time, then channel.

    Temporal Self-Attention stays within a scale; with only one scale, within a channel.
    Frequency Self-Attention crosses scales, within one stretch of the longest STFT window.
    """
    tokens = [
        (index, row * scale.frames // layout.stretch, channel)
        for index, scale in enumerate(layout.scales)
        for row in range(scale.rows(frames))
        for channel in range(layout.channels)
    ]
    scale, stretch, channel = np.array(tokens, int).T
    temporal = scale if len(layout.scales) > 1 else channel
    return ops.Grouping(temporal, temporal), ops.Grouping(stretch, stretch)


class EncoderBlock:
    def __init__(
        self, scope: Scope, config: ModelConfig, tsa: ops.Grouping, fsa: ops.Grouping
    ) -> None:
        self.tsa = SelfAttention(scope / "tsa", config, tsa)
        self.fsa = SelfAttention(scope / "fsa", config, fsa)
        self.ffn = FeedForward(scope / "ffn", config)

    def __call__(self, tokens: Tensor, seeds: Array | None) -> Tensor:
        return self.ffn(self.fsa(self.tsa(tokens, seeds), seeds), seeds)


class Encoder:
    def __init__(self, scope: Scope, config: ModelConfig, layout: Layout) -> None:
        self.tokens, self.width = layout.tokens(config.frames_in), config.width
        tsa, fsa = encoder_groupings(layout, config.frames_in)
        if not config.grouped_encoder:
            tsa = fsa = ops.Grouping.everything(self.tokens, self.tokens)
        self.stems = [
            Linear(scope / "stems" / index, scale.width, config.width, gain=STEM_GAIN)
            for index, scale in enumerate(layout.scales)
        ]
        self.positions = scope.parameter(
            "positions", scope.random.normal(0, POSITION_DEVIATION, (self.tokens, config.width))
        )
        self.blocks = [
            EncoderBlock(scope / "blocks" / index, config, tsa, fsa)
            for index in range(config.encoder_blocks)
        ]

    def embed(self, features: Sequence[Tensor]) -> Tensor:
        """(windows, rows, channels, bands) for each scale, to (windows, tokens, E)."""
        per_scale = [
            stem(x).reshape(x.shape[0], -1, self.width)
            for stem, x in zip(self.stems, features, strict=True)
        ]
        return ops.concatenate(*per_scale, axis=1) + self.positions

    def __call__(self, features: Sequence[Tensor], seeds: Array | None) -> Tensor:
        tokens = self.embed(features)
        for block in self.blocks:
            tokens = block(tokens, seeds)
        return tokens
