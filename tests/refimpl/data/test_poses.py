import lab
import numpy as np
import pytest

from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.poses import frame_middles, interpolate, read_pose_file
from soundmhpe.refimpl.layout import AMP_LAYOUT

JOINTS = AMP_LAYOUT.skeleton.joints
POSES = np.random.default_rng(0).random((8, 2, 21, 3), np.float32) * 1.7


def at_20_fps(values, fps):
    return interpolate(values, fps, frame_middles(len(values) / fps, 20))


@pytest.mark.parametrize("fps", [10, 29.97, 60, 120, 120.0005, 360])
def test_a_clock_reads_the_middle_of_each_frame(fps):
    clock = (np.arange(np.ceil(3 * round(fps, 2))) + 0.5) / fps
    expected = ((np.arange(60) + 0.5) / 20).clip(clock[0], clock[-1])
    np.testing.assert_allclose(at_20_fps(clock, fps), expected, atol=1e-6)


def test_gaps_are_neither_bridged_nor_widened():
    values = np.arange(12.0)
    values[[2, 4]] = np.nan
    np.testing.assert_array_equal(at_20_fps(values, 20), values)
    np.testing.assert_array_equal(at_20_fps(values, 60), [1, np.nan, 7, 10])
    np.testing.assert_array_equal(at_20_fps(values, 40), [0.5, np.nan, np.nan, 6.5, 8.5, 10.5])


def test_joints_are_found_by_name(tmp_path):
    reordered = np.concatenate([POSES[:, 0, ::-1], POSES[:, 1, :1]], axis=1)
    names = [*(joint.upper().encode() for joint in JOINTS[:0:-1]), b"Hip", b"Tail"]
    np.savez(tmp_path / "a.npz", poses=reordered.astype(np.float64), fps=[20.0], joints=names)
    capture = read_pose_file(tmp_path / "a.npz")
    np.testing.assert_array_equal(capture.poses, POSES[:, :1], strict=True)
    assert capture.fps == 20


@pytest.mark.parametrize("chest", ["Spine2", "Chest", "UpperChest"])
def test_the_chest_is_the_spines_highest_segment(tmp_path, chest):
    poses = np.concatenate([POSES, POSES[:, :, :1]], axis=2)
    np.savez(
        tmp_path / "a.npz", poses=poses, fps=20, joints=[*JOINTS[:2], chest, *JOINTS[3:], "Spine1"]
    )
    np.testing.assert_array_equal(read_pose_file(tmp_path / "a.npz").poses, POSES)


def test_convert_applies_up_and_unit_to_npz_and_does_not_guess_them(tmp_path):
    upright = lab.moving(0.1)
    np.savez(tmp_path / "a.npz", poses=100 * upright[..., [0, 2, 1]] * [1, 1, -1], fps=120)
    command = ["convert", str(tmp_path / "a.npz"), str(tmp_path / "b.npz")]
    for too_few in (["--unit", "cm"], ["--up", "y"]):
        with pytest.raises(SystemExit, match="2"):
            main(command + too_few)
    assert main([*command, "--unit", "cm", "--up", "y"]) == 0
    assert np.abs(np.load(tmp_path / "b.npz")["poses"] - upright).max() < 1e-5


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"poses": POSES}, "must hold 'poses' and 'fps'"),
        ({"poses": POSES, "fps": "20"}, "one number"),
        ({"poses": POSES, "fps": 0.05}, "frames a second"),
        ({"poses": POSES[:0], "fps": 20}, "no frames"),
        ({"poses": POSES[..., :2], "fps": 20}, "shape"),
        ({"poses": POSES * 100, "fps": 20}, "not in metres"),
        ({"poses": POSES / 100, "fps": 20}, "not in metres"),
        ({"poses": POSES, "fps": 20, "joints": range(21)}, "list of names"),
        ({"poses": POSES, "fps": 20, "joints": ["Pelvis", *JOINTS[1:]]}, "joints Hips$"),
    ],
)
def test_a_bad_file_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=rf"a\.npz.*{message}"):
        read_pose_file(tmp_path / "a.npz")


def test_every_real_clip_is_a_person_on_the_floor(real_data):
    paths = sorted(real_data.glob("cmu/*.bvh"))
    for path in paths:
        capture = read_pose_file(path)
        heights = capture.poses[:, 0, :, 2]
        assert 1.2 < heights[:, JOINTS.index("Head")].max() < 2, path
        assert abs(heights.min()) < 0.1, path
        assert "0.0564444 m" in capture.notes[0]
    with pytest.raises(UserError, match="not in metres"):
        read_pose_file(paths[0], unit=1.0)
