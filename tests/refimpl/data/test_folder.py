import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from soundmhpe.autograd import Backend, ops
from soundmhpe.refimpl.data import parallel
from soundmhpe.refimpl.data.dataset import Take
from soundmhpe.refimpl.data.folder import open_dataset
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.layout import AMP_LAYOUT, Scale

SMALL = replace(AMP_LAYOUT, scales=(Scale(0.5, 4), Scale(4, 16)), sample_rate=2000)
HEAD = 'format = 1\nsync = "aligned"\nambisonics = "ambix"\n'
HEAD += 'accept = ["probe", "bones", "swaps", "sides"]\n'  # audio and poses are noise here
TAKE = '[[take]]\naudio = "{0}.wav"\nposes = "{0}.npz"\ngroup = "{0}"\n'


class Opener:
    """Opens data sets, counting the spectrograms that it computes."""

    def __init__(self):
        self.calls = []
        self.backend = Backend("counting", np.dtype("f4"), np, {ops.log_mel.definition: self.mel})

    def mel(self, audio, *, scale):
        self.calls.append(audio.shape)
        return ops.log_mel.definition(audio, scale=scale)

    def __call__(self, folder, layout=SMALL, **settings):
        self.calls.clear()
        return open_dataset(folder, layout, self.backend, progress=False, **settings)


