"""The stretch of a take that a page shows, from a data set or from loose files."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....autograd import Array
from ...data.dataset import Dataset, Take, lay_out
from ...data.fill import CHUNK_FRAMES, Filler, allocate, samples_in, whole_strides
from ...errors import UserError
from ...formats.audio import Audio, open_audio
from ...formats.manifest import read_manifest
from ...formats.poses import interpolate, read_pose_file
from ...layout import Layout
from ...model.base import PoseModel
from ...tracking.windows import hop_frames

MOST_FRAMES = 24_000  # on one page: 20 minutes at 20 fps
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Frames are counted from the beginning of the whole take."""

    data: Dataset  # of one take: the frames shown, and those that their windows need
    origin: int  # the frame with which `data`'s take begins
    shown: range
    total: int
    truth: str | None  # where the true poses are from, in words
    audio: Audio | None = None  # the whole take's, unless it is in a data set

    @property
    def take(self) -> Take:
        return self.data.takes[0]


def from_take(
    model: PoseModel, data: Dataset, take: Take, *, start: float = 0, duration: float | None = None
) -> Excerpt:
    """`duration` seconds from `start`; by default the rest of the take, as far as a page holds."""
    data.require_layout(model.layout)
    shown, needed = _frames(model, take.name, take.frames, start, duration)
    part = replace(take, start=take.start + needed.start, frames=len(needed))
    source = f"from the data set, where the take is in group {take.group}"
    return Excerpt(data.only([part]), needed.start, shown, take.frames, source)


def from_audio(
    model: PoseModel,
    paths: Sequence[Path],
    *,
    truth: Sequence[Path] = (),
    ambisonics: str | None = None,
    start: float = 0,
    duration: float | None = None,
) -> Excerpt:
    """The same, from one take's audio files, and pose files that begin at the same instant."""
    layout, name = model.layout, paths[0].name
    rate, step = layout.mel_scales[0].sample_rate, whole_strides(layout, CHUNK_FRAMES)
    audio = open_audio(
        paths, sample_rate=rate, ambisonics=ambisonics, channels=layout.audio_channels
    )
    total = audio.samples // samples_in(layout, layout.stride) * layout.stride
    shown, needed = _frames(model, name, total, start, duration)
    poses = _true_poses(truth, layout, (np.array(needed) + 0.5) / layout.fps)

    takes = lay_out(layout, [(name, "", len(needed), poses.shape[1])])
    data = allocate(layout, takes, simulated=_is_simulated(paths[0]))
    filler = Filler(layout, data.features, data.poses)
    filler.put_poses(takes[0], poses)
    for first in range(0, len(needed), step):
        frames = min(step, len(needed) - first)
        samples = audio.read(samples_in(layout, needed[first]), samples_in(layout, frames))
        filler.put_audio(first, frames, samples, model.backend)
    source = f"{', '.join(path.name for path in truth)}, taken to begin with the audio"
    return Excerpt(data, needed.start, shown, total, source if truth else None, audio)


def _frames(
    model: PoseModel, name: str, total: int, start: float, duration: float | None
) -> tuple[range, range]:
    """The frames to show, and around them those of the windows that `Tracker` would use."""
    fps, length, hop = model.layout.fps, model.config.frames_in, hop_frames(model)
    if total < length:
        raise UserError(f"{name} lasts {total / fps:.2f} s, and the model needs {length / fps:g} s")
    if not 0 <= start * fps < total:
        raise UserError(f"--start must be within {name}, which lasts {total / fps:.2f} s")
    if duration is not None and not 0 < duration * fps <= MOST_FRAMES:
        raise UserError(f"--duration must be above 0 and at most {MOST_FRAMES / fps:g} s")
    first = min(round(start * fps), total - 1)
    count = MOST_FRAMES if duration is None else max(round(duration * fps), 1)
    shown = range(first, min(first + count, total))
    windows = [max(math.ceil((end - length) / hop), 0) for end in (shown.start + 1, shown.stop)]
    end = min(windows[1] * hop + length, total)
    return shown, range(min(windows[0] * hop, (end - length) // hop * hop), end)


def _true_poses(paths: Sequence[Path], layout: Layout, seconds: Array) -> Array:
    """The people of all files, each NaN after the end of theirs."""
    people = [np.empty((len(seconds), 0, len(layout.skeleton.joints), 3), np.float32)]
    for path in paths:
        capture = read_pose_file(path, skeleton=layout.skeleton)
        for note in capture.notes:
            log.info(note)
        people.append(interpolate(capture.poses, capture.fps, seconds))
        people[-1][seconds > capture.seconds] = np.nan
    return np.concatenate(people, axis=1)


def _is_simulated(audio: Path) -> bool:
    """Whether it lies in a data set that says so."""
    for folder in audio.resolve().parents[:2]:
        with suppress(UserError):
            return read_manifest(folder).simulated
    return False
