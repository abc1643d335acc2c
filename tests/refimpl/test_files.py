import errno
import io
import zipfile

import numpy as np
import pytest

from soundmhpe.refimpl import files
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.files import atomic, read_npz, require_space


def test_atomic_replaces_the_file_only_at_the_end(tmp_path):
    path = tmp_path / "model.npz"
    path.write_text("old")
    with atomic(path) as temporary:
        np.savez(temporary, x=[1, 2])
        assert path.read_text() == "old"
    assert read_npz(path)["x"].tolist() == [1, 2]
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_two_writers_do_not_share_a_temporary_file(tmp_path):
    path = tmp_path / "a.txt"
    with atomic(path) as first, atomic(path) as second:
        first.write_text("first")
        second.write_text("second")
    assert path.read_text() == "first"


def test_space_is_required(tmp_path):
    require_space(tmp_path, 1)
    with pytest.raises(OSError, match="MB are needed") as caught:
        require_space(tmp_path, 10**20)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_is_refused_or_read_as_it_was(tmp_path, save):
    path, values = tmp_path / "a.npz", np.arange(40.0).reshape(8, 5)
    save(path, values=values)
    whole, refused = path.read_bytes(), 0
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 12]) + whole[position + 1 :])
        try:
            assert read_npz(path)["values"].tolist() == values.tolist()
        except UserError as error:
            refused += "a.npz" in str(error)
    assert refused > len(whole) / 2


def claiming(shape):
    """An npz of 80 kB of values, whose header states `shape`."""
    entry, file = io.BytesIO(), io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(entry, header)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", entry.getvalue() + bytes(80_000))
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [b"", b"text", claiming((10_000,))[:-30], claiming((10**15,)), claiming((9,))],
    ids=["empty", "foreign", "cut", "absurd", "understated"],
)
def test_a_bad_npz_is_named(tmp_path, content):
    (tmp_path / "bad.npz").write_bytes(content)
    with pytest.raises(UserError, match=r"bad\.npz is damaged"):
        read_npz(tmp_path / "bad.npz")


def test_pickles_missing_files_and_huge_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.npz"
    with pytest.raises(UserError, match=r"cannot read .*a\.npz"):
        read_npz(path)
    np.savez(path, x=np.array([{}], object))
    with pytest.raises(UserError, match="plain arrays"):
        read_npz(path)
    np.savez_compressed(path, x=np.zeros(10_000))
    monkeypatch.setattr(files, "LARGEST_NPZ", 50_000)
    with pytest.raises(UserError, match="claims to hold"):
        read_npz(path)


def test_a_failed_write_names_the_file_and_not_its_temporary(tmp_path):
    path = tmp_path / "missing/a.txt"
    with (
        pytest.raises(UserError, match=r"^cannot write \S+missing.a\.txt: No such"),
        atomic(path) as new,
    ):
        new.write_text("a")
    with pytest.raises(FileNotFoundError, match="input"), atomic(tmp_path / "a.txt"):
        (tmp_path / "input").read_text()


def test_an_output_clears_away_what_a_killed_command_left_of_it(tmp_path):
    path = tmp_path / "take[1].csv"
    left, other = files._partial(path), files._partial(tmp_path / "take1.csv")
    for partial in (left, other):
        partial.touch()
    with files.destination(path, (".csv",), overwrite=False) as temporary:
        temporary.touch()
    assert set(tmp_path.iterdir()) == {path, other}
