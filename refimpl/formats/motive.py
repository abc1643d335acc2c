"""Skeletons and markers from a CSV file that OptiTrack's Motive has exported."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..skeleton import AMP_SKELETON
from .capture import Capture
from .conventions import INFERRED_UNIT, UNITS, infer_unit, infer_up, to_z_up
from .joint_names import find_joints
from .table import (
    DELIMITERS,
    HEADER_LINES,
    Rows,
    number_in,
    open_table,
    plain,
    read_numbers,
    rows_of,
)

_UNIT_NAMES = {"meters": "m", "centimeters": "cm", "millimeters": "mm", "inches": "in"}
_JOINTS = AMP_SKELETON.joints
_PROP_BONES = 6  # at most, beside those that are only numbered; whatever has more is a person


class _Point(NamedTuple):
    kind: str  # "bone", "marker", "rigidbody", …
    name: str
    columns: tuple[int, ...]  # of x, y and z
    parent: str  # its name, if the file has a Parent row


def read_motive(
    path: Path, *, unit: float | None = None, up: str | None = None, markers: Sequence[str] = ()
) -> Capture:
    """Every skeleton in the file, and those of `markers` that it has.

    `unit` (metres per unit) serves if the file states none. `up` is "y" or "z"; the file never
    states that, and left out it is the axis along which people stand.
    """
    with open_table(path) as file:
        rows = _rows(file)
        settings, points, frame, width = _read_header(rows)
        if (space := settings.get("coordinatespace", "Global")).casefold() != "global":
            raise UserError(f"its coordinate space is {space}: export it with Global coordinates")
        (skeletons, notes), extras = _skeletons(points), _markers(points, markers)
        wanted = [*(point for bones in skeletons.values() for point in bones.values()), *extras]
        columns = {frame: "Frame", frame + 1: "Time"}
        columns |= {column: point.name for point in wanted for column in point.columns}
        values = read_numbers(rows, columns, width, gaps=True, precision="f")
        fps = _frame_rate(settings, values[:, 0], values[:, 1])

        tracks = iter(values[:, 2:].reshape(len(values), -1, 3).swapaxes(0, 1))
        poses = np.full((len(values), len(skeletons), len(_JOINTS), 3), np.nan, np.float32)
        for person, bones in enumerate(skeletons.values()):
            for joint in bones:
                poses[:, person, _JOINTS.index(joint)] = next(tracks)
        marks = {point.name: next(tracks).copy() for point in extras}

        if not (unit := _stated_unit(settings) or unit):
            unit = infer_unit(poses)
            notes.append(INFERRED_UNIT.format(unit))
        if not (up := up or infer_up(poses)):
            raise UserError('nobody in it stands along y or z; state `up`, "y" or "z"')
    for positions in (poses, *marks.values()):
        positions *= np.float32(unit)
        to_z_up(positions, up)
    return Capture(poses, fps, tuple(skeletons), marks, tuple(notes))


def _rows(file: TextIO) -> Rows:
    """Those that are not empty, from the one that states the format."""
    for number, line in enumerate(islice(file, HEADER_LINES)):
        for delimiter in DELIMITERS:
            if "formatversion" in map(plain, next(csv.reader([line], delimiter=delimiter))):
                return rows_of(chain([line], file), delimiter, number)
    raise UserError("it is not a CSV file from Motive in UTF-8: those begin with 'Format Version'")


def _read_header(rows: Rows) -> tuple[dict[str, str], list[_Point], int, int]:
    """The settings, all that has a position, the frame number's column, and how many there are."""
    above: list[list[str]] = []
    for _, row in islice(rows, HEADER_LINES):
        axes = list(map(plain, row))
        if any(a == "frame" and b.startswith("time") for a, b in pairwise(axes)):
            break
        above.append(row)
    else:
        raise UserError("it has no row of headings that begins with 'Frame' and 'Time'")
    frame = axes.index("frame")
    labels = [plain("".join(row[: frame + 2])) for row in above]
    if labels[-4:] == [""] * 4:  # as in format 1.21
        labels[-4:-2] = "type", "name"
    if not {"type", "name"} <= set(labels):
        raise UserError("it has no Type and Name rows above the row that begins with 'Frame'")
    labelled = dict(zip(labels, above, strict=True))

    # Notes may run over several rows, or be dropped if empty. So any cell is taken for a key.
    cells = [cell.strip() for row in above[: labels.index("type")] for cell in row]
    settings = {plain(key): value for key, value in pairwise(cells)}

    found: defaultdict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
    headings = zip_longest(labelled["type"], labelled["name"], above[-1], axes, fillvalue="")
    for column, (kind, name, quantity, axis) in enumerate(headings):
        if column > frame + 1 and plain(quantity) == "position":
            found[plain(kind), name.strip()].append((axis, column))
    points, parents = [], dict(enumerate(labelled.get("parent", [])))
    for (kind, name), places in found.items():
        letters, columns = zip(*sorted(places), strict=True)
        if letters == ("x", "y", "z"):
            points.append(_Point(kind, name, columns, parents.get(columns[0], "").strip()))
        elif kind == "bone":
            raise UserError(f"{name} has the position columns {', '.join(letters)}, not x, y, z")
    return settings, points, frame, len(axes)