def write_take(folder, name, frames, people=1, seed=0, rate=2000):
    rng = np.random.default_rng([seed, frames])
    audio = rng.uniform(-0.5, 0.5, (frames * rate // 20 + 7, 4)).astype(np.float32)
    poses = rng.random((frames, people, 21, 3), np.float32)
    soundfile.write(folder / f"{name}.wav", audio, rate, "FLOAT")
    np.savez(folder / f"{name}.npz", poses=poses, fps=20)
    return audio, poses


def write_set(folder, seed=0):
    folder.mkdir(exist_ok=True)
    (folder / "manifest.toml").write_text(HEAD + TAKE.format("a") + TAKE.format("b"))
    return write_take(folder, "a", 10, seed=seed), write_take(folder, "b", 250, 2, seed)


def edit(folder, old, new):
    manifest = folder / "manifest.toml"
    manifest.write_text(manifest.read_text().replace(old, new))


def cached(folder):
    return sorted(folder.rglob("*.features"))


@pytest.fixture
def folder(tmp_path):
    write_set(tmp_path / "set")
    return tmp_path / "set"


@pytest.fixture
def opener():
    return Opener()


@pytest.mark.parametrize("layout", [SMALL, AMP_LAYOUT], ids=["small", "paper"])
def test_features_are_librosas_and_poses_the_files(folder, opener, layout):
    librosa = pytest.importorskip("librosa")
    rate = layout.sample_rate
    a, b = write_take(folder, "a", 10, rate=rate), write_take(folder, "b", 250, 2, rate=rate)
    data = opener(folder, layout)

    assert data.takes == (Take("a.wav", "a", 0, 8, 1), Take("b.wav", "b", 8, 248, 2))
    assert not data.simulated
    audio = np.concatenate([a[0][: 8 * rate // 20], b[0][: 248 * rate // 20]]).T.astype(float)
    for scale, features in zip(layout.scales, data.features, strict=True):
        size = round(scale.frames * rate / 20)
        power = librosa.feature.melspectrogram(
            y=audio, sr=rate, n_fft=size, hop_length=size, center=False, n_mels=scale.width
        )
        np.testing.assert_allclose(features, np.log(power + 1e-10).transpose(2, 0, 1), atol=1e-3)
    poses = np.full((256, 2, 21, 3), np.nan, np.float32)
    poses[:8, :1], poses[8:] = a[1][:8], b[1][:248]
    np.testing.assert_array_equal(data.poses, poses, strict=True)
    assert all(
        type(x) is np.ndarray and not x.flags.writeable for x in (*data.features, data.poses)
    )


def test_an_empty_room_is_as_long_as_its_audio(folder, opener):
    edit(folder, '"a.npz"', "[]")
    data = opener(folder)
    assert data.takes[0] == Take("a.wav", "a", 0, 8, 0)
    assert np.isnan(data.poses[:8]).all()


def test_files_of_one_take_are_joined_and_equally_long(folder, opener):
    edit(folder, '"b.npz"', '["b.npz", "c.npz"]')
    _, third = write_take(folder, "c", 249)
    np.testing.assert_array_equal(opener(folder).poses[8:, 2], third[:248, 0])
    write_take(folder, "c", 248)
    with pytest.raises(UserError, match=r"c\.npz lasts 12\.40 s, but b\.npz"):
        opener(folder)


def test_a_long_take_is_never_held_whole(folder, opener, monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 2)
    audio, _ = write_take(folder, "b", 6000, rate=4000)
    edit(folder, TAKE.format("a"), "")
    edit(folder, '"b.npz"', "[]")
    tracemalloc.start()
    opener(folder, replace(SMALL, sample_rate=4000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < audio.nbytes / 3


def test_the_cache_serves_again_whatever_the_labels(folder, opener):
    first = opener(folder)
    edit(folder, 'group = "b"', 'group = "c"')
    second = opener(folder)
    assert not opener.calls
    assert second.groups == ["a", "c"]
    np.testing.assert_array_equal(second.features[1], first.features[1])


def swap_keeping_the_date(path):
    status = path.stat()
    write_set(path.parent.with_name("other"), seed=1)
    (path.parent.with_name("other") / path.name).replace(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: swap_keeping_the_date(folder / "b.wav"),
        lambda folder: swap_keeping_the_date(folder / "b.npz"),
        lambda folder: edit(folder, "ambix", "fuma"),
        lambda folder: edit(folder, 'group = "b"', 'group = "b"\ntrim = [1, 9]'),
        lambda folder: edit(folder, TAKE.format("a"), ""),
    ],
    ids=["audio", "poses", "convention", "trim", "takes"],
)
def test_a_change_replaces_the_cache(folder, opener, change):
    opener(folder)
    [old] = cached(folder)
    content = old.read_bytes()
    (folder / "cache/notes.txt").write_text("mine")
    change(folder)
    opener(folder)
    [new] = cached(folder)
    assert new.read_bytes() != content
    assert (folder / "cache/notes.txt").exists()


def test_layouts_and_data_sets_share_a_cache(folder, opener, tmp_path):
    write_set(tmp_path / "more", seed=1)
    turned = replace(SMALL, scales=SMALL.scales[::-1])  # its file has the same size
    uses = [(folder, SMALL), (folder, turned), (tmp_path / "more", SMALL)]
    for built in (True, False):
        for use in uses:
            opener(*use, cache=tmp_path / "scratch")
            assert bool(opener.calls) == built
    assert not (folder / "cache").exists()


@pytest.mark.parametrize("length", [0, 20, 5000])
def test_a_cut_cache_is_built_again(folder, opener, length):
    opener(folder)
    [path] = cached(folder)
    content = path.read_bytes()
    path.write_bytes(content[:length])
    opener(folder)
    assert path.read_bytes() == content


@pytest.mark.parametrize("suffix", ["features", "verdicts"])
def test_a_flipped_bit_anywhere_in_the_cache_is_mended(folder, opener, suffix):
    opener(folder)
    [path] = folder.rglob(f"*.{suffix}")
    content = path.read_bytes()
    for at in (0, *np.random.default_rng(0).integers(len(content), size=3), len(content) - 1):
        damaged = bytearray(content)
        damaged[at] ^= 1
        path.write_bytes(damaged)
        opener(folder)
        assert path.read_bytes() == content


def test_two_runs_at_once_build_once(folder, opener, tmp_path):
    opener(folder, cache=tmp_path / "alone")
    openers = [Opener(), Opener()]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda run: run(folder), openers)
    assert sorted(len(run.calls) for run in openers) == [0, len(opener.calls)]
    np.testing.assert_array_equal(first.features[0], second.features[0])


def test_a_killed_build_is_cleared_away(folder, opener):
    script = """
import os, pathlib, sys, dataclasses
from soundmhpe.autograd import REFERENCE, ops
from soundmhpe.refimpl.data.folder import open_dataset
from soundmhpe.refimpl.layout import AMP_LAYOUT
kernels = {ops.log_mel.definition: lambda *_, **__: os._exit(9)}
layout = dataclasses.replace(AMP_LAYOUT, sample_rate=2000)
open_dataset(pathlib.Path(), layout, dataclasses.replace(REFERENCE, kernels=kernels))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=folder).returncode == 9
    [partial] = cached(folder)
    opener(folder)
    assert len(cached(folder)) == 1
    assert not partial.exists()


def test_an_unwritable_cache_names_the_option(folder, opener):
    (folder / "cache").touch()
    with pytest.raises(UserError, match="--cache"):
        opener(folder)


def test_too_little_space_is_noticed_first(folder, opener, monkeypatch):
    usage = shutil.disk_usage(folder)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"MB are free.*--cache"):
        opener(folder)
    assert not opener.calls


def test_a_disk_that_fills_leaves_no_file(folder, opener):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(UserError, match="--cache"):
            opener(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not cached(folder)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda wav: wav.unlink(), r"cannot read .*b\.wav"),
        (lambda wav: wav.with_suffix(".npz").unlink(), r"cannot read .*b\.npz"),
        (lambda wav: os.truncate(wav, 9000), r"b\.wav is truncated"),
        (
            lambda wav: soundfile.write(wav, np.zeros((24_890, 4)), 2000),
            r"b\.wav.* last 12\.50 s, but its audio 12\.45",
        ),
    ],
)
def test_bad_files_stop_it_before_any_work(folder, opener, spoil, message):
    opener(folder)
    before = cached(folder)
    spoil(folder / "b.wav")
    with pytest.raises(UserError, match=message):
        opener(folder)
    assert not opener.calls
    assert cached(folder) == before


def test_nan_in_audio_is_located(folder, opener):
    audio = np.zeros((25_000, 4))
    audio[21_000, 3] = np.nan
    soundfile.write(folder / "b.wav", audio, 2000, "FLOAT")
    with pytest.raises(UserError, match=r"b\.wav has a NaN .* at 10\.500 s"):
        opener(folder)
    assert not cached(folder)
