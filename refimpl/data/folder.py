"""A data set from a folder of recordings."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...autograd import Array, Backend
from ..errors import UserError
from ..formats.audio import Audio
from ..formats.manifest import Entry, Manifest, read_manifest
from ..formats.poses import frame_middles, poses_at
from ..formats.stretches import stretches
from ..layout import Layout
from .cache import Cache, locked
from .check import Report, Verdict, check_take, review
from .dataset import Dataset, Take, lay_out
from .fill import CHUNK_FRAMES, samples_in, whole_strides
from .parallel import for_each
from .sources import open_sources

PIECE_FRAMES = 4 * CHUNK_FRAMES  # read at once; the pieces of one long take go to all cores
MOST_LINES = 10  # of faults or blemishes; `soundmhpe check` lists them all

log = logging.getLogger(__name__)


class AlignedTake(NamedTuple):
    audio: Audio
    first_sample: int  # of the first frame
    poses: Array  # (frames, people, joints, 3), at the layout's rate by the recorder's clock
    verdict: Verdict


def open_dataset(
    folder: Path,
    layout: Layout,
    backend: Backend,
    *,
    cache: Path | None = None,
    progress: bool = True,
) -> Dataset:
    """The takes that `folder/manifest.toml` lists, memory-mapped and read-only.

    They are checked as by `soundmhpe check`: a fault raises `UserError`, and a blemish is left
    out. Their features are computed on `backend` if the files or the layout are new. Verdicts
    and features are kept under `cache`, by default `folder/cache`.
    """
    manifest = read_manifest(folder)
    store = Cache(folder, manifest, layout, backend, cache)
    if not ((verdicts := store.load_verdicts()) and (data := store.load())):
        with locked(store.folder, progress=progress):
            # Another run may have built it while this one waited.
            if not ((verdicts := store.load_verdicts()) and (data := store.load())):
                verdicts, data = _build(store, verdicts, backend, progress), store.load()
    if not data:
        raise UserError(f"cannot map {store.path} into memory: try another disk with --cache DIR")
    if blemishes := _require_no_faults(manifest, verdicts).blemishes:
        log.warning(_first_of(blemishes))
    takes = zip(data.takes, manifest.takes, verdicts, strict=True)
    return data.only(part for take in takes for part in _unblemished(*take, layout))


def open_take(
    folder: Path, manifest: Manifest, entry: Entry, layout: Layout, verdict: Verdict | None = None
) -> AlignedTake:
    """One take, synchronised and trimmed; and checked, unless there is a `verdict` already.

    The poses are moved to the recorder's clock, so the model hears in training just what it
    will hear in prediction.
    """
    try:
        take = open_sources(folder, manifest, entry, layout)
        verdict = verdict or check_take(take)
    except UserError as error:
        raise UserError(f"{entry.name}: {error}") from error
    clock, start, stop, *_ = verdict.alignment
    first = round(start * take.audio.sample_rate)
    middles = start + frame_middles(stop - start, layout.fps)
    middles = middles[: (take.audio.samples - first) // samples_in(layout, 1)]
    if take.captures:
        poses = poses_at(take.captures, clock.to_capture(middles))
    else:
        poses = np.empty((len(middles), 0, len(layout.skeleton.joints), 3), np.float32)
    return AlignedTake(take.audio, first, poses, verdict)


def _build(store: Cache, known: list[Verdict], backend: Backend, progress: bool) -> list[Verdict]:
    layout, manifest = store.layout, store.manifest
    if known:
        _require_no_faults(manifest, known)
    opened = for_each(
        lambda job: open_take(store.source, manifest, job[0], layout, job[1]),
        list(zip_longest(manifest.takes, known)),
        label="Reading" if known else "Checking",
        progress=progress,
    )
    verdicts = [source.verdict for source in opened]
    store.save_verdicts(verdicts)
    for note in _require_no_faults(manifest, verdicts).notes:
        log.info(note)
    sizes = [
        (entry.name, entry.group, len(source.poses), source.poses.shape[1])
        for entry, source in zip(manifest.takes, opened, strict=True)
    ]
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
    return verdicts


def _require_no_faults(manifest: Manifest, verdicts: Sequence[Verdict]) -> Report:
    report = review(list(zip(manifest.takes, verdicts, strict=True)))
    if report.faults:
        raise UserError(_first_of(report.faults))
    return report


def _first_of(lines: list[str]) -> str:
    more = len(lines) - MOST_LINES
    rest = [f"and {more:,} more, which `soundmhpe check` lists"] if more > 0 else []
    return "\n".join(lines[:MOST_LINES] + rest)


def _unblemished(take: Take, entry: Entry, verdict: Verdict, layout: Layout) -> Iterator[Take]:
    """The stretches of a take between its blemishes, each a take of its own."""
    take = replace(take, fingerprints=verdict.fingerprints)
    spans = [span for one in verdict.findings if one.kind not in entry.accept for span in one.spans]
    if not spans:
        yield take
        return
    usable = np.ones(take.frames // layout.stride, bool)
    for first, last in (np.array(spans) - verdict.alignment.start) * layout.fps / layout.stride:
        usable[max(math.floor(first), 0) : max(math.ceil(last), 0)] = False
    for number, (first, end) in enumerate((stretches(usable) * layout.stride).tolist(), 1):
        name = take.name if number == 1 else f"{take.name}#{number}"
        yield replace(take, name=name, start=take.start + first, frames=end - first)
