"""The files of one take, opened and checked, each still on its own clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError
from ..formats.audio import Audio, open_audio
from ..formats.capture import Capture
from ..formats.manifest import Entry, Manifest
from ..formats.poses import read_pose_file, require_equal_lengths
from ..layout import Layout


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
    def notes(self) -> list[str]:
        return [note for capture in self.captures for note in capture.notes]


def open_sources(folder: Path, manifest: Manifest, entry: Entry, layout: Layout) -> Sources:
    """The poses are read; of the audio, only the headers."""
    audio = open_audio(
        [folder / name for name in entry.audio],
        sample_rate=layout.mel_scales[0].sample_rate,
        ambisonics=entry.ambisonics,
        unlabelled=manifest.ambisonics,
        channels=layout.audio_channels,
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


@contextmanager
def about(entry: Entry) -> Iterator[None]:
    """Put the take's name before an error."""
    try:
        yield
    except UserError as error:
        raise UserError(f"take {entry.name}: {error}") from error
