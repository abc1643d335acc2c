"""The folder that a run writes to. No run overwrites another, finished or not."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...autograd import Backend
from ..errors import UserError
from ..files import atomic, reading, remove_partials
from ..schema import parse_header

RUNS = Path("runs")
OPTIONS, CHECKPOINT, METRICS = "run.json", "checkpoint.npz", "metrics.json"
LOSS_CURVE, ANIMATION, TIMING = "loss.png", "poses.gif", "timing.json"
RESULTS, LOCK = (CHECKPOINT, METRICS, LOSS_CURVE, ANIMATION), ".lock"
FORMAT, VERSION = "soundmhpe-run", 3  # version 2 has no lab or device, and 1 no variant


@dataclass(frozen=True)
class Stored:
    """What `run.json` holds."""

    options: dict[str, Any]
    device: str = "auto"
    precision: str | None = None


class FolderInUse(UserError):
    """Another process holds the folder."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def read_json(self, name: str) -> dict[str, Any]:
        with reading(path := self.path / name):
            try:
                return dict(json.loads(path.read_text("utf-8-sig")))
            except (TypeError, ValueError) as error:
                raise UserError(f"{path} is damaged: {error}") from error

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        with atomic(self.path / name) as temporary:
            temporary.write_text(json.dumps(content, indent=2) + "\n", "utf-8")

    def write_options(self, options: dict[str, Any], backend: Backend) -> None:
        precision = backend.dtype.name.replace("bfloat", "bf")
        stored = asdict(Stored(options, backend.name, precision))
        self.write_json(OPTIONS, {"format": FORMAT, "version": VERSION, **stored})


@contextmanager
def claim_folder(path: Path, *, resume: bool = False) -> Iterator[RunFolder]:
    """Hold `path` against other processes. Unless `resume`, it must hold no run's results."""
    if resume and not _holds(path, CHECKPOINT, OPTIONS):
        raise UserError(f"there is no run to resume in {path}")
    if resume and _holds(path, METRICS) and not _holds(path, CHECKPOINT):
        raise UserError(f"the run in {path} has finished, and its {CHECKPOINT} is gone")
    if _holds(path, OPTIONS):
        read_options(path)  # another program's file of that name is not ours to replace
    with hold_folder(path) as folder:
        try:
            if not resume and _holds(path, *RESULTS):
                raise UserError(
                    f"{path} holds a run already: add --resume, or choose another --out"
                )
            yield folder
        except UserError:
            if not resume and not _holds(path, *RESULTS):
                with suppress(OSError):  # a run that was refused leaves nothing to be resumed
                    (path / OPTIONS).unlink(missing_ok=True)
                    (path / LOCK).unlink()
                    path.rmdir()
            raise


@contextmanager
def hold_folder(path: Path) -> Iterator[RunFolder]:
    """The sole right to write in `path`, whatever is there. A killed process loses it."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise FolderInUse(f"another run is using {path}: wait, or choose another --out") from None
    with held:
        for name in (OPTIONS, TIMING, *RESULTS):
            remove_partials(path / name)
        yield RunFolder(path)


def _holds(folder: Path, *names: str) -> bool:
    return any((folder / name).exists() for name in names)


def new_folder(name: str) -> Path:
    """Make `runs/NAME`, or if that is taken `runs/NAME-2`, and so on."""
    RUNS.mkdir(exist_ok=True)
    for number in count(1):
        path = RUNS / (name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


def latest_folder() -> Path:
    started = sorted(RUNS.glob(f"*/{OPTIONS}"), key=lambda path: path.stat().st_mtime_ns)
    if not started:
        raise UserError(f"there is no run to resume in {RUNS}: name its folder with --out")
    return started[-1].parent


def read_options(folder: Path) -> Stored:
    """What the run in `folder` was started with."""
    path = folder / OPTIONS
    if not path.exists():
        raise UserError(f"there is no run to resume in {folder}: it has no {OPTIONS}")
    try:
        stored = parse_header(Stored, path.read_bytes(), FORMAT, VERSION)
        return replace(stored, options={"variant": "soundmhpe", "lab": None} | stored.options)
    except ValueError as error:
        raise UserError(f"{path} is not a run's, or not of this soundmhpe: {error}") from error
