"""What `check` finds, `open_dataset` finds too: a fault stops it, and a blemish is left out."""

import json
import os
import shutil
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cache

import lab
import numpy as np
import pytest
import soundfile

from soundmhpe.autograd import REFERENCE
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.data import folder as folders
from soundmhpe.refimpl.data.check import check_dataset
from soundmhpe.refimpl.data.clock import Clock
from soundmhpe.refimpl.data.pose_faults import pose_faults
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.poses import read_pose_file
from soundmhpe.refimpl.layout import AMP_LAYOUT, Scale
from soundmhpe.refimpl.simulate import TakePlan, render_take
from soundmhpe.refimpl.skeleton import AMP_SKELETON

LAYOUT, RATE = replace(AMP_LAYOUT, scales=(Scale(1, 8),)), 48_000
JOINTS = AMP_SKELETON.joints
OTHER_SIDE = np.r_[0:5, 9:13, 5:9, 17:21, 13:17]


@cache
def rendered(seed, seconds=4):
    return render_take(TakePlan("", "A", ("A1", "A2"), round(20 * seconds), "marks", (seed,)))


@dataclass
class Files:
    audio: np.ndarray
    poses: np.ndarray
    fps: float = 20
    keys: dict = field(default_factory=dict)


def good(seed, seconds=4):
    return Files(*(array.copy() for array in rendered(seed, seconds)))


def write(folder, *takes):
    """Takes a, b, … in the groups A, B, …"""
    folder.mkdir(exist_ok=True)
    manifest = 'format = 1\nsync = "aligned"\nambisonics = "ambix"\n'
    for name, take in zip("abcdefghijkl", takes, strict=False):
        soundfile.write(folder / f"{name}.wav", take.audio.T.clip(-1, 1), RATE)
        np.savez(folder / f"{name}.npz", poses=take.poses, fps=take.fps)
        keys = {"audio": f"{name}.wav", "poses": f"{name}.npz", "group": name.upper()} | take.keys
        manifest += "[[take]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())
    (folder / "manifest.toml").write_text(manifest)
    return folder


def opened(folder, layout=LAYOUT):
    return folders.open_dataset(folder, layout, REFERENCE, progress=False)


def report(folder):
    return check_dataset(folder, progress=False)


def noise(samples):
    return np.random.default_rng(0).normal(0, 0.01, samples.shape)


def edit(part, place, change):
    def plant(take, other, rng):
        array = getattr(take, part)
        array[place] = change(array[place])

    return plant


def anyone(change):
    return lambda take, other, rng: edit("poses", np.s_[:, rng.integers(2)], change)(take, 0, 0)


def mirror(take, other, rng):
    take.poses[..., rng.integers(2)] *= -1


def reorder_axes(take, other, rng):
    take.poses = take.poses[..., rng.choice([[0, 2, 1], [1, 2, 0], [2, 0, 1], [2, 1, 0]])]


def y_up(poses):
    return poses[..., [0, 2, 1]] * np.float32([1, 1, -1])


def wrong_rate(take, other, rng):
    take.fps = float(rng.choice([10, 19, 21, 24, 40]))


def silence_a_channel(take, other, rng):
    take.audio[rng.integers(4)] *= 0.001


def copy(part):
    return lambda take, other, rng: setattr(take, part, getattr(other, part))


def share_a_subject(take, other, rng):
    forms = (unicodedata.normalize(form, "Zoë") for form in rng.permutation(["NFC", "NFD"]))
    take.keys["subjects"], other.keys["subjects"] = next(forms), next(forms).upper()


def swap_arms(poses):
    return poses[:, [*OTHER_SIDE[:13], *range(13, 21)]]


# How to plant each, and what the refusal must say.
FAULTS = {
    "wrong fps": (wrong_rate, '"length"'),
    "copied audio": (copy("audio"), '"copy"'),
    "copied poses": (copy("poses"), '"copy"'),
    "shared subject": (share_a_subject, "`subjects`"),
    "mirrored axis": (mirror, "mirrored.*swapped"),
    "x and y swapped": (edit("poses", ..., lambda p: p[..., [1, 0, 2]]), "mirrored.*swapped"),
    "sides swapped": (anyone(lambda p: p[:, OTHER_SIDE]), "mirrored.*swapped"),
    "arms swapped": (anyone(swap_arms), "mirrored.*swapped"),
    "axes reordered": (reorder_axes, '"upright"'),
    "y up": (edit("poses", ..., y_up), 'up = "y"'),
    "z down": (edit("poses", ..., lambda p: p * [1, -1, -1]), '"upright"'),
    "people first": (lambda t, *_: setattr(t, "poses", t.poses.swapaxes(0, 1)), "frames must"),
    "centimetres": (edit("poses", ..., lambda p: 100 * p), "`unit`"),
    "a giant": (anyone(lambda p: 2 * p), '"bones"'),
    "a point": (anyone(lambda p: -1), '"bones"'),
    "no probe": (edit("audio", ..., noise), '"probe"'),
    "clipping": (edit("audio", ..., lambda x: 100 * x), '"clipping"'),
    "flickering head": (edit("poses", np.s_[::5, 0, 4, 2], lambda z: z + 0.3), '"bones"'),
    "dead channel": (silence_a_channel, '"silence"'),
}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 4))]
)
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_planted_at_random_stops_the_run(tmp_path, name, seed):
    rng, (plant, message) = np.random.default_rng([seed, *name.encode()]), FAULTS[name]
    takes = [good(number) for number in rng.choice(4, 2, replace=False).tolist()]
    spoilt = rng.integers(2)
    plant(takes[spoilt], takes[1 - spoilt], rng)
    with pytest.raises(UserError, match=rf"(?s){'ab'[spoilt]}\.wav.*{message}") as refusal:
        opened(write(tmp_path, *takes))
    found = report(tmp_path)
    assert str(refusal.value).splitlines() == found.faults + found.errors
    assert not list(tmp_path.rglob("*.features"))


