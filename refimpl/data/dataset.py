"""A data set: the features and poses of all takes, laid end to end."""

import mmap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..layout import Layout


@dataclass(frozen=True)
class Take:
    """One unbroken recording. `start` and `frames` are multiples of the layout's stride."""

    name: str
    group: str  # takes that share a subject share a group
    start: int
    frames: int
    people: int
    fingerprints: Sequence[str] = field(default=(), compare=False)  # of its files, if it has any


@dataclass(frozen=True, eq=False)
class Dataset:
    """Subsets share the arrays, which may be memory-mapped, and differ only in `takes`."""

    layout: Layout
    features: tuple[Array, ...]  # float32 (rows, channels, width) for each scale
    poses: Array  # float32 (frames, people, joints, 3): metres, z up, NaN where lost or absent
    takes: tuple[Take, ...]
    simulated: bool = False

    @property
    def groups(self) -> list[str]:
        return sorted({take.group for take in self.takes})

    @property
    def minutes(self) -> float:
        return sum(take.frames for take in self.takes) / self.layout.fps / 60

    def only(self, takes: Iterable[Take]) -> "Dataset":
        return replace(self, takes=tuple(takes))

    def split(self, test_group: str) -> tuple["Dataset", "Dataset"]:
        """The takes of all other groups, and those of `test_group`."""
        if test_group not in self.groups or len(self.groups) < 2:
            raise UserError(
                f"testing on group {test_group!r} needs it and at least one other; "
                f"the data has {', '.join(map(repr, self.groups))}"
            )
        return (
            self.only(take for take in self.takes if take.group != test_group),
            self.only(take for take in self.takes if take.group == test_group),
        )

    def release_pages(self) -> None:
        """Let go of what has been read of a memory-mapped file. It is read again when needed."""
        owner: object = self.poses
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
        if isinstance(owner, mmap.mmap) and hasattr(owner, "madvise"):
            owner.madvise(mmap.MADV_DONTNEED)

    def require_layout(self, layout: Layout) -> None:
        if layout != self.layout:
            raise UserError("this data's skeleton, rate or features are not those of the model")

    def require_slots(self, slots: int) -> None:
        """Refuse the data if a model with so many slots could not hold all its people."""
        if (people := self.poses.shape[1]) > slots:
            crowded = "".join([f" in take {t.name!r}" for t in self.takes if t.people > slots][:1])
            raise UserError(
                f"there are {people} people{crowded}, but the model has only {slots} slots: "
                "use a model with more"
            )

    def window_starts(self, frames: int, hop: int) -> Array:
        """The first frame of a window every `hop` frames. No window crosses takes."""
        starts = [
            start
            for take in self.takes
            for start in range(take.start, take.start + take.frames - frames + 1, hop)
        ]
        if not starts:
            groups = " or ".join(map(repr, self.groups))
            raise UserError(f"no take of group {groups} is as long as a window, {frames} frames")
        return np.array(starts, np.int64)


def lay_out(layout: Layout, takes: Sequence[tuple[str, str, int, int]]) -> tuple[Take, ...]:
    """Place takes given as (name, group, frames, people), each cut to whole strides."""
    placed, start = [], 0
    for name, group, frames, people in takes:
        placed.append(Take(name, group, start, frames - frames % layout.stride, people))
        start += placed[-1].frames
    return tuple(placed)
