"""A data set's arrays in one file, written once and then memory-mapped; and its verdicts.

The file holds each take's (frames, people) as int64, then the features of each scale and the
poses as float32. Another has the verdicts as JSON. Each ends in a checksum, and its name holds a
digest of the recordings and one of the settings.
"""

import json
import math
import mmap
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from ...autograd import Array, Backend
from ...autograd.ops.spectral import POWER_FLOOR
from ..errors import UserError
from ..files import CHECKSUM_BYTES, add_checksum, atomic, digest, is_intact, require_space, stamp
from ..formats.manifest import Entry, Manifest
from ..layout import Layout
from .agreement import Agreement
from .alignment import Alignment
from .check import Verdict
from .clock import Clock
from .dataset import Dataset, Take, lay_out
from .fill import Filler, array_shapes
from .findings import Finding

VERSION = 3  # raise it with any change to the files' layout, their values or the checks
_COUNT, _VALUE = np.dtype("<i8"), np.dtype("<f4")


class Cache:
    """The cache of the data set in `folder` as its files are now, kept under `home`."""

    def __init__(
        self, folder: Path, manifest: Manifest, layout: Layout, backend: Backend, home: Path | None
    ) -> None:
        self.manifest, self.layout, self.folder = manifest, layout, folder / "cache"
        if home is not None and home.resolve() != self.folder.resolve():
            # A folder of its own, since other data sets may be given the same home.
            self.folder = home / f"{folder.resolve().name}-{digest(folder.resolve())}"
        self.source, self.states = folder, [_state(folder, take) for take in manifest.takes]
        self.recordings = digest(VERSION, manifest.ambisonics, self.states)
        # Backends round differently, and a run must not depend on who built its cache.
        features = (layout.front_end, layout.mel_scales, POWER_FLOOR, layout.channels)
        settings = (features, layout.levelled, layout.skeleton.joints, layout.fps)
        name = f"{self.recordings}-{digest(settings, backend.name, backend.dtype.name)}.features"
        self.path = self.folder / name
        checked = digest(layout.skeleton, layout.fps, layout.sample_rate, layout.audio_channels)
        self.verdicts_path = self.folder / f"{self.recordings}-{checked}.verdicts"

    def load_verdicts(self) -> list[Verdict]:
        """One for each take, or none."""
        if not is_intact(self.verdicts_path):
            return []
        stored = json.loads(self.verdicts_path.read_bytes()[:-CHECKSUM_BYTES])
        return [
            Verdict(
                Alignment(Clock(*clock), start, stop, Agreement(*agreement), note),
                [Finding(*finding) for finding in findings],
                *rest,
            )
            for (clock, start, stop, agreement, note), findings, *rest in stored
        ]

    def save_verdicts(self, verdicts: Sequence[Verdict]) -> None:
        """While `locked`."""
        with atomic(self.verdicts_path) as temporary:
            temporary.write_text(json.dumps(verdicts), "ascii")
            add_checksum(temporary)

    def load(self) -> Dataset | None:
        """The data set as read-only views of the file, or None if that is absent or damaged."""
        entries = self.manifest.takes
        if not is_intact(self.path):
            return None
        try:
            with self.path.open("rb") as file:
                memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            counts = np.frombuffer(memory, _COUNT, 2 * len(entries)).reshape(-1, 2).tolist()
        except (OSError, ValueError):
            return None
        sizes = [(e.name, e.group, n[0], n[1]) for e, n in zip(entries, counts, strict=True)]
        takes = lay_out(self.layout, sizes)
        places, size = _places(self.layout, takes)
        if size + CHECKSUM_BYTES != len(memory):
            return None
        arrays: list[Array] = [np.ndarray(shape, _VALUE, memory, at) for at, shape in places]
        return Dataset(self.layout, tuple(arrays[:-1]), arrays[-1], takes, self.manifest.simulated)

    @contextmanager
    def writing(self, takes: Sequence[Take]) -> Iterator[Filler]:
        """While `locked`: remove what is stale, and fill a file that appears only when whole."""
        for path in (*self.folder.glob("*.features"), *self.folder.glob("*.verdicts")):
            if not path.name.startswith(self.recordings):  # a killed run's hidden file, too
                with suppress(OSError):
                    path.unlink()
        places, size = _places(self.layout, takes)
        require_space(self.folder, size)
        with atomic(self.path) as temporary, temporary.open("wb") as file:
            file.write(np.array([(take.frames, take.people) for take in takes], _COUNT).tobytes())
            lock = threading.Lock()
            *features, poses = (_FileRows(file, lock, at, shape) for at, shape in places)
            yield Filler(self.layout, features, poses)
            for take, state in zip(self.manifest.takes, self.states, strict=True):
                if _state(self.source, take) != state:  # this run would see old and new mixed
                    raise UserError(f"take {take.name} changed while it was read: run this again")
            file.flush()
            add_checksum(temporary)


@dataclass(frozen=True)
class _FileRows:
    """Plain writes: through a writable map, a full disk would kill the process with SIGBUS."""

    file: BinaryIO
    lock: threading.Lock
    offset: int
    shape: tuple[int, ...]

    def __setitem__(self, rows: slice, values: Array) -> None:
        content = values.astype(_VALUE, copy=False).tobytes()
        with self.lock:
            self.file.seek(self.offset + rows.start * math.prod(self.shape[1:]) * _VALUE.itemsize)
            self.file.write(content)


@contextmanager
def locked(folder: Path, *, progress: bool) -> Iterator[None]:
    """The sole right to write in a cache's folder, which a killed process gives back."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            if progress:
                print(f"Waiting for another run to fill {folder}", file=sys.stderr)
            held = lock.acquire()
        with held:
            yield
    except OSError as error:
        raise UserError(
            f"cannot write the features' cache in {folder}: {error.strerror or error}. "
            "Give it another place with --cache DIR"
        ) from error


def _places(layout: Layout, takes: Sequence[Take]) -> tuple[list[tuple[int, tuple[int, ...]]], int]:
    """Each array's offset and shape, and the file's size."""
    shapes = array_shapes(layout, takes)
    sizes = [math.prod(shape) * _VALUE.itemsize for shape in shapes]
    *offsets, end = accumulate(sizes, initial=2 * len(takes) * _COUNT.itemsize)
    return list(zip(offsets, shapes, strict=True)), end


def _state(folder: Path, take: Entry) -> list[object]:
    """What a take's values depend on. Its name, group, subjects and `accept` are only labels."""
    stamps = [stamp(folder / name) for name in (*take.sound_files, *take.poses)]
    return [replace(take, name="", group="", subjects=(), accept=()), *stamps]