def test_a_good_folder_passes_whole(tmp_path):
    takes = [good(number) for number in range(4)]
    takes[1].poses[:20, 0] = takes[1].poses[25:70, 1] = np.nan  # they come and go
    takes[2].audio /= np.abs(takes[2].audio).max()  # normalised, which is not clipped
    takes[3].keys["poses"] = []
    found = report(write(tmp_path, *takes))
    assert found.faults + found.blemishes + found.errors == []
    assert [take.frames for take in opened(tmp_path).takes] == [80] * 4


@pytest.mark.parametrize(
    ("plant", "kind", "spoilt"),
    [
        (edit("audio", np.s_[2, RATE : 2 * RATE], lambda x: 3 * x / x.max()), "clipping", (20, 40)),
        (edit("audio", np.s_[:, RATE : RATE + 12_000], lambda x: 0), "silence", (21, 24)),
        (edit("audio", np.s_[:, RATE:120_000], noise), "probe", (21, 50)),
        (edit("poses", np.s_[20:30, 0], lambda p: np.nan), "gaps", (20, 30)),
        (edit("poses", np.s_[20:30, 1], lambda p: 0), "gaps", (20, 30)),
        (edit("poses", np.s_[40, 0, 4, 2], lambda z: z + 0.3), "bones", (40, 41)),
        (edit("poses", np.s_[41:], lambda p: p[:, ::-1]), "swaps", (40, 41)),
    ],
)
def test_a_blemish_is_left_out_and_reported_unless_accepted(tmp_path, caplog, plant, kind, spoilt):
    take = good(0)
    plant(take, None, None)
    write(tmp_path, take)
    [line] = report(tmp_path).blemishes
    for _ in ("built", "cached"):
        caplog.clear()
        before, after = opened(tmp_path).takes
        assert line in caplog.text
    assert (before.start, after.start + after.frames, after.name) == (0, 80, "a.wav#2")
    assert spoilt[0] - 3 <= before.frames <= spoilt[0] and spoilt[1] <= after.start <= spoilt[1] + 4

    take.keys["accept"] = kind
    assert [part.frames for part in opened(write(tmp_path, take)).takes] == [80]


def test_a_lost_joint_is_reported_and_cuts_nothing(tmp_path):
    take = good(0)
    take.poses[10:60, 1, JOINTS.index("LeftHand")] = np.nan
    [line] = report(write(tmp_path, take)).blemishes
    assert "LeftHand" in line and "from 0.5 to 3.0 s" in line
    assert [part.frames for part in opened(tmp_path).takes] == [80]


def test_what_is_set_right(tmp_path):
    takes, truth = [good(0), good(1)], np.concatenate([rendered(0)[1], rendered(1)[1]])
    takes[0].poses = np.pad(takes[0].poses, [(0, 0), (0, 1), (0, 0), (0, 0)])  # a person of zeros
    takes[1].poses, takes[1].keys = 1000 * y_up(takes[1].poses), {"unit": "mm", "up": "y"}
    poses = opened(write(tmp_path, *takes)).poses
    assert np.abs(poses[:, :2] - truth).max() < 1e-5 and np.isnan(poses[:, 2]).all()


def test_a_finding_is_accepted_for_one_take_and_one_kind(tmp_path):
    takes = [good(0), good(1)]
    for take in takes:
        take.poses[..., 0] *= -1
    takes[0].keys["accept"], takes[1].keys["accept"] = "sides", ["bones", "upright"]
    [fault] = report(write(tmp_path, *takes)).faults
    assert fault.startswith("b.wav")
    takes[1].keys["accept"].append("sides")
    assert len(opened(write(tmp_path, *takes)).takes) == 2


def test_a_take_is_checked_once_whatever_the_verdict_and_the_features(tmp_path, monkeypatch):
    take = good(0)
    take.poses[..., 1] *= -1
    with pytest.raises(UserError, match="sides") as first:
        opened(write(tmp_path, take))
    monkeypatch.setattr(folders, "check_take", None)
    with pytest.raises(UserError) as second:
        opened(tmp_path)
    assert str(second.value) == str(first.value)
    with (tmp_path / "manifest.toml").open("a") as manifest:
        manifest.write('accept = "sides"')
    assert opened(tmp_path).takes == opened(tmp_path, replace(LAYOUT, scales=(Scale(2, 8),))).takes


