"""Skeletons and markers from a CSV file that OptiTrack's Motive has exported."""

import csv
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..skeleton import AMP_SKELETON
from .capture import Capture
from .conventions import UNITS, find_joints, infer_unit, infer_up, plain, stand_up
from .table import DELIMITERS, HEADER_LINES, Rows, open_table, read_numbers, rows_of

_UNIT_NAMES = {"meters": "m", "centimeters": "cm", "millimeters": "mm", "inches": "in"}
_JOINTS = AMP_SKELETON.joints


class _Point(NamedTuple):
    kind: str  # "bone", "marker", "rigidbody", …
    name: str
    columns: tuple[int, ...]  # of x, y and z


def read_motive(
    path: Path, *, unit: float | None = None, up: str | None = None, markers: Sequence[str] = ()
) -> Capture:
    """Every skeleton in the file, and those of `markers` that it has.

    `unit` (metres per unit) serves if the file states none. `up` is "y" or "z"; the file never
    states that, and left out it is the axis along which people stand.
    """
    with open_table(path) as file:
        settings, rows = _read_settings(file)
        if (space := settings.get("coordinatespace", "Global")).casefold() != "global":
            raise UserError(f"its coordinate space is {space}: export it with Global coordinates")
        points, clock, width = _read_headings(rows)
        skeletons, extras = _skeletons(points), _markers(points, markers)
        wanted = [*(point for bones in skeletons.values() for point in bones.values()), *extras]
        columns = {clock[0]: "Frame", clock[1]: "Time"}
        columns |= {column: point.name for point in wanted for column in point.columns}
        values = read_numbers(rows, columns, width, gaps=True, precision="f")
        fps = _frame_rate(settings, values[:, 0], values[:, 1])

        tracks = iter(values[:, 2:].reshape(len(values), -1, 3).swapaxes(0, 1))
        poses = np.full((len(values), len(skeletons), len(_JOINTS), 3), np.nan, np.float32)
        for person, bones in enumerate(skeletons.values()):
            for joint in bones:
                poses[:, person, _JOINTS.index(joint)] = next(tracks)
        marks = {point.name: next(tracks).copy() for point in extras}

        notes = [
            f"{name} has no {', '.join(joint for joint in _JOINTS if joint not in bones)}"
            for name, bones in skeletons.items()
            if len(bones) < len(_JOINTS)
        ]
        if not (unit := _stated_unit(settings) or unit):
            unit = infer_unit(poses)
            notes.append(f"one unit is {unit:g} m, going by the length of the legs")
        if not (up := up or infer_up(poses)):
            raise UserError('nobody in it stands along y or z; state `up`, "y" or "z"')
    for positions in (poses, *marks.values()):
        positions *= np.float32(unit)
        stand_up(positions, up)
    return Capture(poses, fps, tuple(skeletons), marks, tuple(notes))


def _read_settings(file: TextIO) -> tuple[dict[str, str], Rows]:
    """The keys and values on the first line, and the rows below it that are not empty."""
    for number, line in enumerate(islice(file, HEADER_LINES), 1):
        for delimiter in DELIMITERS:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
            keys = list(map(plain, cells))
            if "formatversion" in keys:  # each cell is taken for a key: empty notes may be dropped
                return dict(zip(keys, cells[1:], strict=False)), rows_of(file, delimiter, number)
    raise UserError("it is not a CSV file from Motive in UTF-8: those begin with 'Format Version'")


def _read_headings(rows: Rows) -> tuple[list[_Point], tuple[int, int], int]:
    """Everything that has a position, the columns of frame and time, and the number of columns."""
    above: list[list[str]] = []
    for _, row in islice(rows, HEADER_LINES):
        axes = list(map(plain, row))
        if "frame" in axes[:-1]:
            break
        above.append(row)
    else:
        raise UserError("it has no row of headings that begins with 'Frame'")
    frame = axes.index("frame")
    labelled = {plain("".join(row[: frame + 2])): row for row in above}
    if not {"type", "name"} <= labelled.keys():
        raise UserError("it has no Type and Name rows above the row that begins with 'Frame'")

    found: defaultdict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
    headings = zip_longest(labelled["type"], labelled["name"], above[-1], axes, fillvalue="")
    for column, (kind, name, quantity, axis) in enumerate(headings):
        if column > frame + 1 and plain(quantity) == "position":
            found[plain(kind), name.strip()].append((axis, column))
    points = []
    for (kind, name), places in found.items():
        letters, columns = zip(*sorted(places), strict=True)
        if letters == ("x", "y", "z"):
            points.append(_Point(kind, name, columns))
        elif kind == "bone":
            raise UserError(f"{name} has the position columns {', '.join(letters)}, not x, y, z")
    return points, (frame, frame + 1), len(axes)


def _skeletons(points: list[_Point]) -> dict[str, dict[str, _Point]]:
    """Each person's bones, by the joint at which they begin."""
    people: defaultdict[str, list[tuple[str, _Point]]] = defaultdict(list)
    for point in points:
        if point.kind == "bone":
            person, _, bone = point.name.rpartition(":" if ":" in point.name else "_")
            if bone == person:
                bone = "Hips"  # newer versions name the root after the skeleton
            people[person].append((bone, point))
    if not people:
        raise UserError(
            "it has no skeleton's positions, at most rigid bodies and markers: "
            "export it with 'Skeleton and Markerset Bones'"
        )
    skeletons = {}
    for person, bones in people.items():
        found = find_joints(_JOINTS, [bone for bone, _ in bones])
        if len(found) < len(_JOINTS) / 2:
            missing = ", ".join(joint for joint in _JOINTS if joint not in found)
            raise UserError(f"skeleton {person!r} lacks the joints {missing}")
        skeletons[person] = {joint: bones[index][1] for joint, index in found.items()}
    return skeletons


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
    if not (punctual := np.abs(late) < max(0.5 / fps, 0.006)).all():  # a sheet may round to 0.01
        row = punctual.argmin()
        raise UserError(
            f"frame {frames[row]:.0f} is at {times[row]:g} s, which does not fit {fps:g} frames a "
            "second: rows are missing or out of order"
        )
    return fps


def _setting(settings: dict[str, str], key: str) -> float | None:
    if (text := settings.get(plain(key))) is None:
        return None
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"its {key} is {text[:40]!r}, which is not a plain number")
    return number
