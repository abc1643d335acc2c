import os
import tomllib

import lab
import numpy as np
import pytest
import soundfile

from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.data.check.report import check_dataset
from soundmhpe.refimpl.simulate.takes import TakePlan, render_take

MANIFEST = """format = 1
sync = "aligned"
ambisonics = "ambix"
[[take]]
audio = "a.wav"
poses = "a.npz"
group = "A"
"""


@pytest.fixture(scope="module")
def clean():
    return render_take(TakePlan("", "A", ("A1", "A2"), 120, "marks", (0,)))


def write(folder, audio, poses, manifest=MANIFEST):
    soundfile.write(folder / "a.wav", audio.T.clip(-1, 1), 48_000)
    np.savez(folder / "a.npz", poses=poses, fps=20)
    (folder / "manifest.toml").write_text(manifest)


def findings(folder, *take):
    write(folder, *take)
    report = check_dataset(folder, progress=False)
    assert not report.errors
    return report.findings


def changed(array, place, change):
    array = array.copy()
    array[place] = change(array[place])
    return array


def noise(samples):
    return np.random.default_rng(0).normal(0, 0.01, samples.shape)


@pytest.mark.parametrize(
    ("place", "change", "expected"),
    [
        (np.s_[2, 96_000:144_000], lambda x: 30 * x, "clipping in channel 3, from 2.0 to 3.0 s"),
        (np.s_[1], lambda x: noise(x) / 100, "channel 2 is silent from 0.0 to 6.0 s"),
        (np.s_[3, 192_000:], lambda x: 0, "channel 4 is silent from 4.0 to 6.0 s"),
        (np.s_[:], noise, "the probe is missing from 0.0 to 6.0 s"),
        (np.s_[:, 144_000:], noise, "the probe is missing from 3.1 to 6.0 s"),
    ],
)
def test_a_fault_in_the_audio(tmp_path, clean, place, change, expected):
    [finding] = findings(tmp_path, changed(clean[0], place, change), clean[1])
    assert finding.startswith(f"a.wav: {expected}")


def lose(poses):
    return np.nan


@pytest.mark.parametrize(
    ("place", "change", "expected"),
    [
        (
            np.s_[20:70, 1, 8],
            lose,
            "2 of a.npz: gaps of over 2 s in LeftHand, the longest from 1.0",
        ),
        (np.s_[20:30, 0], lose, "1 of a.npz: gaps: 8.3% of all joints are lost"),
        (np.s_[:, 1], lose, "2 of a.npz: never seen"),
        (np.s_[40, 0, 4, 2], lambda z: z + 0.3, "impossible bone lengths at 2.0 s: Neck-Head"),
        (np.s_[:, 0], lambda p: 2 * p, "impossible bone lengths from 0.0 to 6.0 s"),
        (
            np.s_[61:],
            lambda p: p[:, ::-1],
            "1 of a.npz and person 2 of a.npz swap skeletons at 3.0",
        ),
        (np.s_[:], lambda p: p[..., [1, 2, 0]], "z must be up"),
    ],
)
def test_a_fault_in_the_poses(tmp_path, clean, place, change, expected):
    [finding] = findings(tmp_path, clean[0], changed(clean[1], place, change))
    assert expected in finding


def test_a_swap_behind_a_gap(tmp_path, clean):
    poses = changed(changed(clean[1], np.s_[61:], lambda p: p[:, ::-1]), np.s_[58:63, 0], lose)
    [finding] = findings(tmp_path, clean[0], poses)
    assert "swap skeletons from 2.9 to 3." in finding


def test_what_is_no_fault(tmp_path, clean):
    audio, poses = clean
    coming_and_going = changed(changed(poses, np.s_[:20, 0], lose), np.s_[30:90, 1], lose)
    assert not findings(tmp_path, audio, coming_and_going)
    assert not findings(tmp_path, audio, poses, MANIFEST.replace('"a.npz"', "[]"))
    clapped = audio.copy()
    for at in (2, 2.5, 3.1):
        lab.add(clapped, lab.clap_sound(np.random.default_rng(0), peak=8), at)
    assert not findings(tmp_path, clapped, poses)
    spoilt = changed(audio, np.s_[:, :96_000], np.sign), changed(poses, np.s_[9, 0, 4], np.negative)
    assert len(findings(tmp_path, *spoilt)) == 2
    assert not findings(tmp_path, *spoilt, MANIFEST + "trim = [2, 6]")


@pytest.mark.parametrize(("name", "count"), [("Aiko", 1), ("Skeleton 001", 0)])
def test_a_subject_in_two_groups_by_the_skeletons_name(tmp_path, clean, name, count):
    soundfile.write(tmp_path / "b.wav", clean[0].T, 48_000)
    lab.write_motive(tmp_path / "b.csv", clean[1], names=[name], fps=20)
    second = f'subjects = ["{name}"]\n[[take]]\naudio = "b.wav"\nposes = "b.csv"\ngroup = "B"'
    found = findings(tmp_path, *clean, MANIFEST + second)
    assert [f"'{name}' is in group 'A' in a.wav, and in 'B'" in f for f in found] == [True] * count


def test_exit_codes(tmp_path, clean, capsys):
    simulated = str(tmp_path / "simulated")
    main(["simulate", simulated, "--minutes", "0.1", "--take-seconds", "1"])
    capsys.readouterr()
    assert main(["check", simulated]) == 0
    assert capsys.readouterr() == ("Takes: 6. Minutes to use: 0.1. Findings: none.\n", "")

    write(tmp_path, 0 * clean[0], clean[1])
    assert main(["check", str(tmp_path)]) == 1
    for number in (1, 4):
        os.truncate(f"{simulated}/takes/0000{number}.wav", 9000)
    with pytest.raises(SystemExit, match="2"):
        main(["check", simulated])
    assert capsys.readouterr().err.count("is truncated") == 2


def test_a_folder_without_a_manifest_gets_a_draft(tmp_path, capsys):
    names = (
        "probe.wav Z2.WAV Z3.WAV Z10.flac ._Z2.WAV t10.csv t2_Skeleton001.bvh t2_Skeleton002.bvh"
    )
    for name in names.split():
        (tmp_path / name).touch()
    os.truncate(tmp_path / "Z2.WAV", 2**31)  # sparse
    with pytest.raises(SystemExit, match="2"):
        main(["check", str(tmp_path)])
    assert not (tmp_path / "manifest.toml").exists()
    assert main(["check", str(tmp_path), "--draft"]) == 0
    draft = (tmp_path / "manifest.toml").read_text()
    assert draft in capsys.readouterr().err
    assert [(take["audio"], take["poses"]) for take in tomllib.loads(draft)["take"]] == [
        (["Z2.WAV", "Z3.WAV"], ["t2_Skeleton001.bvh", "t2_Skeleton002.bvh"]),
        ("Z10.flac", "t10.csv"),
    ]
    for arguments, message in ((["--draft"], "exists already"), ([], "group is yet to be filled")):
        with pytest.raises(SystemExit, match="2"):
            main(["check", str(tmp_path), *arguments])
        assert message in capsys.readouterr().err
