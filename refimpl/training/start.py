"""The state that training begins in: new, from another model's weights, or from a checkpoint."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...autograd import Backend
from ...autograd.optimiser import AdamW, AdamWSettings
from ..data.dataset import Dataset
from ..data.moments import measure_statistics
from ..errors import UserError
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..schedule import Schedule
from ..variants.architectures import build_model
from .checkpoint import load_checkpoint
from .provenance import FINGERPRINTS, describe_training_data

SAME_MEAN = 0.01  # deviations; far more than devices' rounding differs by
SAME_POSE = 1e-5  # metres; likewise for poses that another machine has simulated


class State(NamedTuple):
    model: PoseModel
    optimiser: AdamW
    losses: list[float]


def start(
    data: Dataset,
    config: ModelConfig,
    schedule: Schedule,
    backend: Backend,
    init: PoseModel | None,
) -> State:
    """Even with `init`, the means and the features' deviations are `data`'s: rooms differ."""
    statistics = measure_statistics(data)
    if init:
        data.require_layout(init.layout)
        if replace(init.config, dropout=config.dropout) != config:
            raise UserError(f"cannot start a model of {config} from one of {init.config}")
        statistics = replace(statistics, pose_deviation=init.statistics.pose_deviation)
    model = build_model(config, data.layout, statistics, backend=backend, seed=schedule.seed)
    if init:
        model.parameters.load(init.parameters.unpack(init.parameters.values))
        model.parameters.load_averages(init.parameters.averages())
    return State(model, _optimiser(model, schedule), [])


def resume(
    data: Dataset,
    checkpoint: Path,
    schedule: Schedule,
    settings: dict[str, Any],
    backend: Backend,
) -> State:
    model, progress = load_checkpoint(checkpoint, backend)
    if progress is None:
        raise UserError(f"cannot resume {checkpoint}: it holds a model but no training state")
    for name, before in (asdict(model.config) | progress.settings).items():
        if name == FINGERPRINTS:  # the means, below, say better what changed
            continue
        if (now := settings.get(name)) != before and (name in settings or before):
            raise UserError(
                f"cannot resume {checkpoint}: its {name} was {before}, not {now}. "
                "To keep its weights, give it to --init"
            )
    data.require_layout(model.layout)
    old, new = model.statistics, measure_statistics(data)
    means = zip(old.feature_means, new.feature_means, old.feature_deviations, strict=True)
    if any(np.any(np.abs(a - b) > SAME_MEAN * deviation) for a, b, deviation in means):
        raise UserError(f"cannot resume {checkpoint}: the features of its training data changed")
    if np.abs(old.mean_pose - new.mean_pose).max() > SAME_POSE:
        raise UserError(f"cannot resume {checkpoint}: the poses of its training data changed")
    optimiser = _optimiser(model, schedule)
    optimiser.first, optimiser.second = progress.first, progress.second
    return State(model, optimiser, progress.losses.tolist())


def _optimiser(model: PoseModel, schedule: Schedule) -> AdamW:
    return AdamW(model.parameters, AdamWSettings(schedule.weight_decay, beta2=schedule.beta2))


def fixed_settings(
    data: Dataset, config: ModelConfig, schedule: Schedule, total: int
) -> dict[str, Any]:
    """What a resumed run must share with its checkpoint. A constant rate may go on for longer."""
    return {
        **asdict(config),
        **asdict(schedule),
        "epochs": None,
        "steps": None if schedule.shape == "constant" else total,
        **describe_training_data(data),
    }
