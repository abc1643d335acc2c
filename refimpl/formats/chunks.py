"""The chunks of a WAV, RF64, W64, AIFF or CAF file, which libsndfile neither shows nor checks."""

import os
import re
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from ..errors import UserError

_LONGEST_METADATA = 1 << 20
_LONGEST_TAIL = 1 << 12  # bytes outside any chunk, such as a tag that a player has appended
# In place of the length, programs that write to a pipe put 0 or a number just below these.
_PLACEHOLDERS, _BELOW = (0, 0x7F00_0008, 0x7FFF_F000, 1 << 31, 1 << 32, 1 << 63, 1 << 64), 64


class _Container(NamedTuple):
    first: int  # where the first chunk begins
    name_bytes: int
    size_bytes: int
    byte_order: Literal["little", "big"]
    alignment: int
    size_counts_header: bool = False


_WAV = _Container(12, 4, 4, "little", 2)
CONTAINERS = {  # by a file's first four bytes
    b"RIFF": _WAV,
    b"RF64": _WAV,
    b"riff": _Container(40, 16, 8, "little", 8, size_counts_header=True),
    b"FORM": _Container(12, 4, 4, "big", 2),
    b"caff": _Container(8, 4, 8, "big", 1),
}


class Chunks(NamedTuple):
    metadata: dict[bytes, bytes]
    unfinished: int | None = None  # where the samples begin, if the header lacks their length


def read_chunks(path: Path, file: BinaryIO, magic: bytes) -> Chunks:
    """Refuses a file that is shorter than its header says, which libsndfile takes for whole."""
    form, end = CONTAINERS[magic], os.fstat(file.fileno()).st_size
    header_bytes = form.name_bytes + form.size_bytes
    finished = int.from_bytes(file.read(8)[4:], "little") + 8 == end  # says a WAV file's header
    metadata: dict[bytes, bytes] = {}
    samples_at, placeholder = None, False
    file.seek(form.first)
    while len(header := file.read(header_bytes)) == header_bytes:
        name, size = header[:4], int.from_bytes(header[form.name_bytes :], form.byte_order)
        start, size = file.tell(), size - header_bytes * form.size_counts_header
        if name in (b"data", b"SSND"):
            if b"ds64" in metadata:  # where RF64 keeps sizes over 4 GB
                size = int.from_bytes(metadata[b"ds64"][8:16], "little")
            if samples_at is not None:  # a header written twice, as sox does on a pipe
                break
            samples_at, placeholder = start, any(0 <= p - size < _BELOW for p in _PLACEHOLDERS)
            if start + size > end and not placeholder:
                raise UserError(
                    f"{path} is truncated: it has {end - start:,} of the {size:,} bytes of audio "
                    "that its header states"
                )
        if not re.fullmatch(rb"[ -~]{4}", name) or not 0 <= size <= end - start:
            long = end - start > _LONGEST_TAIL and any(file.read(_LONGEST_METADATA))  # no padding
            if placeholder or (long and not name.startswith(b"ID3")):
                break
            return Chunks(metadata)
        if name in (b"ds64", b"fmt ", b"bext", b"iXML"):
            metadata[name] = file.read(min(size, _LONGEST_METADATA))
        file.seek(start + size + -size % form.alignment)
    else:
        return Chunks(metadata)
    if samples_at is None or (finished and not placeholder):
        raise UserError(f"{path} is damaged: its header does not account for all of it")
    if form != _WAV:
        raise UserError(f"{path} has an unfinished header: write it again, as WAV or FLAC")
    return Chunks(metadata, samples_at)
