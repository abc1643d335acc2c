import re

import lab
import numpy as np
import pytest

from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.poses import read_pose_file
from soundmhpe.refimpl.skeleton import AMP_SKELETON

POSES = lab.moving(0.1)
POSES[2:5, 0, 8] = POSES[:6, 1] = np.nan  # a hand is lost, and Ben enters
JAW = np.linspace([0, 1, 2], [1, 2, 3], len(POSES))


@pytest.fixture
def read(tmp_path):
    def read(change=str, poses=POSES, **options):
        lab.write_motive(path := tmp_path / "take.csv", poses, markers={"Clapper:Top": JAW})
        path.write_bytes(change(path.read_text()).encode())
        return read_pose_file(path, **options)

    return read


def same(found, expected):
    return found.shape == expected.shape and np.allclose(found, expected, 0, 1e-5, equal_nan=True)


def test_skeletons_gaps_and_markers(read):
    capture = read(markers=["Clapper:Top", "Other"])
    assert (capture.fps, capture.people, capture.notes) == (120, ("Aiko", "Ben"), ())
    assert same(capture.poses, POSES)
    assert list(capture.markers) == ["Clapper:Top"]
    assert same(capture.markers["Clapper:Top"], JAW)


def european(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


def padded(text):
    return "".join(line + "," * (400 - line.count(",")) + "\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "save",
    [
        european,
        padded,
        lambda text: "\ufeff" + european(padded(text)).replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t"),
        lambda text: "Monday\n" + text.replace("\n", "\n,,,\n\n"),
        lambda text: text.replace("\n,ID", "\n,Parent,Root,Root\n,ID"),
        lambda text: text.replace("Aiko:Hip", "Aiko:Aiko"),
        lambda text: text.replace("Aiko:", "Aiko_").replace("LUArm", "LeftArm"),
        lambda text: text.replace("Total Exported Frames,12,", "").replace("Export Frame", "x"),
        lambda text: re.sub(r"\n,(Type|Name|ID),", "\n,,", text).replace("1.23", "1.21", 1),
        lambda text: text.replace("Take Notes,", "Take Notes,Ben is late\n\nframe, 12"),
        lambda text: text.replace("Take Notes,", 'Take Notes,"Ben is late,\nsee ""log"""'),
    ],
)
def test_ways_of_saving_one_export(read, save):
    assert same(read(save).poses, POSES)


def with_bones(*names):
    """Makes a bone of the marker, once under each name."""

    def change(text):
        rows = [line.split(",") for line in text.splitlines()]
        rows[2][-3:], rows[3][-3:] = ["Bone"] * 3, []
        rows[3] += [name for name in names for _ in "XYZ"]
        more = [row if row is rows[3] else row + row[-3:] * (len(names) - 1) for row in rows[2:]]
        return "".join(",".join(row) + "\n" for row in rows[:2] + more)

    return change


@pytest.mark.parametrize(
    "bones", [["Bat"], ["Bat", "Grip", "Head"], [f"Bone{n}" for n in range(12)]]
)
def test_a_prop_that_owns_bones_is_no_person(read, bones):
    capture = read(with_bones(*(f"Bat:{bone}" for bone in bones)))
    assert same(capture.poses, POSES) and "Bat" in capture.notes[0]


def test_the_chest_among_several_segments(read):
    more = with_bones("Aiko:Spine1", "Aiko:Spine2")
    assert same(read(more).poses, POSES)
    assert same(read(lambda text: more(text).replace(":Chest", ":Spine4")).poses, POSES)

    def with_parents(text):
        lines = with_bones("Aiko:Spine4")(text).replace(":Chest", ":Spine3").splitlines(True)
        parents = re.sub(
            r"(\w+):LShoulder", r"\1:Spine3", re.sub(r":(?!LShoulder)\w+", ":", lines[3])
        )
        return "".join([*lines[:5], parents.replace("Name", "Parent"), *lines[5:]])

    assert same(read(with_parents).poses, POSES)


def test_names_in_another_encoding_stay_distinct(tmp_path):
    lab.write_motive(path := tmp_path / "take.csv", POSES)
    path.write_text(path.read_text().replace("Aiko", "佐藤").replace("Ben", "加藤"), "shift_jis")
    capture = read_pose_file(path)
    assert same(capture.poses, POSES) and len(set(capture.people)) == 2


def test_a_unit_that_is_not_stated_is_inferred_and_reported(read):
    def unstated(text):
        return text.replace("Length Units,Millimeters,", "")

    capture = read(unstated, POSES / 10)
    assert same(capture.poses, POSES)
    assert capture.notes == ("take.csv: one unit is 0.01 m, going by the length of the legs",)
    with pytest.raises(UserError, match="state `unit`"):
        read(unstated, POSES / 2)
    assert same(read(unstated, POSES / 2, unit=0.002).poses, POSES)
    assert same(read(unit=0.002).poses, POSES)  # what the file states holds


def test_the_up_axis(read):
    x, y, z = np.moveaxis(POSES, -1, 0)
    assert same(read(poses=np.stack([x, -z, y], -1)).poses, POSES)  # in the file, z is then up
    lying = np.stack([z, y, -x], -1)
    with pytest.raises(UserError, match="state `up`"):
        read(poses=lying)
    assert same(read(poses=lying, up="y").poses, lying)


def test_a_bone_that_is_not_exported_is_lost(read):
    capture, expected = read(lambda text: text.replace("Ben:RToe", "Ben:Tail")), POSES.copy()
    expected[:, 1, -1] = np.nan
    assert same(capture.poses, expected)
    assert capture.notes == ("take.csv: Ben has no RightToeBase",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Format Version", "Radar", "not a CSV file from Motive"),
        ("Global", "Local", "Global coordinates"),
        ("Millimeters", "Cubits", "Length Units are 'Cubits'"),
        ("Millimeters", "Meters", "not in metres"),
        ("Exported Frames,12", "Exported Frames,99999999999999", "but 12 follow"),
        ("Export Frame Rate,120.000000", "Export Frame Rate,1e12", "no Export Frame Rate"),
        ("Export Frame Rate,120.000000", "Export Frame Rate,120.000.000", "not a plain number"),
        ("Export Frame Rate,120.000000", "Export Frame Rate,60", "does not fit 60 frames"),
        ("\n5,0.041667", "\n5,0.141667", "frame 5 is at 0.141667 s"),
        ("\n5,0.041667", "\n5,soon", "line 13 has 'soon' under 'Time'"),
        ("\n5,0.041667", "\n5,1e99", "too large"),
        ("Bone", "Rigid Body", "no skeleton"),
        ("Ben:Ab", "Ben:Hip", "Ben:Hip has the position columns x, x, y, y, z, z"),
        ("Ben:", "Ben:Q", "skeleton 'Ben' lacks the joints Hips, Spine"),
        (",Type", ",Kind", "no Type and Name rows"),
    ],
)
def test_damage_is_named(read, old, new, message):
    with pytest.raises(UserError, match=rf"take\.csv: .*{message}"):
        read(lambda text: text.replace(old, new))


