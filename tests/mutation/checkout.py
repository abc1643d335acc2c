"""A copy of the checkout to plant faults in, so that the working tree is never changed."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PARTS = ["autograd", "kernels", "refimpl", "tests", "examples", "benchmarks"]


@contextmanager
def copied(*more):
    """The copy's root. It bears the package's name, so its parent can go on the import path."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder).resolve() / "soundmhpe"
        for part in (*PARTS, *more):
            shutil.copytree(ROOT / part, copy / part)
        for name in ("__init__.py", "pyproject.toml"):
            shutil.copy2(ROOT / name, copy)
        yield copy


@contextmanager
def rewritten(path, text):
    # Python and Numba tell a stale cache by the file's time, so the old time must come back too.
    original = path.rename(path.with_suffix(".original"))
    try:
        path.write_text(text, "utf-8")
        yield
    finally:
        original.replace(path)
