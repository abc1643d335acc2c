"""Putting takes into a data set's arrays, whether those are in memory or in a file."""

import math
import os
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ...autograd import Array, Backend
from ..errors import UserError
from ..layout import Layout
from ..spectrogram import features_of
from .dataset import Dataset, Take

CHUNK_FRAMES = 48  # audio is transformed in chunks, so that a device sees few distinct shapes


class Rows(Protocol):
    """What `Filler` needs of an array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __setitem__(self, rows: slice, values: Array, /) -> None: ...


def array_shapes(layout: Layout, takes: Sequence[Take]) -> list[tuple[int, ...]]:
    """The shape of each scale's features, then that of the poses."""
    frames = sum(take.frames for take in takes)
    people = max([1, *(take.people for take in takes)])
    features = [(scale.rows(frames), layout.channels, scale.width) for scale in layout.scales]
    return [*features, (frames, people, len(layout.skeleton.joints), 3)]


def allocate(layout: Layout, takes: tuple[Take, ...], *, simulated: bool = False) -> Dataset:
    """A data set in memory, yet to be filled."""
    shapes = array_shapes(layout, takes)
    _require_memory(4 * sum(map(math.prod, shapes)))
    *features, poses = (np.empty(shape, np.float32) for shape in shapes)
    return Dataset(layout, tuple(features), poses, takes, simulated)


def _require_memory(size: int) -> None:
    """Unix grants more than it has, and kills the process when that is filled. Windows refuses."""
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if size > memory:
            raise UserError(
                f"these takes need {size / 1e9:,.1f} GB of memory, and there are "
                f"{memory / 1e9:,.1f} GB: use fewer minutes"
            )


class Filler:
    """Threads may share one, as long as they put different frames."""

    def __init__(self, layout: Layout, features: Sequence[Rows], poses: Rows) -> None:
        self.layout, self.features, self.poses = layout, features, poses

    def put_poses(self, take: Take, poses: Array) -> None:
        """From (at least `take.frames`, people, joints, 3). Further people's places get NaN."""
        padded = np.full((take.frames, *self.poses.shape[1:]), np.nan, np.float32)
        padded[:, : take.people] = poses[: take.frames]
        self.poses[take.start : take.start + take.frames] = padded

    def put_features(self, start: int, frames: int, features: Sequence[Array]) -> None:
        """The first `frames` frames of each scale's (rows, channels, width), at frame `start`."""
        for scale, target, values in zip(self.layout.scales, self.features, features, strict=True):
            target[scale.rows(start) : scale.rows(start + frames)] = values[: scale.rows(frames)]

    def put_audio(self, start: int, frames: int, audio: Array, backend: Backend) -> None:
        """The features of the first `frames` frames of (channels, samples)."""
        layout = self.layout
        step = whole_strides(layout, CHUNK_FRAMES)
        for first in range(0, frames, step):
            count = min(step, frames - first)
            chunk = audio[:, samples_in(layout, first) : samples_in(layout, first + count)]
            self.put_features(start + first, count, features_of(chunk, layout, backend))


def whole_strides(layout: Layout, frames: int) -> int:
    """`frames`, rounded up to where every scale starts a row."""
    return math.ceil(frames / layout.stride) * layout.stride


def samples_in(layout: Layout, frames: int) -> int:
    return round(frames * layout.mel_scales[0].sample_rate / layout.fps)
