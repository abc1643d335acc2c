"""MARS: mmWave radar points with Kinect poses (An and Ogras, github.com/SizheAn/MARS)."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..formats.arrays import as_float32, checked_poses
from ..formats.table import read_columns
from ..skeleton import Skeleton, chains

MARS_SKELETON = Skeleton(
    joints=(
        *("SpineBase", "SpineMid", "Neck", "Head"),
        *("ShoulderLeft", "ElbowLeft", "WristLeft", "HandLeft"),
        *("ShoulderRight", "ElbowRight", "WristRight", "HandRight"),
        *("HipLeft", "KneeLeft", "AnkleLeft", "FootLeft"),
        *("HipRight", "KneeRight", "AnkleRight", "FootRight"),
        *("SpineShoulder", "HandTipLeft", "ThumbLeft", "HandTipRight", "ThumbRight"),
    ),
    bones=chains(
        "SpineBase SpineMid SpineShoulder Neck Head",
        "SpineShoulder ShoulderLeft ElbowLeft WristLeft HandLeft HandTipLeft",
        "SpineShoulder ShoulderRight ElbowRight WristRight HandRight HandTipRight",
        "WristLeft ThumbLeft",
        "WristRight ThumbRight",
        "SpineBase HipLeft KneeLeft AnkleLeft FootLeft",
        "SpineBase HipRight KneeRight AnkleRight FootRight",
    ),
    root=("SpineBase",),
    head="Head",
    neck="Neck",
)

# Within a clip the radar drops up to 5 frames at a time; between clips it counts over 1,000.
LONGEST_STEP = 10
RADAR_X = 0.15  # metres: where the radar's x = 0 lies in the Kinect's poses
HIGHEST = 1  # metres: the files keep no point further above or below the radar


@dataclass(frozen=True, eq=False)
class Clip:
    """One unbroken recording of one person. Lengths are in metres, z up."""

    points: Array  # float32 (points, 5): x, y, z, Doppler, intensity
    frame: Array  # int64 (points,), ascending: the row of `poses` that each point belongs to
    poses: Array  # float32 (frames, 25, 3), NaN where lost


def read_mars(radar_csv: Path, kinect_csv: Path) -> list[Clip]:
    """The clips that a radar file and its Kinect file hold, one after another.

    The files share no clock: the k-th run of equal `Frame #` belongs to the k-th Kinect row.
    """
    joints = MARS_SKELETON.joints
    radar = read_columns(radar_csv, ["Frame #", "X", "Y", "Z", "Doppler", "Intensity"])
    kinect = read_columns(kinect_csv, [f"{j}_{axis}" for j in joints for axis in "XYZ"], gaps=True)
    points = as_float32(radar[:, 1:], f"{radar_csv}: the points")
    poses = checked_poses(kinect.reshape(-1, 1, len(joints), 3), len(joints), str(kinect_csv))[:, 0]

    steps = np.diff(radar[:, 0], prepend=np.inf)  # so that the first point starts a clip
    frame = np.cumsum(steps != 0) - 1
    if frame[-1] + 1 != len(poses):
        raise UserError(
            f"{radar_csv} has {frame[-1] + 1} frames, but {kinect_csv} has {len(poses)}: "
            "they are not a pair"
        )
    cuts = [*np.flatnonzero((steps < 0) | (steps > LONGEST_STEP)), len(points)]
    return [
        Clip(points[a:b], frame[a:b] - frame[a], poses[frame[a] : frame[b - 1] + 1])
        for a, b in pairwise(cuts)
    ]


def read_subjects(folder: Path, part: str) -> dict[str, list[Clip]]:
    """The clips of `part`, such as "test", by the name of the subject's folder in `folder`."""
    name = f"radar_data_{part}.csv"
    subjects: dict[str, list[Clip]] = {}
    # `**` follows no links, and a subject's folder may be one.
    for radar in sorted([*folder.glob(name), *folder.glob(f"*/**/{name}")]):
        subject, *_ = radar.parent.relative_to(folder).parts or [folder.resolve().name]
        clips = read_mars(radar, radar.with_name(f"kinect_data_{part}.csv"))
        subjects.setdefault(subject, []).extend(clips)
    if not subjects:
        raise UserError(f"there is no {name} under {folder}")
    return subjects