def test_without_clear_evidence_it_passes(tmp_path):
    toeless, lying, still = good(0), good(1), good(2, 20)
    toeless.poses[..., 0] *= -1
    toeless.poses[:, :, AMP_SKELETON.indices("LeftToeBase", "RightToeBase")] = np.nan
    first = lying.poses[:1, :1] - lying.poses[0, 0, 0] * [1, 1, 0]
    lying.poses = (first[..., [2, 1, 0]] * [-1, 1, 1] + [0.9, 0, 0.2]).repeat(80, axis=0)
    still.poses[:] = still.poses[0] + noise(still.poses) / 30
    noisy = good(3, 20)
    noisy.audio += noise(noisy.audio) * 100 * noisy.audio.std(axis=1, keepdims=True) / 2
    found = report(write(tmp_path, toeless, lying, still, noisy))
    assert found.faults + found.blemishes + found.errors == []


@pytest.mark.parametrize(
    ("change", "stopped"),
    [
        (lambda poses: poses, False),
        (lambda poses: poses[:340], False),  # the cameras were stopped first
        (lambda poses: rendered(3, 20)[1], True),
        (lambda poses: np.roll(poses, 50, axis=0), True),
    ],
)
def test_the_sound_must_follow_the_poses(tmp_path, change, stopped):
    take = good(2, 20)
    take.poses = change(take.poses)
    assert ['"pairing"' in fault for fault in report(write(tmp_path, take)).faults] == [
        True
    ] * stopped


def test_short_takes_are_judged_together(tmp_path):
    takes = [good(number) for number in range(6)]
    assert not report(write(tmp_path, *takes)).faults
    for number, take in enumerate(takes):
        take.poses = rendered((number + 1) % 6)[1]
    [fault] = report(write(tmp_path, *takes)).faults
    assert '"pairing"' in fault


@pytest.mark.parametrize(
    ("names", "absent", "faults"),
    [(["Aiko", "Ben"], [], 2), (["Aiko", "Ben"], [1], 1), (["Skeleton 001", "Skeleton2"], [], 0)],
)
def test_a_subject_in_two_groups_by_the_skeletons_names(tmp_path, names, absent, faults):
    takes = [good(0), good(1)]
    takes[0].keys["poses"], takes[1].poses[:, absent] = "a.csv", np.nan
    write(tmp_path, *takes)
    for name, take in zip("ab", takes, strict=True):
        lab.write_motive(tmp_path / f"{name}.csv", take.poses, names=names, fps=20)
    main(["convert", str(tmp_path / "b.csv"), str(tmp_path / "b.npz"), "--overwrite"])
    assert ["subject" in fault for fault in report(tmp_path).faults] == [True] * faults


def test_a_copy_is_known_in_another_format_and_trim(tmp_path):
    take, copied = good(0), good(1)
    copied.keys = {"audio": "copy.flac", "trim": [1, 3]}
    write(tmp_path, take, copied)
    soundfile.write(tmp_path / "copy.flac", soundfile.read(tmp_path / "a.wav")[0], RATE, "PCM_24")
    assert ['"copy"' in fault for fault in report(tmp_path).faults] == [True]


def test_a_low_rate_gets_a_remark_and_mono_files_are_a_take(tmp_path):
    soxr = pytest.importorskip("soxr")
    take, names = good(0), [f"{channel}.wav" for channel in "WYZX"]
    take.keys = {"audio": [], "channels": names}
    write(tmp_path, take)
    for name, channel in zip(names, take.audio, strict=True):
        soundfile.write(tmp_path / name, soxr.resample(channel, RATE, 44_100), 44_100)
    found = report(tmp_path)
    assert "44100 Hz" in found.notes[0] and found.faults + found.blemishes + found.errors == []
    assert [(take.name, take.frames) for take in opened(tmp_path).takes] == [("W.wav", 80)]


def test_real_motion_has_no_fault(real_data):
    for path in [*real_data.glob("cmu/*.bvh"), real_data / "motive/bones_with_gaps.csv"]:
        capture = read_pose_file(path)
        times = np.arange(len(capture.poses) + 1) / capture.fps
        for sign, expected in ((1, []), (-1, ["sides"])):
            found = pose_faults(capture.poses * [sign, 1, 1], AMP_SKELETON, ["one"], times, Clock())
            assert [one.kind for one in found if one.is_fault] == expected, path


def test_the_commands_stop_alike(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["simulate", "set", "--minutes", "0.06", "--take-seconds", "1.2"])
    assert main(["check", "set"]) == 0
    shutil.copy("set/takes/00000.npz", "set/takes/00001.npz")
    assert main(["check", "set"]) == 1
    for command in ("train", "experiments"):
        with pytest.raises(SystemExit, match="2"):
            main([command, "--data", "set", "--device", "reference", "--steps", "1"])
        assert '"copy"' in capsys.readouterr().err
    for number in (0, 2):
        os.truncate(f"set/takes/0000{number}.wav", 9000)
    with pytest.raises(SystemExit, match="2"):
        main(["check", "set"])
    assert capsys.readouterr().err.count("is truncated") == 2
