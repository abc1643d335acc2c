"""The model's window, slid along audio that arrives in pieces."""

from collections.abc import Iterator

import numpy as np

from ...autograd import Array
from ...autograd.runtime import gather
from ..data.fill import samples_in
from ..errors import UserError
from ..model.base import PoseModel
from ..model.inference import Estimate, Predictor
from ..spectrogram import features_of
from .refusals import Refusals

BATCHES = (32, 4, 1)  # windows at once; few sizes, since a GPU records a graph for each


def hop_frames(model: PoseModel) -> int:
    """The longest step between windows that skips no frame and lets them share their spectra."""
    predicted, stride = model.config.frames_out, model.layout.stride
    if predicted < stride:
        raise UserError(f"to be tracked, a model must predict at least {stride} frames a window")
    return predicted - predicted % stride


class SlidingWindows:
    """Gives batches of windows: the frame before which each ends, and the model's estimate."""

    def __init__(self, model: PoseModel, refusals: Refusals) -> None:
        self.refusals = refusals
        self.model, self.layout, self.predict = model, model.layout, Predictor.from_features(model)
        self.length, self.hop = model.config.frames_in, hop_frames(model)
        self.per_frame = samples_in(model.layout, 1)
        self.heard = 0  # samples so far
        self.end = 0  # frames so far whose windows are done
        capacity = (self.length + BATCHES[0] * self.hop) * self.per_frame
        self._audio = np.empty((self.layout.audio_channels, capacity), np.float32)
        self._origin = 0  # the sample at which `_audio` begins
        self._shared: list[Array] = []  # each scale's rows that the next window begins with

    def push(self, audio: Array) -> Iterator[tuple[Array, Estimate]]:
        """Every window that (channels, samples) completes."""
        while audio.shape[1]:
            held = self.heard - self._origin
            piece, audio = np.hsplit(audio, [self._audio.shape[1] - held])
            self._audio[:, held : held + piece.shape[1]] = piece
            self.heard += piece.shape[1]
            for count in BATCHES:
                while (self._next_start + self._span(count)) * self.per_frame <= self.heard:
                    yield self._advance(count)
            self._forget()

    def finish(self) -> Iterator[tuple[Array, Estimate]]:
        """If whole frames are left over, one more window, which ends with the last of them."""
        frames = self.heard // self.per_frame
        if self.length <= self.end < frames:
            self.end = frames
            spectra = self._spectra(frames - self.length, frames)  # off the others' grid
            yield self._estimate(np.array([frames]), [rows[None] for rows in spectra])

    @property
    def _next_start(self) -> int:
        return self.end - self.length + self.hop if self.end else 0

    def _span(self, count: int) -> int:
        return self.length + (count - 1) * self.hop

    def _advance(self, count: int) -> tuple[Array, Estimate]:
        first, offsets = self._next_start, np.arange(count) * self.hop
        spectra = self._spectra(self.end, first + self._span(count))
        if self._shared:
            spectra = [np.concatenate(pair) for pair in zip(self._shared, spectra, strict=True)]
        windows, self._shared = [], []
        for scale, rows in zip(self.layout.scales, spectra, strict=True):
            starts = np.arange(count) * scale.rows(self.hop)
            windows.append(gather(rows, starts, scale.rows(self.length)))
            self._shared.append(rows[scale.rows(count * self.hop) :])
        self.end = first + self._span(count)
        return self._estimate(first + offsets + self.length, windows)

    def _estimate(self, ends: Array, windows: list[Array]) -> tuple[Array, Estimate]:
        probed = [self.refusals.has_probe(self._samples(end - self.length, end)) for end in ends]
        return ends, self.refusals.apply(self.predict(*windows), windows, np.array(probed))

    def _samples(self, first: int, end: int) -> Array:
        start, stop = (frame * self.per_frame - self._origin for frame in (first, end))
        return self._audio[:, start:stop]

    def _spectra(self, first: int, end: int) -> list[Array]:
        return features_of(self._samples(first, end), self.layout, self.model.backend)

    def _forget(self) -> None:
        """Keep the audio from the last window's start: the one that `finish` adds may need it."""
        origin = max(self.end - self.length, 0) * self.per_frame
        if dropped := origin - self._origin:
            kept = self.heard - origin
            self._audio[:, :kept] = self._audio[:, dropped : dropped + kept]
            self._origin = origin
