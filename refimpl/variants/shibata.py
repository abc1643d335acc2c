"""Shibata et al.'s convolutional network (CVPR 2023), with a head for several people."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...autograd import Array, Scope, Tensor, ops
from ..errors import UserError
from ..layout import Layout
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..model.decoder import Prediction
from ..model.layers import Linear

SLOPE, EPSILON = 0.01, 1e-5  # of LeakyReLU and of batch normalisation
STAGES = (1, 2, 4, 4)  # their channels, in units of `stage_width`
FRAME_AXIS, BAND_AXIS = 1, 2
FRAMES_POOLED, BANDS_POOLED = 4, 8  # into one, at the deepest
# From features of zero mean, slots learn to stand where the noise says and not to listen. An offset
# lets the head give each slot a place of its own from the start, as a decoder's queries do.
HEAD_OFFSET = 3.0


class Convolution:
    """A convolution over (windows, frames, bands, channels), LeakyReLU and batch normalisation."""

    def __init__(self, scope: Scope, inputs: int, outputs: int, patch: tuple[int, int]) -> None:
        bound = (inputs * patch[0] * patch[1]) ** -0.5
        initial = scope.random.uniform(-bound, bound, (outputs, *patch, inputs))
        self.weight = scope.parameter("weight", initial)
        self.bias = scope.parameter("bias", np.zeros(outputs))
        self.gain = scope.parameter("norm.weight", np.ones(outputs))
        self.shift = scope.parameter("norm.bias", np.zeros(outputs))
        self.moments = scope.running("norm.moments", np.repeat([[0.0], [1.0]], outputs, axis=1))

    def __call__(self, x: Tensor, training: bool) -> Tensor:
        x = ops.convolve(x, self.weight, self.bias)
        moments = {"observe": self.moments.observe} if training else {"fixed": self.moments.average}
        return ops.leaky_batch_norm(
            x, self.gain, self.shift, slope=SLOPE, epsilon=EPSILON, **moments
        )


class Stack:
    """Convolutions from each of `widths` to the next."""

    def __init__(self, scope: Scope, widths: Sequence[int], patch: tuple[int, int]) -> None:
        self.layers = [
            Convolution(scope / index, inputs, outputs, patch)
            for index, (inputs, outputs) in enumerate(pairwise(widths))
        ]

    def __call__(self, x: Tensor, training: bool) -> Tensor:
        for layer in self.layers:
            x = layer(x, training)
        return x


class UNet:
    """Along time, on (windows, frames, 1, channels): halved twice, then doubled twice."""

    def __init__(self, scope: Scope, inputs: int, width: int) -> None:
        self.fine = Stack(scope / "fine", [inputs, width], (2, 1))
        self.middle = Stack(scope / "middle", [width, width], (2, 1))
        self.coarse = Stack(scope / "coarse", [width, width, width], (2, 1))

    def __call__(self, x: Tensor, training: bool) -> Tensor:
        fine = self.fine(x, training)
        middle = ops.max_pool(self.middle(fine, training), axis=FRAME_AXIS)
        coarse = ops.max_pool(self.coarse(middle, training), axis=FRAME_AXIS)
        return _add_doubled(fine, _add_doubled(middle, coarse))


def _add_doubled(skip: Tensor, coarser: Tensor) -> Tensor:
    """Each frame of `coarser` is added to two of `skip`."""
    pairs = skip.reshape(*coarser.shape[:2], 2, -1)
    return (pairs + coarser).reshape(skip.shape)


class Shibata(PoseModel):
    """Stages of 2-D convolutions, a temporal U-Net, four 1-D convolutions, and the head."""

    architecture = "shibata"

    def build(self, scope: Scope) -> None:
        config, layout, width = self.config, self.layout, self.config.width
        scale = layout.scales[0]
        if len(layout.scales) > 1 or scale.frames != 1 or scale.width % BANDS_POOLED:
            raise UserError(
                f"shibata takes one scale, of a row a frame and a multiple of {BANDS_POOLED} bands"
            )
        if config.frames_in % FRAMES_POOLED:
            raise UserError(
                f"shibata halves time twice, so frames_in must be a multiple of {FRAMES_POOLED}"
            )
        channels = [layout.channels, *(config.stage_width * factor for factor in STAGES)]
        self.stages = [
            Stack(scope / "stages" / index, [inputs, outputs, outputs], (3, 3))
            for index, (inputs, outputs) in enumerate(pairwise(channels))
        ]
        self.unet = UNet(scope / "unet", scale.width // BANDS_POOLED * channels[-1], width)
        self.tail = Stack(scope / "tail", [width] * 5, (3, 1))
        self.tail.layers[-1].shift.data += HEAD_OFFSET
        self.pose_head = Linear(scope / "pose_head", width, config.slots * layout.coordinates)
        self.confidence_head = Linear(
            scope / "confidence_head", config.frames_out * width, config.slots
        )

    def forward(self, standardised: Sequence[Tensor], seeds: Array | None) -> Prediction:
        config, training = self.config, seeds is not None
        x = ops.swap(standardised[0], axis=2)  # channels last
        for stage in self.stages[:-1]:
            x = ops.max_pool(stage(x, training), axis=BAND_AXIS)
        x = self.stages[-1](x, training)
        windows, frames = x.shape[:2]
        x = x.reshape(windows, frames, 1, -1)  # bands become channels
        x = self.tail(self.unet(x, training), training)
        x = ops.select(x, axis=FRAME_AXIS, start=frames - config.frames_out, stop=frames)
        if config.dropout and training:
            x = ops.dropout(x, rate=config.dropout, seeds=seeds, site=0)
        poses = self.pose_head(x).reshape(windows, config.frames_out, config.slots, -1)
        logits = self.confidence_head(x.reshape(windows, -1))
        return Prediction(ops.swap(poses, axis=1), logits)

    @property
    def window_size(self) -> int:
        return self.config.frames_in * self.layout.scales[0].width * self.config.stage_width

    @classmethod
    def least_weights(cls, config: ModelConfig, layout: Layout) -> int:
        stage, width = config.stage_width, config.width
        heads = config.slots * (layout.coordinates + config.frames_out)
        stages = stage * (stage + layout.channels) * 9
        return stages + width * (stage * layout.scales[0].width + 18 * width + heads)
