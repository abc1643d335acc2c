"""One WAV, RF64 or FLAC file: whether it is whole, what its channels are, and its samples."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from ...autograd import Array
from ..errors import UserError
from ..files import reading

SUFFIXES = (".wav", ".flac", ".amb", ".rf64")
A_FORMAT = "a-format"

_AMB_GUID = bytes.fromhex("2107d3118644c8c1ca000000")  # marks an .amb file, which is FuMa
_LONGEST_METADATA = 1 << 20
_LONGEST_TAIL = 1 << 12  # bytes outside any chunk, such as a tag that a player has appended


@dataclass(frozen=True)
class SoundFile:
    """A file that `open_sound_file` has checked. It is not held open, so threads may share this."""

    path: Path
    rate: int
    channels: int
    samples: int
    noted: str | None  # "ambix", "fuma" or A_FORMAT, if the metadata says

    def read(self, start: int, out: Array) -> None:
        """Fill float32 `out` (samples, channels) from sample `start`, with full scale at ±1."""
        with _decoder(self.path) as file:
            file.seek(start)
            if len(file.read(out=out)) < len(out):
                raise UserError(f"{self.path} is truncated: it ends before its header says")
        if not (finite := np.isfinite(out)).all():
            seconds = (start + finite.all(axis=1).argmin()) / self.rate
            raise UserError(f"{self.path} has a NaN or infinite sample at {seconds:.3f} s")


def open_sound_file(path: Path) -> SoundFile:
    """Check a file's header and its last sample. libsndfile takes a cut file for a short one."""
    with reading(path), path.open("rb") as file:
        header = file.read(12)
        if header[:4] in (b"RIFF", b"RF64") and header[8:] == b"WAVE":
            chunks = _chunks(path, file)
        elif header[:4] == b"fLaC":
            chunks = {}
        else:
            raise UserError(f"{path} is not a WAV, RF64 or FLAC file")
    with _decoder(path) as decoder:
        sound = SoundFile(
            path, decoder.samplerate, decoder.channels, decoder.frames, _noted_convention(chunks)
        )
    if not sound.samples:
        raise UserError(f"{path} holds no samples")
    sound.read(sound.samples - 1, np.empty((1, sound.channels), np.float32))
    return sound


@contextmanager
def _decoder(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path} is truncated or damaged: {error.error_string}") from error


def _chunks(path: Path, file: BinaryIO) -> dict[bytes, bytes]:
    """The chunks that libsndfile does not show."""
    chunks: dict[bytes, bytes] = {}
    end = os.fstat(file.fileno()).st_size
    while len(header := file.read(8)) == 8:
        name, size = struct.unpack("<4sI", header)
        start = file.tell()
        if name == b"data" and b"ds64" in chunks:  # where RF64 keeps sizes over 4 GB
            size = int.from_bytes(chunks[b"ds64"][8:16], "little")
        if name == b"data" and start + size > end:
            raise UserError(
                f"{path} is truncated: it has {end - start:,} of the {size:,} bytes of audio "
                "that its header states"
            )
        if not re.fullmatch(rb"[ -~]{4}", name) or start + size > end:
            if end - start > _LONGEST_TAIL and any(file.read(_LONGEST_METADATA)):  # not padding
                raise UserError(
                    f"{path} is damaged: its header does not account for its last "
                    f"{end - start + 8:,} bytes. Did the recorder lose power?"
                )
            break
        if name in (b"ds64", b"fmt ", b"bext", b"iXML"):
            chunks[name] = file.read(min(size, _LONGEST_METADATA))
        file.seek(start + size + size % 2)
    return chunks


def _noted_convention(chunks: dict[bytes, bytes]) -> str | None:
    """From the recording mode and the names of the tracks, as a Zoom H3-VR writes them."""
    notes = (chunks.get(b"bext", b"") + chunks.get(b"iXML", b"")).decode("latin-1").lower()
    track_list = notes.partition("<track>")[2]
    tracks = re.findall(r"trk\d=(\w+)", notes) or re.findall(r"<name>(\w+)</name>", track_list)
    signs = {
        A_FORMAT: "rec mode=ambisonics a" in notes or tracks[:1] == ["flu"],
        "ambix": "rec mode=ambix" in notes or tracks[:4] == ["w", "y", "z", "x"],
        "fuma": "rec mode=fuma" in notes
        or tracks[:4] == ["w", "x", "y", "z"]
        or _AMB_GUID in chunks.get(b"fmt ", b""),
    }
    found = [convention for convention, sign in signs.items() if sign]
    return found[0] if len(found) == 1 or A_FORMAT in found else None  # signs may disagree
