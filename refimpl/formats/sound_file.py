"""One sound file: whether it is whole, what its channels are, and its samples."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

from ...autograd import Array
from ..errors import UserError
from ..files import reading
from .chunks import CONTAINERS, Chunks, read_chunks

SUFFIXES = (".wav", ".flac", ".amb", ".rf64", ".w64", ".caf", ".aif", ".aiff", ".aifc")
A_FORMAT = "a-format"

_AMB_GUID = bytes.fromhex("2107d3118644c8c1ca000000")  # marks an .amb file, which is FuMa
_SAMPLE_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_UNKNOWN_LENGTH = 2**63 - 1  # as libsndfile reports it

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SoundFile:
    """A file that `open_sound_file` has checked. It is not held open, so threads may share this."""

    path: Path
    rate: int
    channels: int
    samples: int
    subtype: str  # libsndfile's name for the kind of sample
    noted: str | None  # "ambix", "fuma" or A_FORMAT, if the metadata says
    raw_from: int | None  # the first sample's byte, if the header cannot be relied on

    def read(self, start: int, out: Array) -> None:
        """Fill float32 `out` (samples, channels) from sample `start`, with full scale at ±1."""
        if self.raw_from is None:
            with _decoder(self.path) as file:
                file.seek(start)
                count = len(file.read(out=out))
        else:
            size = self.channels * _SAMPLE_BYTES[self.subtype]
            with reading(self.path), self.path.open("rb") as file:
                file.seek(self.raw_from + start * size)
                raw = io.BytesIO(file.read(len(out) * size))
            form = self.rate, self.channels, self.subtype, "LITTLE", "RAW"
            with soundfile.SoundFile(raw, "r", *form) as file:
                count = len(file.read(out=out))
        if count < len(out):
            raise UserError(f"{self.path} is truncated: it ends before its header says")
        if not (finite := np.isfinite(out)).all():
            seconds = (start + finite.all(axis=1).argmin()) / self.rate
            raise UserError(f"{self.path} has a NaN or infinite sample at {seconds:.3f} s")


def open_sound_file(path: Path) -> SoundFile:
    """Check a file's header and its last sample. One that states no length is read to its end."""
    with reading(path), path.open("rb") as file:
        magic, size = file.read(4), file.seek(0, io.SEEK_END)
        if magic not in (b"fLaC", *CONTAINERS):
            raise UserError(f"{path} is not a WAV, RF64, W64, CAF, AIFF or FLAC file")
        file.seek(0)
        metadata, raw_from = Chunks({}) if magic == b"fLaC" else read_chunks(path, file, magic)
    with _decoder(path) as decoder:
        form = decoder.samplerate, decoder.channels, decoder.frames, decoder.subtype
        sound = stated = SoundFile(path, *form, _noted_convention(metadata), raw_from)
        if raw_from is not None:
            if sound.subtype not in _SAMPLE_BYTES:
                raise UserError(f"{path} is compressed, and its header was not finished")
            samples = (size - raw_from) // (sound.channels * _SAMPLE_BYTES[sound.subtype])
            sound = replace(sound, samples=samples)
        elif sound.samples == _UNKNOWN_LENGTH:
            lengths = iter(lambda: len(decoder.read(1 << 16, "int16")), 0)
            sound = replace(sound, samples=sum(lengths))
    if not sound.samples:
        raise UserError(f"{path} holds no samples")
    sound.read(sound.samples - 1, np.empty((1, sound.channels), np.float32))
    if sound is not stated:
        log.warning(
            f"{path}: its header was not finished, as after a pipe or a loss of power, so it is "
            f"read to its end: {sound.samples / sound.rate:.2f} s"
        )
    return sound


class _Decoder(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or soundfile seeks after each read, which fails at the end of a FLAC stream."""
        return False


@contextmanager
def _decoder(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        with _Decoder(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path} is truncated or damaged: {error.error_string}") from error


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
