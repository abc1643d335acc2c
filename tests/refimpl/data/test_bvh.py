import re
from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.bvh import read_bvh
from soundmhpe.refimpl.formats.poses import read_pose_file
from soundmhpe.refimpl.skeleton import AMP_SKELETON

# A T-pose in centimetres, y up, facing +z.
OFFSETS = {"Hips": (0, 0, 0), "Spine": (0, 8, 0), "Spine1": (0, 20, 0), "Neck": (0, 22, 0)}
OFFSETS["Head"] = (0, 14, 2)
for side, x in (("Left", 1), ("Right", -1)):
    limbs = {"Shoulder": (4 * x, 18, 0), "Arm": (14 * x, 0, 0), "ForeArm": (28 * x, 0, 0)}
    limbs |= {"Hand": (25 * x, 0, 0), "UpLeg": (9 * x, 0, 0), "Leg": (0, -42, 0)}
    limbs |= {"Foot": (0, -41, 0), "ToeBase": (0, -6, 14)}
    OFFSETS |= {side + name: offset for name, offset in limbs.items()}
STANDING = {"Hips": {"Yposition": 90}}


def bvh(frames=(STANDING,), *, order="ZXY", moving=("Hips",), offsets=OFFSETS, bones=None):
    """Each frame maps joints to the values of their channels; what it leaves out is 0."""
    columns = []

    def block(name):
        channels = [f"{axis}position" for axis in "XYZ" if name in moving]
        channels += [f"{axis}rotation" for axis in order]
        columns.extend((name, channel) for channel in channels)
        children = [f"JOINT {block(b)}" for a, b in bones or AMP_SKELETON.bones if a == name]
        return (
            f"{name}\n{{\n\tOFFSET {' '.join(map(str, offsets[name]))}\n"
            f"\tCHANNELS {len(channels)} {' '.join(channels)}\n"
            + ("".join(children) or "End Site\n{\nOFFSET 0 1 0\n}\n")
            + "}\n"
        )

    text = f"HIERARCHY\nROOT {block('Hips')}MOTION\nFrames: {len(frames)}\nFrame Time: 0.008333\n"
    for frame in frames:
        text += " ".join(str(frame.get(name, {}).get(channel, 0)) for name, channel in columns)
        text += "\n"
    return text


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "take.bvh"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_bvh(path, **options)

    return read


def at(pose, name):
    return pytest.approx(pose[AMP_SKELETON.joints.index(name)].tolist(), abs=1e-5)


def test_poses_worked_out_by_hand(read):
    turned = {
        "Hips": {"Xposition": 100, "Yposition": 90, "Zposition": 200, "Yrotation": 90},
        "LeftArm": {"Zrotation": 90},
        "RightLeg": {"Xrotation": 90},
    }
    poses, fps, unit = read(bvh([STANDING, turned]))
    assert (poses.shape, poses.dtype, fps, unit) == ((2, 21, 3), np.float32, 120, 0.01)
    assert at(poses[0], "LeftHand") == [0.71, 0, 1.36]
    assert at(poses[0], "RightToeBase") == [-0.09, -0.14, 0.01]
    # Now facing +x, with the left arm straight up and the right shin straight back.
    assert at(poses[1], "LeftHand") == [1, -1.82, 1.89]
    assert at(poses[1], "RightFoot") == [0.59, -2.09, 0.48]


@pytest.mark.parametrize("order", ["".join(axes) for axes in permutations("XYZ")])
def test_every_rotation_order_agrees_with_scipy(read, order):
    rng = np.random.default_rng(0)
    angles = {name: rng.uniform(-180, 180, 3) for name in OFFSETS}
    frame = {n: {f"{x}rotation": v for x, v in zip(order, angles[n], strict=True)} for n in angles}
    turns = {name: Rotation.from_euler(order, angles[name], degrees=True) for name in angles}
    places = {"Hips": np.zeros(3)}
    for parent, child in AMP_SKELETON.bones:
        places[child] = places[parent] + turns[parent].apply(OFFSETS[child])
        turns[child] = turns[parent] * turns[child]
    expected = Rotation.from_euler("x", 90, degrees=True).apply(list(places.values())) / 100
    assert np.abs(read(bvh([frame], order=order))[0][0] - expected).max() < 1e-5


def test_position_channels_replace_the_offset_on_any_joint(read):
    frame = {**STANDING, "Head": {"Xposition": 5, "Yposition": 10}}
    pose = read(bvh([frame], moving=("Hips", "Head"), offsets=OFFSETS | {"Hips": (0, 90, 0)}))[0][0]
    assert at(pose, "Head") == [0.05, 0, 1.5]


