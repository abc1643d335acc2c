"""What a checkpoint remembers of its training data, so that no one scores on that unawares."""

from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..files import digest
from ..model.base import PoseModel

TAKES, SIMULATED_GROUPS = "training data", "list of simulated groups"


def describe_training_data(data: Dataset) -> dict[str, Any]:
    takes = [(take.name, take.frames, take.people) for take in data.takes]
    # A rounded mean, since another machine may simulate the same poses with other last bits.
    middles = data.poses[[take.start + take.frames // 2 for take in data.takes if take.frames]]
    size = np.nansum(np.abs(middles), dtype=float) / middles.size
    return {
        TAKES: digest(takes, f"{size:.5f}"),
        SIMULATED_GROUPS: data.groups if data.simulated else [],
    }


def training_groups(data: Dataset, model: PoseModel) -> list[str]:
    """The groups of `data` that `model` or a model that it began from was trained on.

    There are none if that cannot be told.
    """
    groups: set[str] = set()
    if data.simulated:  # every simulation has the same people
        groups.update(*(past[SIMULATED_GROUPS] for past in model.learnt_from))
    known = {past[TAKES] for past in model.learnt_from}
    for left_out in (None, *data.groups) if known else ():
        part = data.only(take for take in data.takes if take.group != left_out)
        if part.minutes and describe_training_data(part)[TAKES] in known:
            groups.update(part.groups)
    return sorted(groups)


def description_in(settings: dict[str, Any]) -> dict[str, Any]:
    """The part of a run's settings that `describe_training_data` gave."""
    return {TAKES: str(settings[TAKES]), SIMULATED_GROUPS: list(settings[SIMULATED_GROUPS])}
