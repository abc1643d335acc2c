"""Numba's cache, and what would make a kernel's bits depend on it."""

import ast
import runpy
from pathlib import Path

import numba
import pytest

from soundmhpe.kernels import compiling
from soundmhpe.kernels.compiling import cached_jit


def test_a_kernel_is_compiled_even_where_it_cannot_be_cached():
    homeless = eval("lambda x: x + 1")  # it has no file for a cache to lie beside
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(homeless)
    assert cached_jit(homeless)(1) == 2


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_written_anew(suffix, kept, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "double.py").write_text("def double(x):\n    return 2 * x\n")

    def loaded_from_cache():
        kernel = cached_jit(runpy.run_path(tmp_path / "double.py", run_name="__main__")["double"])
        assert kernel(2) == 4
        return bool(kernel.stats.cache_hits)

    assert not loaded_from_cache()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert [loaded_from_cache(), loaded_from_cache()] == [False, True]


def test_no_compiled_function_uses_numbas_power_routine():
    """`kernels/compiling.py` says why."""
    powers = [
        f"{path.name}:{node.lineno}"
        for path in Path(compiling.__file__).parent.glob("cpu/**/*.py")
        for function in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(function, ast.FunctionDef)
        and any("cache" not in ast.unparse(each) for each in function.decorator_list)
        for node in ast.walk(function)
        if isinstance(getattr(node, "op", None), ast.Pow)
    ]
    assert not powers
