"""What a checkpoint remembers of its training data, so that no one scores on that unawares."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data import fingerprints
from ..data.dataset import Dataset, Take
from ..files import digest
from ..model.base import PoseModel

TAKES, SIMULATED_GROUPS = "training data", "list of simulated groups"
FINGERPRINTS = "list of fingerprints"  # checkpoints of version 0.2.0 lack it


def describe_training_data(data: Dataset) -> dict[str, Any]:
    takes = [(take.name, take.frames, take.people) for take in data.takes]
    # A rounded mean, since another machine may simulate the same poses with other last bits.
    middles = data.poses[[take.start + take.frames // 2 for take in data.takes if take.frames]]
    size = np.nansum(np.abs(middles), dtype=float) / middles.size
    return {
        TAKES: digest(takes, f"{size:.5f}"),
        SIMULATED_GROUPS: data.groups if data.simulated else [],
        FINGERPRINTS: sorted(_fingerprints(data, data.takes)),
    }


def training_groups(data: Dataset, model: PoseModel) -> list[str]:
    """The groups of `data` with a take that `model`, or a model that it began from, was trained on.

    There are none if that cannot be told.
    """
    learnt = {mark for past in model.learnt_from for mark in past[FINGERPRINTS]}
    groups = {take.group for take in data.takes if learnt & _fingerprints(data, [take])}
    if data.simulated:  # every simulation has the same people
        groups.update(*(past[SIMULATED_GROUPS] for past in model.learnt_from))
    known = {past[TAKES] for past in model.learnt_from if not past[FINGERPRINTS]}
    for left_out in (None, *data.groups) if known else ():
        part = data.only(take for take in data.takes if take.group != left_out)
        if part.minutes and describe_training_data(part)[TAKES] in known:
            groups.update(part.groups)
    return sorted(groups)


def holds_all_training_takes(data: Dataset, model: PoseModel) -> bool:
    """If not, the people of the takes that are missing may be in any of its groups."""
    here = _fingerprints(data, data.takes)
    real = (past for past in model.learnt_from if not past[SIMULATED_GROUPS])
    return all(here.issuperset(past[FINGERPRINTS]) for past in real)


def description_in(settings: dict[str, Any]) -> dict[str, Any]:
    """The part of a run's settings that `describe_training_data` gave."""
    return {
        TAKES: str(settings[TAKES]),
        SIMULATED_GROUPS: list(settings[SIMULATED_GROUPS]),
        FINGERPRINTS: list(map(str, settings.get(FINGERPRINTS, []))),
    }


def _fingerprints(data: Dataset, takes: Iterable[Take]) -> set[str]:
    """Of their files, or else of their poses. A simulation in memory is known by its groups."""
    marks: set[str] = set()
    for take in takes:
        marks.update(take.fingerprints)
        if not (take.fingerprints or data.simulated):
            marks.update(fingerprints.of_people(data.poses[take.start : take.start + take.frames]))
    return marks