def test_a_file_cut_anywhere_before_its_last_row_is_refused(read, tmp_path):
    read()
    text = (path := tmp_path / "take.csv").read_text()
    for end in range(0, text.rindex("\n11,") + 2000, 499):
        path.write_text(text[:end])
        with pytest.raises(UserError, match=r"take\.csv"):
            read_pose_file(path)


def test_convert(read, tmp_path, capsys):
    read()
    arguments = ["convert", str(tmp_path / "take.csv"), str(tmp_path / "out.npz")]
    assert main(arguments) == 0
    assert "2 people (Aiko, Ben), 12 frames at 120 fps" in capsys.readouterr().out
    with np.load(tmp_path / "out.npz") as arrays:
        assert same(arrays["poses"], POSES)
        assert (arrays["fps"], tuple(arrays["joints"])) == (120, AMP_SKELETON.joints)
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "exists already" in capsys.readouterr().err
    assert main([*arguments, "--overwrite"]) == 0


def test_real_exports(real_data, tmp_path):
    path = real_data / "motive/bones_with_gaps.csv"
    capture = read_pose_file(path)
    assert (capture.poses.shape, capture.fps) == ((2480, 1, 21, 3), 360)
    assert same(capture.poses[0, 0, 0], np.array([-2.664553, -0.336083, 0.870549]))
    joint = dict(zip(AMP_SKELETON.joints, capture.poses[:, 0].swapaxes(0, 1), strict=True))
    assert np.isnan(joint["RightShoulder"]).all()
    toes, left = joint["LeftToeBase"] - joint["LeftFoot"], joint["LeftUpLeg"] - joint["RightUpLeg"]
    assert np.median(np.cross(toes, left)[:, 2]) > 0  # not a mirror image
    (tmp_path / "saved.csv").write_text(european(path.read_text()), "utf-8-sig", newline="\r\n")
    assert same(read_pose_file(tmp_path / "saved.csv").poses, capture.poses)
    with pytest.raises(UserError, match="no skeleton's positions"):
        read_pose_file(real_data / "motive/rigid_bodies_only.csv")
