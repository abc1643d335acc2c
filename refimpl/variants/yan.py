"""Yan et al.'s two-stage transformer (Person-in-WiFi 3D, CVPR 2024), with a spectrogram stem."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...autograd import Array, Scope, Tensor, ops
from ...autograd.ops.matching import match
from ...autograd.ops.rearranging import top_k
from ..errors import UserError
from ..layout import Layout
from ..model.base import MOST_TOKENS, PoseModel
from ..model.config import ModelConfig
from ..model.decoder import Prediction
from ..model.encoder import POSITION_DEVIATION, STEM_GAIN
from ..model.layers import CrossAttention, FeedForward, Linear, SelfAttention
from ..model.loss import BatchSize

FOCAL_WEIGHT, POSE_WEIGHT = 4, 70  # the second for a squared error in metres
OFFSET_GAIN = 0.1  # so that a layer starts by changing little of the pose that it refines


class EncoderLayer:
    def __init__(self, scope: Scope, config: ModelConfig, grouping: ops.Grouping) -> None:
        self.attention = SelfAttention(scope / "attention", config, grouping)
        self.ffn = FeedForward(scope / "ffn", config)

    def __call__(self, tokens: Tensor, seeds: Array | None) -> Tensor:
        return self.ffn(self.attention(tokens, seeds), seeds)


class Regression:
    def __init__(self, scope: Scope, width: int, outputs: int, gain: float = 1) -> None:
        self.hidden = Linear(scope / "hidden", width, width, relu=True)
        self.out = Linear(scope / "out", width, outputs, gain=gain)

    def __call__(self, x: Tensor) -> Tensor:
        return self.out(self.hidden(x))


class Score:
    """Starts at odds of one to `rivals`, since most of them will hold nobody."""

    def __init__(self, scope: Scope, width: int, rivals: int) -> None:
        self.linear = Linear(scope, width, 1)
        self.linear.bias.data -= math.log(rivals)

    def __call__(self, x: Tensor) -> Tensor:
        return self.linear(x).reshape(x.shape[:2])


class DecoderLayer:
    """Queries attend within their `groups`, then to the tokens. `offsets` reads the result."""

    def __init__(
        self, scope: Scope, config: ModelConfig, groups: Array, tokens: int, outputs: int
    ) -> None:
        self.attention = SelfAttention(scope / "attention", config, ops.Grouping(groups, groups))
        to_tokens = ops.Grouping.everything(len(groups), tokens)
        self.cross = CrossAttention(scope / "cross", config, to_tokens)
        self.ffn = FeedForward(scope / "ffn", config)
        self.offsets = Regression(scope / "offsets", config.width, outputs, OFFSET_GAIN)

    def __call__(self, queries: Tensor, memory: Tensor, seeds: Array | None) -> Tensor:
        return self.ffn(self.cross(self.attention(queries, seeds), memory, seeds), seeds)


class Layers(NamedTuple):
    """What every layer estimates."""

    scored: list[Prediction]  # the tokens' proposals, then each layer of the pose decoder
    chosen: Prediction  # the most confident of the last of those, one for each slot
    refined: list[Tensor]  # their poses after each layer of the joint decoder


class Yan(PoseModel):
    """Tokens propose poses, a pose decoder refines the best, and a joint decoder their joints."""

    architecture = "yan"

    def build(self, scope: Scope) -> None:
        config, layout, width = self.config, self.layout, self.config.width
        tokens, joints = layout.tokens(config.frames_in), len(layout.skeleton.joints)
        if len(layout.scales) > 1:
            raise UserError(f"yan takes features of one scale, not {len(layout.scales)}")
        if config.slots * joints > MOST_TOKENS:
            raise UserError(f"yan may have at most {MOST_TOKENS:,} joints in all of its slots")
        queries = max(min(config.proposals, tokens), config.slots)
        self.repeats = math.ceil(queries / tokens)  # over 1 only with fewer tokens than slots
        motion, normal = config.frames_out * layout.coordinates, scope.random.standard_normal

        self.stem = Linear(scope / "stem", layout.scales[0].width, width, gain=STEM_GAIN)
        self.positions = scope.parameter("positions", POSITION_DEVIATION * normal((tokens, width)))
        everything = ops.Grouping.everything(tokens, tokens)
        self.encoder = [
            EncoderLayer(scope / "encoder" / index, config, everything)
            for index in range(config.encoder_blocks)
        ]
        self.proposal = Regression(scope / "proposal", width, motion)
        self.proposal_score = Score(scope / "proposal_score", width, tokens)

        self.ranks = scope.parameter("ranks", normal((queries, width)))
        self.pose_decoder = [
            DecoderLayer(scope / "poses" / index, config, np.zeros(queries, int), tokens, motion)
            for index in range(config.decoder_blocks)
        ]
        self.scores = [
            Score(scope / "scores" / index, width, queries)
            for index in range(config.decoder_blocks)
        ]

        self.joints = scope.parameter("joints", normal((joints, width)))
        person = np.repeat(np.arange(config.slots), joints)
        self.joint_decoder = [
            DecoderLayer(scope / "joints" / index, config, person, tokens, motion // joints)
            for index in range(config.joint_blocks)
        ]

    def forward(self, standardised: Sequence[Tensor], seeds: Array | None) -> Prediction:
        layers = self.layers(standardised[0], seeds)
        return Prediction(layers.refined[-1], layers.chosen.logits)

    def layers(self, features: Tensor, seeds: Array | None) -> Layers:
        windows, frames, width = features.shape[0], self.config.frames_out, self.config.width
        tokens = self.stem(features).reshape(windows, -1, width) + self.positions
        for encoder_layer in self.encoder:
            tokens = encoder_layer(tokens, seeds)

        def as_poses(x: Tensor) -> Tensor:
            return x.reshape(windows, -1, frames, self.layout.coordinates)

        proposers = ops.concatenate(*[tokens] * self.repeats, axis=1)
        scored = [Prediction(as_poses(self.proposal(proposers)), self.proposal_score(proposers))]
        (poses, _), queries = self._choose(scored[0], proposers, self.ranks.shape[0])
        queries = queries + self.ranks
        for layer, score in zip(self.pose_decoder, self.scores, strict=True):
            queries = layer(queries, tokens, seeds)
            poses = _detached(poses) + as_poses(layer.offsets(queries))
            scored.append(Prediction(poses, score(queries)))

        chosen, queries = self._choose(scored[-1], queries, self.config.slots)
        queries = queries.reshape(windows, -1, 1, width) + self.joints
        by_joint = (*queries.shape[:3], frames, 3)
        queries, poses, refined = queries.reshape(windows, -1, width), chosen.poses, []
        for layer in self.joint_decoder:
            queries = layer(queries, tokens, seeds)
            offsets = ops.swap(layer.offsets(queries).reshape(by_joint), axis=2)
            poses = _detached(poses) + as_poses(offsets)
            refined.append(poses)
        return Layers(scored, chosen, refined)

    def _choose(self, among: Prediction, states: Tensor, count: int) -> tuple[Prediction, Tensor]:
        """The `count` most confident, and the states that they were read from."""
        rows = self.backend.implementation(top_k)(among.logits.data, count)
        poses, logits, states = (ops.take(x, rows=rows) for x in (*among, states))
        return Prediction(poses, logits), states

    def loss(
        self, features: Sequence[Tensor], seeds: Array, targets: Array, whole: BatchSize
    ) -> Tensor:
        """Each scored layer is matched anew. The joint decoder keeps the chosen poses' match."""
        layers = self.layers(self.standardise(features)[0], seeds)
        pose_weight = POSE_WEIGHT * self.statistics.pose_deviation**2
        count, per_person = whole.coordinates, self.config.frames_out * self.layout.coordinates

        def matched(prediction: Prediction) -> Array:
            poses, logits = (x.data for x in prediction)
            weight = FOCAL_WEIGHT / pose_weight
            return self.backend.implementation(match)(poses, logits, targets, weight)

        pose, focal = [], []
        for layer in layers.scored:
            slots = matched(layer)
            pose.append(ops.pose_error(layer.poses, targets=targets, slots=slots, count=count))
            focal.append(
                ops.focal_error(layer.logits, slots=slots, count=count, per_person=per_person)
            )
        slots = matched(layers.chosen)
        pose += [
            ops.pose_error(x, targets=targets, slots=slots, count=count) for x in layers.refined
        ]
        return pose_weight * reduce(ops.add, pose) + FOCAL_WEIGHT * reduce(ops.add, focal)

    @property
    def window_size(self) -> int:
        joints = self.config.slots * len(self.layout.skeleton.joints)
        return max(super().window_size, joints * self.config.width)

    @classmethod
    def least_weights(cls, config: ModelConfig, layout: Layout) -> int:
        joint_decoder = config.joint_blocks * (config.width + config.ffn_width)
        heads = config.decoder_blocks * config.frames_out * layout.coordinates
        return super().least_weights(config, layout) + config.width * (joint_decoder + heads)


def _detached(x: Tensor) -> Tensor:
    """A layer learns to correct the pose that it is given, and sends no gradient back to it."""
    return Tensor(x.data, x.backend)
