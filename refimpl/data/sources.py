"""The files of one take, opened and checked, each still on its own clock."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..formats.audio import Audio, open_audio
from ..formats.capture import Capture
from ..formats.manifest import Entry, Manifest
from ..formats.poses import read_pose_file, require_equal_lengths
from ..layout import Layout


class Person(NamedTuple):
    name: str  # in the pose file, or ""
    label: str  # for messages
    is_seen: bool


@dataclass(frozen=True, eq=False)
class Sources:
    entry: Entry
    layout: Layout
    audio: Audio
    captures: tuple[Capture, ...]  # none for an empty room

    @property
    def seconds(self) -> float:
        """Of motion capture."""
        return min(capture.seconds for capture in self.captures)

    @property
    def is_aligned(self) -> bool:
        """Then there are no claps or marks to look for."""
        return self.entry.sync == "aligned" and self.entry.offset is None

    @property
    def people(self) -> list[Person]:
        people = []
        for file, capture in zip(self.entry.poses, self.captures, strict=True):
            for index, poses in enumerate(capture.poses.swapaxes(0, 1)):
                name = capture.people[index] if capture.people else ""
                label = name or f"person {index + 1} of {Path(file).name}"
                people.append(Person(name, label, not np.isnan(poses).all()))
        return people

    @property
    def notes(self) -> list[str]:
        return [note for capture in self.captures for note in capture.notes]


def open_sources(folder: Path, manifest: Manifest, entry: Entry, layout: Layout) -> Sources:
    """The poses are read; of the audio, only the headers."""
    audio = open_audio(
        [folder / name for name in entry.sound_files],
        sample_rate=layout.mel_scales[0].sample_rate,
        ambisonics=entry.ambisonics,
        unlabelled=manifest.ambisonics,
        channels=layout.audio_channels,
        one_per_channel=bool(entry.channels),
    )
    captures = tuple(
        read_pose_file(
            folder / name,
            unit=entry.unit,
            up=entry.up,
            skeleton=layout.skeleton,
            markers=entry.clapper if entry.sync == "clapper" else (),
        )
        for name in entry.poses
    )
    require_equal_lengths(captures, entry.poses, layout.fps)
    return Sources(entry, layout, audio, captures)
