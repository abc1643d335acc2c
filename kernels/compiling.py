"""Numba's compiler, with its results kept on disk wherever that can be done.

In compiled code, write `x * x` and not `x ** 2`. Numba compiles its power routine once for a
process, with the options of the first caller, so the last bit would depend on what ran before.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, *request: Any) -> Any:
        """A file that was cut short, as by a full disk, counts as absent and is written anew."""
        try:
            return super().load_overload(*request)
        except Exception:  # damage surfaces as many types
            self.flush()
            return None


def cached_jit(function: Function, **options: Any) -> Function:
    # Numba notices an edit to a kernel's own file, but not to the helpers beside it.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py")))))
