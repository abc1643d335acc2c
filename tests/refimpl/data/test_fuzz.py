"""Damaged files are either read or refused with a `UserError`: nothing else, and no warning."""

import re

import lab
import numpy as np
import pytest
import soundfile

from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.audio import open_audio
from soundmhpe.refimpl.formats.manifest import read_manifest
from soundmhpe.refimpl.formats.poses import read_pose_file

WORDS = [b"", b"nan", b"-inf", b"1e38", b"1e400", b"9" * 400, b"-1", b"0", b'"', b"{", b"}", b"\n"]
WORDS += [b",", b";", b"\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"[]", b"true", b"Frame"]
MANIFEST = """format = 1
sync = "clapper"
clapper = ["a", "b"]
[[take]]
audio = ["a.wav", "b.wav"]
poses = "a.csv"
group = 1
unit = 0.01
offset = 1.5
drift_ppm = 2
trim = [1, 2]
accept = ["sides"]
"""


def write_sound(kind):
    noise = np.random.default_rng(0).uniform(-1, 1, (24, 4))
    return lambda path: soundfile.write(path, noise, 96_000, format=kind)


def read_sound(path):
    audio = open_audio([path], sample_rate=96_000, ambisonics="fuma")
    assert all(np.isfinite(block).all() for block in audio.blocks(1000))


FORMATS = {
    "a.csv": (lambda p: lab.write_motive(p, lab.moving(0.1)[:2], names=["A"]), read_pose_file),
    "a.bvh": (lambda p: p.write_text(lab.standing_bvh(3)), read_pose_file),
    "a.npz": (lambda p: np.savez(p, poses=lab.moving(0.1)[:1, 0], fps=20), read_pose_file),
    "a.wav": (write_sound("WAVEX"), read_sound),
    "a.rf64": (write_sound("RF64"), read_sound),
    "a.w64": (write_sound("W64"), read_sound),
    "a.caf": (write_sound("CAF"), read_sound),
    "a.aiff": (write_sound("AIFF"), read_sound),
    "a.flac": (write_sound("FLAC"), read_sound),
    "manifest.toml": (lambda p: p.write_text(MANIFEST), lambda p: read_manifest(p.parent)),
}


def damaged(content, rng):
    for _ in range(rng.integers(1, 4)):
        at, word = int(len(content) * rng.random() ** 2), WORDS[rng.integers(len(WORDS))]
        spans = [
            (at, at + len(word), word),
            (at, at + 1, rng.bytes(1)),
            (at, at + rng.integers(200), b""),
            (at, at, content[at : at + rng.integers(200)]),
        ]
        if cell := re.compile(rb"[\w.-]+").search(content, at):
            spans += [(*cell.span(), word)] * 3
        start, stop, new = spans[rng.integers(len(spans))]
        content = content[:start] + new + content[stop:]
    return content


@pytest.mark.parametrize("rounds", [100, pytest.param(1500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FORMATS)
def test_only_clean_errors(tmp_path, name, rounds):
    (write, read), path, rng = FORMATS[name], tmp_path / name, np.random.default_rng(rounds)
    write(path)
    read(path)
    whole, refused = path.read_bytes(), 0
    for _ in range(rounds):
        path.write_bytes(damaged(whole, rng))
        try:
            read(path)
        except UserError as error:
            assert name in str(error)
            refused += 1
    assert refused > rounds / 10