def test_a_long_file_keeps_every_frame_in_order(read):
    poses = read(bvh([{"Hips": {"Xposition": frame}} for frame in range(4200)]))[0]
    assert np.abs(poses[:, 0, 0] - np.arange(4200) / 100).max() < 1e-4


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "\r\n", 40).replace("}\n", "}\r"),
        lambda text: "\ufeff" + text,
        str.upper,
        str.lower,
        lambda text: text.replace("Hips", "Hip").replace("LeftLeg", "LShin"),
        lambda text: text.replace("\n{", " {").replace("\n", "  \n\n").rstrip(),
        lambda text: text.replace("JOINT ", "JOINT Take 01:").replace("ROOT ", "ROOT Take 01:"),
        lambda text: (
            text.replace("JOINT ", "JOINT é_").replace("ROOT ", "ROOT é_").encode("cp1252")
        ),
    ],
)
def test_spelling_does_not_matter(read, respell):
    assert np.array_equal(read(respell(bvh()))[0], read(bvh())[0])


def test_a_z_up_file_is_left_upright(read):
    offsets = {name: (x, -z, y) for name, (x, y, z) in OFFSETS.items()}
    assert np.allclose(read(bvh([{"Hips": {"Zposition": 90}}], offsets=offsets))[0], read(bvh())[0])
    lying = read(bvh([{"Hips": {"Xrotation": 90}}]))[0][0]
    assert at(lying, "Neck") == [0, -0.5, 0]


def test_a_frozen_skeleton_is_absent(tmp_path):
    steps = [*range(10), *[10] * 70, *range(11, 20), *[20] * 30]
    (tmp_path / "a.bvh").write_text(bvh([{"Hips": {"Xposition": x}} for x in steps]))
    capture = read_pose_file(tmp_path / "a.bvh")
    assert np.isnan(capture.poses).all(axis=(1, 2, 3)).nonzero()[0].tolist() == [*range(10, 80)]
    assert "frozen for 0.6 s" in capture.notes[1]


def captured(tmp_path, text):
    (tmp_path / "a.bvh").write_text(text)
    capture = read_pose_file(tmp_path / "a.bvh")
    return capture.poses[:, 0], " ".join(capture.notes)


def test_one_row_more_than_announced(tmp_path):
    poses, notes = captured(tmp_path, bvh([{}] * 4).replace("Frames: 4", "Frames: 3"))
    assert len(poses) == 4 and "announces 3" in notes


def test_toes_and_a_chest_that_are_not_there_are_lost(tmp_path, read):
    lost = ["Spine1", "LeftToeBase", "RightToeBase"]
    bones = [(a.replace("Spine1", "Spine"), b) for a, b in AMP_SKELETON.bones if b not in lost]
    offsets = OFFSETS | {
        b: np.add(OFFSETS[b], (0, 20, 0)) for a, b in AMP_SKELETON.bones if a in lost
    }
    poses, notes = captured(tmp_path, bvh(bones=bones, offsets=offsets))
    expected = read(bvh())[0]
    expected[:, AMP_SKELETON.indices(*lost)] = np.nan
    np.testing.assert_allclose(poses, expected, atol=1e-6)
    assert ", ".join(lost) in notes


@pytest.mark.parametrize("chest", ["Spine2", "Chest", "Thorax"])
def test_the_chest_is_what_the_shoulders_hang_on(read, chest):
    bones = [(chest if a == "Spine1" else a, b) for a, b in AMP_SKELETON.bones]
    bones = [(a, "Spine3" if b == "Neck" else b) for a, b in bones]  # one more, above the chest
    bones += [("Spine1", chest), ("Spine3", "Neck")]
    offsets = OFFSETS | {
        "Spine1": (0, 6, 0),
        chest: (0, 14, 0),
        "Spine3": (0, 9, 0),
        "Neck": (0, 13, 0),
    }
    assert np.allclose(read(bvh(bones=bones, offsets=offsets))[0], read(bvh())[0], atol=1e-6)


@pytest.mark.parametrize(
    "limbs",
    [
        "Collar Shoulder Elbow Wrist Hip Knee Ankle Toe",
        "Collar UpArm LowArm Hand UpLeg LowLeg Foot Toe",
    ],
)
def test_3ds_max_s_names(read, limbs):
    ours = ["Shoulder", "Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot", "ToeBase"]
    names = dict(zip(ours, limbs.split(), strict=True))
    text = re.sub(r"(Left|Right)(\w+)", lambda name: name[1] + names[name[2]], bvh())
    text = text.replace("Spine1", "Chest2").replace("Spine", "Chest")
    assert np.array_equal(read(text)[0], read(bvh())[0])


def scaled(unit):
    return {name: np.multiply(offset, 0.01 / unit) for name, offset in OFFSETS.items()}


@pytest.mark.parametrize("unit", [1, 0.01, 0.001, 0.0254])
def test_the_unit_follows_from_the_legs(read, unit):
    poses, _, found = read(bvh([{}], offsets=scaled(unit)))
    assert found == unit
    assert at(poses[0], "LeftFoot") == [0.09, 0, -0.83]


