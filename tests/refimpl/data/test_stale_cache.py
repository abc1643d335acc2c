"""Whatever a cache's values depend on must change its name."""

import os
from dataclasses import fields, replace

import numpy as np
import pytest
import soundfile

from soundmhpe.autograd import REFERENCE, ops
from soundmhpe.refimpl.data.cache import Cache
from soundmhpe.refimpl.data.folder import open_dataset
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.manifest import Entry, read_manifest
from soundmhpe.refimpl.layout import AMP_LAYOUT, Layout, Scale

SMALL = replace(AMP_LAYOUT, scales=(Scale(1, 4),), sample_rate=2000)
TAKE = 'sync = "aligned"\nambisonics = "ambix"\naudio = "a.wav"\nposes = "a.npz"\ngroup = "a"\n'
TAKE += 'accept = ["probe", "bones", "silence", "sides"]'  # audio and poses are noise here


@pytest.fixture
def folder(tmp_path):
    random = np.random.default_rng(0)
    soundfile.write(tmp_path / "a.wav", random.uniform(-0.5, 0.5, (1000, 4)), 2000, "FLOAT")
    np.savez(tmp_path / "a.npz", poses=random.random((10, 1, 21, 3)), fps=20)
    (tmp_path / "manifest.toml").write_text(f"format = 1\n[[take]]\n{TAKE}")
    return tmp_path


def features(folder, backend=REFERENCE, **options):
    return open_dataset(folder, SMALL, backend, progress=False, **options).features[0]


def silence_the_end(path):
    """In place, keeping the size, the inode and the date."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the file system's clock ticks coarsely
        with path.open("r+b") as file:
            file.seek(-4000, os.SEEK_END)
            file.write(bytes(4000))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.skipif(os.name == "nt", reason="it keeps no time of the last change")
def test_an_edit_that_keeps_size_and_date_is_noticed(folder):
    old = features(folder).copy()
    silence_the_end(folder / "a.wav")
    assert np.array_equal(features(folder), features(folder, cache=folder / "new"))
    assert not np.array_equal(features(folder), old)


def test_a_file_that_changes_during_the_build_is_not_trained_on(folder):
    def log_mel(audio, *, scale):
        os.utime(folder / "a.wav", (1, 1))
        return ops.log_mel.definition(audio, scale=scale)

    with pytest.raises(UserError, match="changed while it was read"):
        features(folder, replace(REFERENCE, kernels={ops.log_mel.definition: log_mel}))
    assert not list(folder.rglob("*.features"))


def test_every_setting_but_a_label_changes_the_name(folder):
    manifest = read_manifest(folder)

    def name(layout=SMALL, backend=REFERENCE, **keys):
        takes = (replace(manifest.takes[0], **keys),)
        return Cache(folder, replace(manifest, takes=takes), layout, backend, None).path.name

    keys = {field.name for field in fields(Entry)} - {"name", "group", "subjects", "accept"}
    names = [name(**{key: ("manifest.toml",)}) for key in keys]
    others = {
        "skeleton": replace(SMALL.skeleton, joints=SMALL.skeleton.joints[::-1]),
        "fps": 10,
        "channels": 1,
        "scales": (Scale(1, 5),),
        "sample_rate": 4000,
        "front_end": "intensity",
    }
    assert {*others, "levelled"} == {field.name for field in fields(Layout)}
    names += [name(replace(SMALL, **{key: value})) for key, value in others.items()]
    names += [name(replace(AMP_LAYOUT, levelled=levelled)) for levelled in (False, True)]
    names += [
        name(backend=replace(REFERENCE, **x)) for x in ({"name": "x"}, {"dtype": np.dtype("f2")})
    ]
    assert len({name(), *names}) == 1 + len(names)
