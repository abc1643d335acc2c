"""Scoring a model on a data set, beside two controls."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...autograd import Array
from ...autograd.runtime import gather
from ..data.dataset import Dataset
from ..data.moments import sample_rows
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..model.inference import Estimate, Predictor
from ..progress import progress_bar
from .scores import Scores

BATCH = 128


def evaluate(model: PoseModel, data: Dataset, *, progress: bool = True) -> dict[str, Any]:
    """What `metrics.json` holds: the metrics, and under `controls` those of two blind guesses.

    `mean_pose` answers the training set's mean pose for everyone. `shuffled_signal` is the model
    given another window's signal. `unfamiliar` is the share of the windows that `Tracker` would
    refuse as far from the training's sound; they are scored like the others.
    """
    data.require_layout(model.layout)
    starts = np.random.default_rng(0).permutation(scored_windows(data, model.config))
    others = np.roll(starts, 1)
    own, mean_pose, shuffled = (Scores(data.layout.skeleton) for _ in range(3))
    with progress_bar("Scoring", len(starts), show=progress) as bar:
        for part, estimate in predict_windows(model, data, starts):
            truth = true_poses(data, model.config, starts[part])
            own.add(estimate, truth)
            mean_pose.add_poses(model.statistics.mean_pose.astype(truth.dtype), truth)
            shuffled.add(estimate, true_poses(data, model.config, others[part]))
            bar.update(len(truth))
    return own.summary() | {
        "controls": {"mean_pose": mean_pose.summary(), "shuffled_signal": shuffled.summary()},
        "simulated": data.simulated,
        "test_groups": data.groups,
        "windows": len(starts),
        "unfamiliar": unfamiliar_share(model, data),
    }


def unfamiliar_share(model: PoseModel, data: Dataset) -> float | None:
    """None if the model does not know what it was trained on."""
    if not model.signature:
        return None
    return float(model.signature.unfamiliar(sample_rows(data)[:, None]).mean())


def scored_windows(data: Dataset, config: ModelConfig) -> Array:
    """The starts of windows whose predicted frames follow one another without overlap."""
    data.require_slots(config.slots)
    hop = config.frames_out + -config.frames_out % data.layout.stride
    return data.window_starts(config.frames_in, hop)


def window_features(data: Dataset, config: ModelConfig, starts: Array) -> list[Array]:
    """(windows, rows, channels, width) for each scale."""
    return [
        gather(
            features, np.array([*map(scale.rows, starts.tolist())]), scale.rows(config.frames_in)
        )
        for scale, features in zip(data.layout.scales, data.features, strict=True)
    ]


def true_poses(data: Dataset, config: ModelConfig, starts: Array) -> Array:
    """(windows, people, N_out, joints, 3)."""
    first = starts + config.frames_in - config.frames_out
    return gather(data.poses, first, config.frames_out).swapaxes(1, 2)


def predict_windows(
    model: PoseModel, data: Dataset, starts: Array
) -> Iterator[tuple[slice, Estimate]]:
    """The model's estimate for each batch of `starts`."""
    predict = Predictor.from_features(model)
    for first in range(0, len(starts), BATCH):
        part = slice(first, first + BATCH)
        yield part, predict(*window_features(data, model.config, starts[part]))
