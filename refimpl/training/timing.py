"""How long a run has trained, summed over the times that it was resumed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from .checkpoint import load_checkpoint
from .folder import CHECKPOINT, TIMING, RunFolder


@contextmanager
def timed(folder: RunFolder) -> Iterator[None]:
    """Add the block's wall-clock time to the run's, if it took the checkpoint further."""
    before = _steps_saved(folder)
    earlier = training_seconds(folder, before) if before else 0.0
    began = time.perf_counter()
    try:
        yield
    finally:
        seconds = None if earlier is None else earlier + time.perf_counter() - began
        if (steps := _steps_saved(folder)) > before:
            folder.write_json(TIMING, {"steps": steps, "seconds": seconds})


def training_seconds(folder: RunFolder, steps: int) -> float | None:
    """For the first `steps` steps. It is unknown if a process was killed during them."""
    timing = folder.read_json(TIMING) if (folder.path / TIMING).exists() else {}
    return timing.get("seconds") if timing.get("steps") == steps else None


def _steps_saved(folder: RunFolder) -> int:
    path = folder.path / CHECKPOINT
    progress = load_checkpoint(path)[1] if path.exists() else None
    return len(progress.losses) if progress else 0
