"""Which of a file's joints are ours, under the names that motion-capture programs give them."""

import re
from collections.abc import Mapping, Sequence

from ..errors import UserError
from .table import plain

CHEST = "Spine1"
OPTIONAL = (CHEST, "LeftToeBase", "RightToeBase")  # a torso may be one bone, and a foot too

# In order of preference. "Left" stands for either side.
_MOTIVE = {
    "Hips": "Hips Hip",
    "Spine": "Spine Ab",
    "LeftShoulder": "LeftShoulder LShoulder",
    "LeftArm": "LeftArm LUArm",
    "LeftForeArm": "LeftForeArm LFArm",
    "LeftHand": "LeftHand LHand",
    "LeftUpLeg": "LeftUpLeg LThigh",
    "LeftLeg": "LeftLeg LShin",
    "LeftFoot": "LeftFoot LFoot",
    "LeftToeBase": "LeftToeBase LToe LeftToe",
}
_3DS_MAX = _MOTIVE | {  # which has collars, and other meanings for Chest and LeftShoulder
    "Spine": "Spine Chest",
    "LeftShoulder": "LeftCollar",
    "LeftArm": "LeftUpArm LeftShoulder",
    "LeftForeArm": "LeftLowArm LeftElbow",
    "LeftHand": "LeftWrist LeftHand",
    "LeftUpLeg": "LeftUpLeg LeftHip",
    "LeftLeg": "LeftLowLeg LeftKnee",
    "LeftFoot": "LeftAnkle LeftFoot",
}
_SEGMENTS = ("spine", "chest", "upperchest")  # from the hips up; each may be numbered


def find_joints(
    joints: Sequence[str], names: Sequence[str], parents: Mapping[int, int] | None = None
) -> dict[str, int]:
    """Where among `names` each of `joints` is, if at all. `parents` maps indices into `names`.

    >>> find_joints(["Hips", "Spine1", "Head", "LeftLeg"], ["LShin", "Spine1", "Spine2", "HIPS"])
    {'Hips': 3, 'Spine1': 2, 'LeftLeg': 0}
    """
    names, found = [plain(name) for name in names], {}
    biped = {"leftcollar", "rightcollar"} & set(names) - set(map(plain, joints))
    for joint in joints:
        spellings = _spellings(joint, _3DS_MAX if biped else _MOTIVE)
        if name := next((name for name in spellings if name in names), None):
            if names.count(name) > 1:
                raise UserError(f"it has more than one joint called {joint}")
            found[joint] = names.index(name)
    if CHEST in joints and "Spine2" not in joints:
        found.pop(CHEST, None)
        chest = _chest(names, parents or {}, found)
        if chest is not None and chest not in found.values():
            found[CHEST] = chest
    return {joint: found[joint] for joint in joints if joint in found}


def require_joints(joints: Sequence[str], found: Mapping[str, int]) -> list[str]:
    """A note on those that are `OPTIONAL` and were not found."""
    missing = [joint for joint in joints if joint not in found]
    if set(missing) - set(OPTIONAL):
        raise UserError(f"it lacks the joints {', '.join(missing)}")
    return [f"it has no {', '.join(missing)}, so that is lost"] if missing else []


def _spellings(joint: str, table: dict[str, str]) -> list[str]:
    names = table.get(joint.replace("Right", "Left"), "").split()
    if joint.startswith("Right"):
        names = [re.sub("^L", "R", re.sub("^Left", "Right", name)) for name in names]
    return [plain(name) for name in (*names, joint)]


def _chest(names: list[str], parents: Mapping[int, int], found: dict[str, int]) -> int | None:
    """What the shoulders hang on. Where the file does not say, the spine's highest segment."""
    parent = parents.get(found.get("LeftShoulder", -1))
    if parent is not None and not names[parent].startswith("neck"):
        return parent
    segments = [
        (_SEGMENTS.index(parts[1]), int(parts[2] or 0), index)
        for index, name in enumerate(names)
        if (parts := re.fullmatch(rf"({'|'.join(_SEGMENTS)})([0-9]?[0-9]?)", name))
    ]
    return max(segments)[2] if segments else None
