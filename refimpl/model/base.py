"""What every architecture shares: its front end, its units and its flat parameters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ...autograd import REFERENCE, Array, Backend, Parameters, Scope, Tensor, ops
from ...autograd.runtime import to_host
from ..devices import backend_that_runs
from ..errors import UserError
from ..features.levelling import level
from ..features.signature import Signature
from ..layout import AMP_LAYOUT, Layout
from .config import ModelConfig
from .decoder import Prediction
from .loss import BatchSize, set_loss
from .statistics import Statistics

MOST_TOKENS = 8192  # attention grows with the square; the paper has 168


class PoseModel(ABC):
    """A network, with all that prediction needs. A subclass gives the layers."""

    architecture: ClassVar[str]

    def __init__(
        self,
        config: ModelConfig = ModelConfig(),  # noqa: B008 (frozen)
        layout: Layout = AMP_LAYOUT,
        statistics: Statistics | None = None,
        *,
        backend: Backend = REFERENCE,
        seed: int = 0,
    ) -> None:
        self.config, self.layout = config, layout
        self.statistics = statistics or Statistics.neutral(layout)
        self.learnt_from: list[dict[str, Any]] = []  # see `training.provenance`
        self.signature: Signature | None = None  # of the sound that it was trained on
        self._check()
        self._build_on(backend_that_runs(self._try_loss, backend), seed)

    @classmethod
    def with_weights(
        cls,
        config: ModelConfig,
        layout: Layout,
        statistics: Statistics,
        weights: Mapping[str, Array],
        backend: Backend = REFERENCE,
    ) -> Self:
        """A stored model. Sizes far beyond the weights are refused before they take memory."""
        if cls.least_weights(config, layout) > sum(x.size for x in weights.values()):
            raise UserError("its header claims more weights than it holds")
        model = cls(config, layout, statistics, backend=backend)
        model.parameters.load(weights)
        return model

    @abstractmethod
    def build(self, scope: Scope) -> None:
        """Make the layers."""

    @abstractmethod
    def forward(self, standardised: Sequence[Tensor], seeds: Array | None) -> Prediction:
        """`seeds` drive dropout, one for each window; they are None outside training."""

    def __call__(self, features: Sequence[Tensor], seeds: Array | None = None) -> Prediction:
        """From (windows, rows, channels, width) for each scale, before standardisation."""
        return self.forward(self.standardise(features), seeds)

    def loss(
        self, features: Sequence[Tensor], seeds: Array, targets: Array, whole: BatchSize
    ) -> Tensor:
        """These windows' part of the loss of the `whole` batch."""
        return set_loss(self(features, seeds), targets, whole)

    def front_end(self, audio: Tensor) -> list[Tensor]:
        """(windows, channels, samples) to the features of each scale."""
        if self.layout.levelled:  # on the host, and without a gradient
            levelled = level(self.backend.implementation(to_host)(audio.data))
            audio = Tensor(self.backend.array(levelled, audio.data.dtype), self.backend)
        return [self.layout.transform(audio, scale) for scale in self.layout.mel_scales]

    def standardise(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [
            ops.standardise(x, **units, dtype=self.backend.dtype)
            for x, units in zip(features, self._feature_units, strict=True)
        ]

    def targets(self, poses: Array) -> Array:
        """True poses (windows, N_out, people, joints, 3), in the units of a `Prediction`."""
        flat = Tensor(poses.reshape(*poses.shape[:3], -1), self.backend)
        return ops.standardise(flat, **self._pose_units, dtype=self.backend.master_dtype).data

    @property
    def window_size(self) -> int:
        """About the number of values in one window's activation."""
        return self.layout.tokens(self.config.frames_in) * self.config.width

    @classmethod
    def least_weights(cls, config: ModelConfig, layout: Layout) -> int:
        """A lower bound on the parameters, to be had without building the model."""
        blocks = config.encoder_blocks + config.decoder_blocks
        return blocks * config.width * (config.width + config.ffn_width)

    def _check(self) -> None:
        config, layout = self.config, self.layout
        if config.architecture != self.architecture:
            raise UserError(f"this is the configuration of {config.architecture}: use build_model")
        if config.frames_in % layout.stride:
            raise UserError(f"frames_in must be a multiple of the longest scale, {layout.stride}")
        queries = config.slots * (config.frames_out + 1)
        if max(layout.tokens(config.frames_in), queries) > MOST_TOKENS:
            raise UserError(
                f"a window may have at most {MOST_TOKENS:,} tokens, and as many queries"
            )
        if not self.statistics.fits(layout):
            raise UserError("the statistics have other shapes than the layout's features and poses")

    def _build_on(self, backend: Backend, seed: int) -> None:
        scope, stats = Scope(np.random.default_rng(seed)), self.statistics
        self.backend = backend
        self.build(scope)
        self.parameters = Parameters(scope, backend)

        def units(mean: Array, deviation: Array) -> dict[str, Array]:
            named = {"mean": mean, "deviation": deviation}
            return {name: backend.array(x, backend.master_dtype) for name, x in named.items()}

        self._feature_units = list(map(units, stats.feature_means, stats.feature_deviations))
        mean_pose = stats.mean_pose.ravel()
        self._pose_units = units(mean_pose, np.full(len(mean_pose), stats.pose_deviation))

    def _try_loss(self, backend: Backend) -> None:
        """On one window of zeros, so that every operation of the model is called."""
        self._build_on(backend, seed=0)
        config, layout = self.config, self.layout
        shapes = [(1, s.rows(config.frames_in), layout.channels, s.width) for s in layout.scales]
        features = [Tensor(np.zeros(shape, backend.dtype), backend) for shape in shapes]
        targets = np.zeros((1, config.frames_out, 1, layout.coordinates), backend.dtype)
        self.loss(features, np.zeros(1, np.uint32), targets, BatchSize.of(targets, backend))
