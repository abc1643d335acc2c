"""Files that are written whole or not at all, and read without trusting them."""

import errno
import glob
import hashlib
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from ..autograd import Array
from .errors import UserError

LARGEST_NPZ = 4 * 10**9  # bytes, unpacked: far beyond any checkpoint or pose file
CHECKSUM_BYTES = 4
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(OSError, UserError):
    """The system's failure to write, under the name that the user knows the file by."""

    def __str__(self) -> str:
        return f"cannot write {self.filename}: {self.strerror}"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which replaces `path` if the block ends without an error.

    It is a hidden file in the same folder, with the same suffix for writers that go by that.
    """
    temporary = _partial(path)
    try:
        yield temporary
        _sync(temporary, os.O_RDWR)  # or a power cut could leave the new name on an empty file
        temporary.replace(path)
    except OSError as error:
        if error.errno in _NO_ROOM or str(error.filename) == str(temporary):
            raise WriteError(error.errno, error.strerror, path) from error
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()
    with suppress(OSError):  # not every system can sync a folder
        _sync(path.parent, os.O_RDONLY)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.stem}.{secrets.token_hex(4)}.partial{path.suffix}")


def remove_partials(path: Path) -> None:
    """Remove what processes that were killed in `atomic(path)` left. No other may be in it."""
    stem, suffix = glob.escape(path.stem), glob.escape(path.suffix)
    for partial in path.parent.glob(f".{stem}.{'[0-9a-f]' * 8}.partial{suffix}"):
        with suppress(OSError):
            partial.unlink()


@contextmanager
def destination(
    path: Path, suffixes: tuple[str, ...], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """`atomic` for a command's output, after the checks that should fail before the work."""

    def require_free() -> None:
        if os.path.lexists(path) and not overwrite:
            raise UserError(f"{path} exists already: choose another name, or add --overwrite")

    if path.suffix.lower() not in suffixes:
        raise UserError(f"{path} must end in {' or '.join(suffixes)}")
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"cannot write {path}: it must be a file in a folder that exists")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise UserError(f"{path} is one of the inputs: choose another name")
    require_free()
    with atomic(path) as temporary:
        temporary.touch()  # which fails in a folder that may not be written
        yield temporary
        require_free()  # again, since the work may have taken minutes
    remove_partials(path)  # only now: of two commands with one output, the later has lost anyway


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def require_space(folder: Path, size: int) -> None:
    """Raise at once the `OSError` that writing `size` bytes under `folder` would end in."""
    if (free := shutil.disk_usage(folder).free) < size:
        needs = f"{size / 1e6:,.0f} MB are needed and {free / 1e6:,.0f} MB are free"
        raise OSError(errno.ENOSPC, needs)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's failure to read `path` into a `UserError` that names it."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from error


def stamp(path: Path) -> tuple[int, int, int, int]:
    """What changes when a file does, even if another comes in its place with the same date."""
    with reading(path):
        status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def digest(*values: object) -> str:
    """A short name for `values`. Checkpoints keep one, so the way it is made must not change."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def add_checksum(path: Path) -> None:
    """End a file in the CRC-32 of all that it holds."""
    checksum = _crc32(path).to_bytes(CHECKSUM_BYTES, "little")
    with path.open("ab") as file:
        file.write(checksum)


def is_intact(path: Path) -> bool:
    """Whether a file can be read, and is as `add_checksum` left it."""
    try:
        return _crc32(path) == 0x2144DF1C  # that of any bytes that end in their own CRC-32
    except OSError:
        return False


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return checksum


def read_npz(path: Path) -> dict[str, Array]:
    """Every array in an npz file, by name. Pickled objects are refused."""
    with reading(path), path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if (size := sum(entry.file_size for entry in archive.infolist())) > LARGEST_NPZ:
                    raise ValueError(f"it claims to hold {size / 1e9:,.0f} GB")
                return {
                    name.removesuffix(".npy"): _read_array(archive, name)
                    for name in archive.namelist()
                }
        except Exception as error:  # damage surfaces as a dozen types, from zipfile, zlib and NumPy
            raise UserError(f"{path} is damaged, or not an npz of plain arrays: {error}") from error


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as entry:
        array = np.lib.format.read_array(entry, allow_pickle=False)
        if entry.read(1):  # the checksum is only compared at the entry's end
            raise ValueError(f"{name} is longer than its header says")
        return array
