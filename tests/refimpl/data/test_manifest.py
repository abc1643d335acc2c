from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.manifest import Entry, Manifest, read_manifest, write_manifest

BY_HAND = """format = 1
sync = "claps"
ambisonics = "ambix"

[[take]]
audio = "one.wav"
poses = "one.npz"
group = 1
subjects = ["Aiko"]

[[take]]
name = "pair"
audio = ["two.wav", "more.wav"]
poses = ["a.bvh", "b.bvh"]
group = "B"
subjects = ["Ben", 7]
unit = "CM"
ambisonics = "FuMa"
offset = -17
drift_ppm = 150.5
trim = [3, 60.5]
"""


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_a_manifest_written_by_hand(tmp_path, saved):
    (tmp_path / "manifest.toml").write_text(BY_HAND, **saved)
    one = Entry("one.wav", ("one.wav",), ("one.npz",), "1", ("Aiko",), sync="claps")
    two = Entry("pair", ("two.wav", "more.wav"), ("a.bvh", "b.bvh"), "B", ("Ben", "7"), 0.01)
    two = replace(two, ambisonics="fuma", sync="claps", offset=-17, drift_ppm=150.5, trim=(3, 60.5))
    assert read_manifest(tmp_path) == Manifest((one, two), simulated=False, ambisonics="ambix")


def test_a_group_is_one_however_its_letters_are_composed(tmp_path):
    text = BY_HAND.replace("group = 1", 'group = "Zo\u00eb"').replace('"B"', '"Zoe\u0308"')
    (tmp_path / "manifest.toml").write_text(text, "utf-8")
    assert len({take.group for take in read_manifest(tmp_path).takes}) == 1


@given(st.text("\"'\\\n\t\x1f\x7f#[é\u2028😀", min_size=1))
def test_any_text_is_written_so_that_it_reads_back(tmp_path_factory, text):
    folder, text = tmp_path_factory.mktemp("set"), f"<{text}>"
    manifest = Manifest(
        (Entry(text, (text,), (), text, (text,), 0.5, offset=0, drift_ppm=0),), True
    )
    write_manifest(folder, manifest)
    assert read_manifest(folder) == manifest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2\nrooms = 3", "format 2, .* upgrade"),
        ("format = 1", "", "first line must be"),
        ("format = 1", 'format = 1\nsimulated = "no"', "true or false"),
        ("[[take]]", "[[takes]]", "did you mean 'take'"),
        (BY_HAND, "format = 1", "at least one take"),
        (
            'group = "B"',
            'gruop = "B"',
            r"take 2 \(pair\): unknown key 'gruop': did you mean 'group'",
        ),
        ('group = "B"', "", "take 2 .* has no group"),
        ('group = "B"', "group = B", "not valid TOML.* line 15"),
        ('group = "B"', 'group = ["B"]', "group must be text"),
        ('"two.wav"', '"./one.wav"', "takes 1 and 2 have the same audio"),
        ('"pair"', '"one.wav"', "takes 1 and 2 have the same name"),
        ('"b.bvh"', '"a.bvh"', "one pose file twice"),
        ('sync = "claps"', "", "take 1 .* does not say how its audio and poses are aligned"),
        ('"claps"', '"guess"', "sync must be claps or clapper or aligned"),
        ('"claps"', '"clapper"', "name the markers"),
        ("drift_ppm = 150.5", "", "go together"),
        ("150.5", "nan", "drift_ppm must be a number"),
        ("150.5", "-1e6", "more than a tenth"),
        ("-17", '"-17"', "offset must be a number without quotes"),
        ("[3, 60.5]", "[60.5, 3]", r"trim must be \[start, stop\]"),
        ('group = "B"', 'group = ""', "group is yet to be filled in"),
        ('"CM"', "-1", "unit must be"),
        ('"CM"', '"yards"', "unit must be"),
        ('"FuMa"', '"A"', "ambix or fuma"),
        ('group = "B"', 'group = "B"\naccept = "all"', "accept must be pairing or"),
        ('group = "B"', 'group = "B"\nchannels = ["w.wav"]', "either audio or"),
    ],
)
def test_mistakes_are_explained(tmp_path, old, new, message):
    (tmp_path / "manifest.toml").write_text(BY_HAND.replace(old, new))
    with pytest.raises(UserError, match=rf"manifest\.toml.*{message}"):
        read_manifest(tmp_path)


def test_no_manifest_or_another_encoding(tmp_path):
    with pytest.raises(UserError, match="is not a data set"):
        read_manifest(tmp_path)
    (tmp_path / "manifest.toml").write_text(BY_HAND, encoding="utf-16")
    with pytest.raises(UserError, match="not UTF-8"):
        read_manifest(tmp_path)
