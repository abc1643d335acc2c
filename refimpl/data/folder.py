"""A data set from a folder of recordings."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...autograd import Array, Backend
from ..errors import UserError
from ..formats.audio import Audio
from ..formats.manifest import Entry, Manifest, read_manifest, subjects_in_two_groups
from ..formats.poses import frame_middles, poses_at
from ..layout import Layout
from .cache import Cache, locked
from .dataset import Dataset, Take, lay_out
from .fill import CHUNK_FRAMES, samples_in, whole_strides
from .parallel import for_each
from .sources import about, open_sources
from .sync.alignment import align

PIECE_FRAMES = 4 * CHUNK_FRAMES  # read at once; the pieces of one long take go to all cores

log = logging.getLogger(__name__)


class AlignedTake(NamedTuple):
    audio: Audio
    first_sample: int  # of the first frame
    poses: Array  # (frames, people, joints, 3), at the layout's rate by the recorder's clock
    notes: list[str]


def open_dataset(
    folder: Path,
    layout: Layout,
    backend: Backend,
    *,
    cache: Path | None = None,
    progress: bool = True,
) -> Dataset:
    """The takes that `folder/manifest.toml` lists, memory-mapped and read-only.

    Their features are computed on `backend` if the files or the layout are new, and are kept
    under `cache`, by default `folder/cache`.
    """
    manifest = read_manifest(folder)
    if shared := subjects_in_two_groups(manifest.takes):
        raise UserError(shared[0])
    store = Cache(folder, manifest, layout, backend, cache)
    if data := store.load():
        return data
    with locked(store.folder, progress=progress):
        if not store.load():  # another run may have built it while this one waited
            _build(store, folder, backend, progress)
        if data := store.load():
            return data
    raise UserError(f"cannot map {store.path} into memory: try another disk with --cache DIR")


def open_take(folder: Path, manifest: Manifest, entry: Entry, layout: Layout) -> AlignedTake:
    """One take, synchronised and trimmed.

    The poses are moved to the recorder's clock, so the model hears in training just what it
    will hear in prediction.
    """
    with about(entry):
        take = open_sources(folder, manifest, entry, layout)
        alignment = align(take)
    first = round(alignment.start * take.audio.sample_rate)
    middles = alignment.start + frame_middles(alignment.stop - alignment.start, layout.fps)
    middles = middles[: (take.audio.samples - first) // samples_in(layout, 1)]
    if take.captures:
        poses = poses_at(take.captures, alignment.clock.to_capture(middles))
    else:
        poses = np.empty((len(middles), 0, len(layout.skeleton.joints), 3), np.float32)
    return AlignedTake(take.audio, first, poses, [*take.notes, *filter(None, [alignment.note])])


def _build(store: Cache, folder: Path, backend: Backend, progress: bool) -> None:
    layout, manifest = store.layout, store.manifest
    opened = for_each(
        lambda entry: open_take(folder, manifest, entry, layout),
        manifest.takes,
        label="Reading",
        progress=progress,
    )
    sizes = []
    for entry, source in zip(manifest.takes, opened, strict=True):
        sizes.append((entry.name, entry.group, len(source.poses), source.poses.shape[1]))
        for note in source.notes:
            log.info("%s: %s", entry.name, note)
    takes, step = lay_out(layout, sizes), whole_strides(layout, PIECE_FRAMES)

    with store.writing(takes) as filler:

        def transform(piece: tuple[Take, AlignedTake, int]) -> None:
            take, source, first = piece
            frames = min(step, take.frames - first)
            start = source.first_sample + samples_in(layout, first)
            audio = source.audio.read(start, samples_in(layout, frames))
            filler.put_audio(take.start + first, frames, audio, backend)

        pieces = []
        for take, source in zip(takes, opened, strict=True):
            filler.put_poses(take, source.poses)
            pieces += [(take, source, first) for first in range(0, take.frames, step)]
        for_each(transform, pieces, label="Computing features", progress=progress)
