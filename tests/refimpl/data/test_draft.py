import tomllib

import lab
import numpy as np
import pytest
import soundfile

from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.data import draft


def drafted(folder):
    assert main(["check", str(folder), "--draft"]) == 0
    text = (folder / "manifest.toml").read_text()
    takes = tomllib.loads(text)["take"]
    return text, [(take.get("audio") or take["channels"], take["poses"]) for take in takes]


def test_claps_pair_the_files_whatever_else_is_there(tmp_path):
    for audio, poses, rhythm in (("Z1", "t3", (0, 0.6, 1.5)), ("Z3", "t2", (0, 0.9, 1.3))):
        take = lab.stage(12, late=1, subjects=("A1",), rhythm=rhythm, seed=int(audio[1]))
        lab.sound_claps(take, peak=0.5)
        soundfile.write(tmp_path / f"{audio}.wav", take.audio.T, lab.RATE)
        lab.write_motive(tmp_path / f"{poses}.csv", take.poses, names=["Aiko"])
    soundfile.write(tmp_path / "Z2.wav", take.audio.T[:240_000], lab.RATE)  # an aborted take
    lab.write_motive(tmp_path / "t1.csv", take.poses[:600], names=["Aiko"])
    (tmp_path / "t2_DataDescriptions.csv").write_text("Type,Name\nSkeleton,Aiko\n")
    text, pairs = drafted(tmp_path)
    assert pairs == [("Z1.wav", "t3.csv"), ("Z2.wav", ""), ("Z3.wav", "t2.csv")]
    assert "t1.csv" in text and "t2_DataDescriptions.csv" in text

    (tmp_path / "manifest.toml").unlink()
    np.savez(tmp_path / "again.npz", poses=take.poses, fps=lab.FPS)
    assert drafted(tmp_path)[1][2] == ("Z3.wav", "")  # two fit, so neither is certain


def test_files_that_belong_together(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(draft, "SPLIT_SIZE", 9000)
    lengths = {"probe.wav": 9, "Z2.WAV": 1200, "Z3.WAV": 60, "Z10.flac": 480, "take.wav": 960}
    for name, length in lengths.items():
        soundfile.write(tmp_path / name, np.zeros((length, 4)), lab.RATE)
    mono = [f"mono_{number}.wav" for number in range(1, 5)]
    for name in mono:
        soundfile.write(tmp_path / name, np.zeros(100), lab.RATE)
    people = ["take_Aiko.bvh", "take_Skeleton 002.bvh"]
    for name in (*people, "take_7.bvh"):
        (tmp_path / name).write_text(lab.standing_bvh(2))
    (tmp_path / "._Z2.WAV").touch()
    assert drafted(tmp_path)[1] == [
        (mono, ""),
        ("take.wav", people),
        (["Z2.WAV", "Z3.WAV"], ""),
        ("Z10.flac", ""),
    ]
    for arguments, message in ((["--draft"], "exists already"), ([], "yet to be filled")):
        with pytest.raises(SystemExit, match="2"):
            main(["check", str(tmp_path), *arguments])
        assert message in capsys.readouterr().err
