"""`plus`, which is ours: a whole window as one token, and a loss on the joints' distances."""

from collections.abc import Sequence

from ...autograd import Array, Scope, Tensor, ops
from ..layout import Layout
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..model.decoder import Prediction
from ..model.layers import FeedForward, Linear
from ..model.loss import BatchSize, match_people


class Plus(PoseModel):
    """With one token nothing is left to attend to, so a block is only the paper's FFN."""

    architecture = "plus"

    def build(self, scope: Scope) -> None:
        config, layout = self.config, self.layout
        self.stems = [
            Linear(scope / "stems" / index, layout.channels * scale.width, config.width, relu=True)
            for index, scale in enumerate(layout.scales)
        ]
        rows = layout.tokens(config.frames_in) // layout.channels
        self.join = Linear(scope / "join", rows * config.width, config.width)
        self.blocks = [
            FeedForward(scope / "blocks" / index, config) for index in range(config.encoder_blocks)
        ]
        outputs = config.slots * config.frames_out * layout.coordinates
        self.pose_head = Linear(scope / "pose_head", config.width, outputs)
        self.confidence_head = Linear(scope / "confidence_head", config.width, config.slots)

    def forward(self, standardised: Sequence[Tensor], seeds: Array | None) -> Prediction:
        config, windows = self.config, standardised[0].shape[0]
        rows = []
        for site, (stem, x) in enumerate(zip(self.stems, standardised, strict=True)):
            if config.dropout and seeds is not None:  # on the features: it hurts on the branches
                x = ops.dropout(x, rate=config.dropout, seeds=seeds, site=site)
            rows.append(stem(ops.reshape(x, shape=(*x.shape[:2], -1))))
        token = self.join(ops.reshape(ops.concatenate(*rows, axis=1), shape=(windows, 1, -1)))
        for block in self.blocks:
            token = block(token, None)
        poses = self.pose_head(token)
        return Prediction(
            ops.reshape(poses, shape=(windows, config.slots, config.frames_out, -1)),
            ops.reshape(self.confidence_head(token), shape=(windows, config.slots)),
        )

    def loss(
        self, features: Sequence[Tensor], seeds: Array, targets: Array, whole: BatchSize
    ) -> Tensor:
        prediction, skeleton = self(features, seeds), self.layout.skeleton
        slots, confidence = match_people(prediction, targets, whole)
        root = tuple(skeleton.indices(skeleton.root[0], skeleton.root[-1]))
        distance = ops.joint_distance(
            prediction.poses, targets=targets, slots=slots, count=whole.coordinates, root=root
        )
        return ops.add(distance, confidence)

    @property
    def window_size(self) -> int:
        return self.config.ffn_width

    @classmethod
    def least_weights(cls, config: ModelConfig, layout: Layout) -> int:
        return config.width * (config.encoder_blocks * config.ffn_width + config.slots)
