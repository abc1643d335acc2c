"""The Temporal Pose Decoder (TPD)."""

from typing import NamedTuple

import numpy as np

from ...autograd import Array, Scope, Tensor, ops
from .config import ModelConfig
from .layers import CrossAttention, FeedForward, Linear, SelfAttention


class Prediction(NamedTuple):
    poses: Tensor  # (windows, slots, N_out, joints × 3), standardised
    logits: Tensor  # (windows, slots): the confidence that a slot holds a person


def decoder_groupings(config: ModelConfig) -> tuple[ops.Grouping, ops.Grouping]:
    """MSA and ISA, for queries nested by slot: its N_out pose queries, then its instance query.

    Motion Self-Attention stays within a slot. Interaction Self-Attention sees only the others.
    """
    slot = np.repeat(
        np.arange(config.slots), config.frames_out + 1 if config.query_per_frame else 1
    )
    if not config.grouped_decoder:
        standard = ops.Grouping.everything(len(slot), len(slot))
        return standard, standard
    return ops.Grouping(slot, slot), ops.Grouping(slot, slot, others=True)


class DecoderBlock:
    def __init__(
        self,
        scope: Scope,
        config: ModelConfig,
        msa: ops.Grouping,
        isa: ops.Grouping,
        cross: ops.Grouping,
    ) -> None:
        self.msa = SelfAttention(scope / "msa", config, msa)
        self.isa = SelfAttention(scope / "isa", config, isa)
        self.cross = CrossAttention(scope / "cross", config, cross)
        self.ffn = FeedForward(scope / "ffn", config)

    def __call__(self, queries: Tensor, memory: Tensor, seeds: Array | None) -> Tensor:
        queries = self.isa(self.msa(queries, seeds), seeds)
        return self.ffn(self.cross(queries, memory, seeds), seeds)


class Decoder:
    def __init__(self, scope: Scope, config: ModelConfig, tokens: int, coordinates: int) -> None:
        self.config = config
        msa, isa = decoder_groupings(config)
        cross = ops.Grouping.everything(len(msa.queries), tokens)
        normal = scope.random.standard_normal
        self.slots = scope.parameter("slots", normal((config.slots, config.width)))
        if config.query_per_frame:
            self.times = scope.parameter("times", normal((config.frames_out + 1, config.width)))
        else:
            coordinates *= config.frames_out
        self.blocks = [
            DecoderBlock(scope / "blocks" / index, config, msa, isa, cross)
            for index in range(config.decoder_blocks)
        ]
        self.pose_head = Linear(scope / "pose_head", config.width, coordinates)
        self.confidence_head = Linear(scope / "confidence_head", config.width, 1)

    def embed(self) -> Tensor:
        """(1, queries, E). One copy serves the batch until cross-attention brings in the signal."""
        width = self.config.width
        queries = self.slots.reshape(-1, 1, width)
        if self.config.query_per_frame:
            queries = queries + self.times
        return queries.reshape(1, -1, width)

    def read_out(self, queries: Tensor) -> Prediction:
        slots, frames = self.config.slots, self.config.frames_out
        of_poses = of_instance = queries
        if self.config.query_per_frame:
            by_slot = queries.reshape(-1, slots, frames + 1, self.config.width)
            of_poses = ops.select(by_slot, axis=2, start=0, stop=frames)
            of_instance = ops.select(by_slot, axis=2, start=frames, stop=frames + 1)
        poses = self.pose_head(of_poses).reshape(queries.shape[0], slots, frames, -1)
        return Prediction(poses, self.confidence_head(of_instance).reshape(-1, slots))

    def __call__(self, memory: Tensor, seeds: Array | None) -> Prediction:
        queries = self.embed()
        for block in self.blocks:
            queries = block(queries, memory, seeds)
        return self.read_out(queries)
