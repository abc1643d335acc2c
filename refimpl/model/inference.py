"""Prediction without gradients, from host arrays to host arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...autograd import Array, Tensor, no_grad
from ...autograd.runtime import Step, map_shards, record, to_host
from ..errors import UserError
from ..spectrogram import features_of, require_floats
from .base import PoseModel

# From a step's inputs on the device to the features of some of its windows.
Features = Callable[[tuple[Array, ...], slice], Sequence[Tensor]]
Shape = tuple[int, ...]  # of one window of an input


class Estimate(NamedTuple):
    poses: Array  # (windows, slots, N_out, joints, 3), in metres
    confidences: Array  # (windows, slots), from 0 to 1


class Predictor:
    """Runs `model` on batches of inputs, recording its forward pass once for each batch shape.

    >>> from soundmhpe.refimpl import SoundMHPE
    >>> predict = Predictor.from_audio(SoundMHPE())
    >>> predict(np.zeros((2, 4, 57_600))).poses.shape
    (2, 15, 8, 21, 3)
    """

    def __init__(self, model: PoseModel, features: Features, shapes: list[Shape]) -> None:
        self.model, self.features, self.shapes = model, features, shapes
        self.prepare: Callable[[list[Array]], list[Array]] = list
        self.takes_audio = False
        self._recorded: dict[int, Step] = {}

    @classmethod
    def from_audio(cls, model: PoseModel) -> "Predictor":
        """One that takes audio (windows, channels, samples), with full scale at 1."""
        layout, scale = model.layout, model.layout.mel_scales[0]
        samples = layout.scales[0].rows(model.config.frames_in) * scale.window
        shapes: list[Shape] = [(layout.audio_channels, samples)]

        def front_end(sent: tuple[Array, ...], shard: slice) -> list[Tensor]:
            return model.front_end(Tensor(sent[0][shard], model.backend))

        predict = cls(model, front_end, shapes)
        predict.takes_audio = True
        if layout.on_host:  # so outside the recorded step
            predict.features = cls.from_features(model).features
            predict.prepare = lambda sent: features_of(sent[0], layout, model.backend)
        return predict

    @classmethod
    def from_features(cls, model: PoseModel) -> "Predictor":
        """One that takes an array (windows, rows, channels, width) for each scale."""
        layout, frames = model.layout, model.config.frames_in
        return cls(
            model,
            lambda sent, shard: [Tensor(x[shard], model.backend) for x in sent],
            [(scale.rows(frames), layout.channels, scale.width) for scale in layout.scales],
        )

    def __call__(self, *inputs: Array) -> Estimate:
        backend = self.model.backend
        if self.takes_audio:
            for audio in inputs:
                require_floats(np.asarray(audio))
        sent = [np.asarray(array, backend.master_dtype) for array in inputs]
        windows = len(sent[0]) if sent and sent[0].ndim else 0
        if not windows or [x.shape for x in sent] != [(windows, *shape) for shape in self.shapes]:
            raise UserError(
                f"the model takes one or more windows of shape {self.shapes}, "
                f"along a first axis; it was given {[x.shape for x in sent]}"
            )
        if windows not in self._recorded:
            self._recorded[windows] = backend.implementation(record)(self._forward)
        with np.errstate(over="ignore", invalid="ignore"):
            poses, logits = (
                backend.implementation(to_host)(array).astype(backend.master_dtype, copy=False)
                for array in self._recorded[windows](*self.prepare(sent))
            )
        if not np.isfinite(logits).all():  # attention spreads a NaN to every slot
            raise UserError("the model's output is not finite: look for NaN or extreme inputs")
        return Estimate(self.model.statistics.metres(poses), expit(logits))

    def _forward(self, *inputs: Array) -> tuple[Array, ...]:
        model = self.model

        def predict(shard: slice) -> tuple[Array, Array]:
            poses, logits = model(self.features(inputs, shard))
            return poses.data, logits.data

        with no_grad():
            run = model.backend.implementation(map_shards)
            return run(predict, len(inputs[0]), model.window_size)
