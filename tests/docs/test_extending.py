"""docs/extending.md, run as it stands, and with a mistake in each of its three derivatives."""

import shutil

import manual
import pytest

from soundmhpe.kernels.cuda import source

PAGE = manual.read("docs/extending.md")


def follow(page, folder, monkeypatch):
    import emulator

    # A GPU of its own, since one that had compiled silu.cu would not read it again.
    emulated = emulator.emulated_backend
    monkeypatch.setattr(emulator, "emulated_backend", lambda kind: emulated(kind, edit=str))
    shutil.copytree(source.FOLDER, folder, ignore=shutil.ignore_patterns("*.py*", "__pycache__"))
    monkeypatch.setattr(source, "FOLDER", folder)
    names = {"__name__": "extending"}
    for language, text in manual.code_in(page):
        if language == "cuda":
            (folder / "silu.cu").write_text(text, "utf-8")
        elif language == "python":
            exec(text, names)


@pytest.mark.slow
def test_the_new_operation_passes_on_each_device(tmp_path, monkeypatch):
    follow(PAGE, tmp_path / "cuda", monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("right", ["(1 + x * (1", "gate + y[i]", "(1 + value * (1"])
def test_its_checks_catch_a_wrong_sign(right, tmp_path, monkeypatch):
    assert PAGE.count(right) == 1
    with pytest.raises(AssertionError, match="is off by"):
        follow(PAGE.replace(right, right.replace("+", "-")), tmp_path / "cuda", monkeypatch)
