"""The public API, as `__init__.pyi` lists it. A name loads on first use, so commands start fast."""

import ast
from importlib import import_module
from pathlib import Path

_MODULES = {
    alias.name: f".{line.module}"
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