def _skeletons(points: list[_Point]) -> tuple[dict[str, dict[str, _Point]], list[str]]:
    """Each person's bones, by the joint at which they begin; and notes for the user."""
    owners: defaultdict[str, list[_Point]] = defaultdict(list)
    for point in points:
        if point.kind == "bone":
            owners[_owner_and_bone(point.name)[0]].append(point)
    skeletons, notes = {}, []
    for owner, bones in owners.items():
        names = [_owner_and_bone(bone.name)[1] for bone in bones]
        if sum(not re.fullmatch(r"bone\d*", plain(name)) for name in names) <= _PROP_BONES:
            notes.append(f"{owner} has bones, but is no person and is left out")
            continue
        places = {name: index for index, name in enumerate(names)}
        parents = (_owner_and_bone(bone.parent)[1] for bone in bones)
        found = find_joints(
            _JOINTS, names, {i: places[name] for i, name in enumerate(parents) if name in places}
        )
        missing = ", ".join(joint for joint in _JOINTS if joint not in found)
        if len(found) < len(_JOINTS) / 2:
            raise UserError(f"skeleton {owner!r} lacks the joints {missing}")
        notes += [f"{owner} has no {missing}"] if missing else []
        skeletons[owner] = {joint: bones[index] for joint, index in found.items()}
    if not skeletons:
        raise UserError(
            "it has no skeleton's positions, at most props, rigid bodies and markers: solve the "
            "take, and export it with 'Skeleton and Markerset Bones'"
        )
    return skeletons, notes


def _owner_and_bone(name: str) -> tuple[str, str]:
    owner, _, bone = name.rpartition(":" if ":" in name else "_")
    return owner, "Hips" if bone and bone == owner else bone  # newer versions' name for the root


def _markers(points: list[_Point], names: Sequence[str]) -> list[_Point]:
    """A measured marker comes before its namesake, the place that a rigid body expects it at."""
    ranked = sorted((p for p in points if p.kind != "bone"), key=lambda p: p.kind == "marker")
    named = {point.name: point for point in ranked}
    return [named[name] for name in dict.fromkeys(names) if name in named]


def _stated_unit(settings: dict[str, str]) -> float | None:
    if not (stated := settings.get("lengthunits")):
        return None
    if stated.casefold() not in _UNIT_NAMES:
        raise UserError(f"its Length Units are {stated!r}, not {', '.join(_UNIT_NAMES)}")
    return UNITS[_UNIT_NAMES[stated.casefold()]]


def _frame_rate(settings: dict[str, str], frames: Array, times: Array) -> float:
    """The stated rate, once the rows are known to be all there and to follow it."""
    announced = _setting(settings, "Total Exported Frames")
    if announced is not None and announced != len(frames):
        raise UserError(
            f"its Total Exported Frames are {announced:.0f}, but {len(frames)} follow; "
            "is it cut short?"
        )
    fps = _setting(settings, "Export Frame Rate") or _setting(settings, "Capture Frame Rate")
    if fps is None or not 1 <= fps <= 10_000:
        raise UserError("its first line states no Export Frame Rate from 1 to 10,000")
    late = (times.astype(np.float64) - times[0]) - np.arange(len(times)) / fps
    if not (on_time := np.abs(late) < max(0.5 / fps, 0.006)).all():  # a sheet may round to 0.01
        row = on_time.argmin()
        raise UserError(
            f"frame {frames[row]:.0f} is at {times[row]:g} s, which does not fit {fps:g} frames a "
            "second: rows are missing or out of order"
        )
    return fps


def _setting(settings: dict[str, str], key: str) -> float | None:
    if (text := settings.get(plain(key))) is None:
        return None
    if not math.isfinite(number := number_in(text.replace(",", "."))):
        raise UserError(f"its {key} is {text[:40]!r}, which is not a plain number")
    return number