@pytest.mark.parametrize("unit", [0.1, 0.056444, 0.005])
def test_any_other_unit_must_be_stated(read, unit):
    text = bvh([{}], offsets=scaled(unit))
    with pytest.raises(UserError, match="state `unit`"):
        read(text)
    assert at(read(text, unit=unit)[0][0], "LeftFoot") == [0.09, 0, -0.83]


@pytest.mark.parametrize("unit", [0, -1, float("nan"), float("inf")])
def test_a_stated_unit_must_be_a_length(read, unit):
    with pytest.raises(UserError, match="`unit` must be"):
        read(bvh(), unit=unit)


@pytest.mark.parametrize(
    ("stated", "fps"), [("0.002778", 360), (".0083333", 120), ("0.016683", 59.94)]
)
def test_only_rounding_is_taken_out_of_the_frame_rate(read, stated, fps):
    assert read(bvh().replace("0.008333", stated))[1] == pytest.approx(fps, rel=3e-5)


def test_cmu_s_added_t_pose_neck_and_unit(read):
    bones = [bone for bone in AMP_SKELETON.bones if bone[1] not in ("Head", "LeftUpLeg")]
    bones += [("Neck", "Neck1"), ("Neck1", "Head"), ("Hips", "LHipJoint")]
    bones += [("LHipJoint", "LeftUpLeg")]
    offsets = scaled(0.0254 / 0.45)
    offsets |= {"Neck1": offsets["Neck"], "Neck": (0, 0, 0), "LHipJoint": (0, 0, 0)}
    captured = {"LeftArm": {"Zrotation": -80.25}}
    poses, _, unit = read(bvh([{}, captured, captured], offsets=offsets, bones=bones))
    assert (len(poses), unit) == (2, pytest.approx(0.056444, abs=1e-6))
    assert at(poses[0], "Neck") == [0, 0, 0.5]
    assert len(read(bvh([captured, captured], offsets=offsets, bones=bones))[0]) == 2
    assert len(read(bvh([{}, captured, captured]))[0]) == 3  # not CMU's: its time must not shift


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("HIERARCHY", "RIFF", "not a BVH file"),
        ("Frames: 2", "Frames: 99999999999999", "announces 99999999999999 frames, but 2 follow"),
        ("Frames: 2", "Frames: 0", "announces 0 frames, but 2 follow"),
        ("Frames: 2", "Frames: many", "'many' in place of a number"),
        ("Frames: 2\n", "", "expected 'Frames:'"),
        ("0.008333", "0", "Frame Time of 0 s"),
        ("0.008333", "0,008333", "'0,008333' in place of a number"),
        ("77.5", "nan", "frame 1 holds NaN"),
        ("77.5", "1e99", "frame 1 holds NaN or infinity"),
        ("77.5", "77,5", "77,5"),
        ("77.5", "77 5", "frame 1 has 67 values for 66 channels"),
        ("CHANNELS 6", "CHANNELS 6000000000", "CHANNELS 6000000000"),
        ("OFFSET 0 8 0", "OFFSET 0 inf 0", "'inf' in place of a number"),
        ("OFFSET 0 8 0", "OFFSET 0 1e300 0", "too large|state `unit`"),
        ("OFFSET 0 8 0", "", "'spine' has no OFFSET"),
        ("LeftToeBase", "Claw", "lacks the joints LeftToeBase"),
        ("LeftHand", "Claw", "lacks the joints LeftHand"),
        ("End Site", "JOINT Head", "more than one joint called Head"),
        ("MOTION", "ROOT Hips\nMOTION", "more than one skeleton"),
        ("}\nMOTION", "MOTION", "cannot make sense of 'MOTION'"),
    ],
)
def test_damage_is_reported_with_the_file_and_the_cause(read, old, new, message):
    with pytest.raises(UserError, match=rf"take\.bvh: .*({message})"):
        read(bvh([STANDING, {"Hips": {"Yposition": 77.5}}]).replace(old, new))


def test_a_file_cut_anywhere_is_refused(read):
    text = bvh([STANDING, STANDING]).rstrip()
    for end in [*range(0, len(text), 11), len(text) - 1]:
        with pytest.raises(UserError, match=r"take\.bvh"):
            read(text[:end])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"gone\.bvh: No such file"):
        read_bvh(tmp_path / "gone.bvh")


def test_a_real_walk(real_data):
    poses, fps, _ = read_bvh(real_data / "cmu" / "02_01.bvh")
    assert (len(poses), fps) == (343, 120)
    assert np.abs(np.diff(poses, axis=0)).max() < 0.06  # no leap out of a T-pose
    assert 0 < poses[..., 2].min() < 0.05 and 1.3 < poses[..., 2].max() < 1.7
    ahead = (poses[-1, 0] - poses[0, 0]) * fps / len(poses)
    assert 1 < np.linalg.norm(ahead) < 1.5  # m/s
    left, right = AMP_SKELETON.indices("LeftArm", "RightArm")
    assert np.cross(ahead, poses[0, left] - poses[0, right])[2] > 0  # not a mirror image
