"""The error that Person-in-WiFi 3D publishes."""

import numpy as np

from ..data.dataset import Dataset
from ..model.base import PoseModel
from .evaluate import predict_windows, scored_windows, true_poses
from .metrics import distances
from .scores import MILLIMETRES


def oracle_mpjpe(model: PoseModel, data: Dataset) -> float:
    """MPJPE in millimetres as Yan et al. publish it, where the truth chooses the predictions.

    In each frame the nearest person and slot are paired, then the nearest of the rest, whatever
    the confidences. Errors are averaged within a frame, then over frames.
    """
    starts, per_frame = scored_windows(data, model.config), []
    for part, (poses, _) in predict_windows(model, data, starts):
        truth = true_poses(data, model.config, starts[part])
        costs = np.ma.masked_invalid(distances(truth[:, :, None], poses[:, None])).mean(-1)
        costs = np.moveaxis(costs.filled(np.inf), 3, 1).reshape(-1, *costs.shape[1:3])
        frames, errors = np.arange(len(costs)), []
        for _ in range(truth.shape[1]):
            person, slot = divmod(costs.reshape(len(costs), -1).argmin(1), costs.shape[2])
            errors.append(costs[frames, person, slot])
            costs[frames, person] = costs[frames, :, slot] = np.inf
        per_frame.append(np.ma.masked_invalid(errors).mean(0).compressed())
    return float(np.concatenate(per_frame).mean(dtype=float)) * MILLIMETRES


def describe_oracle(millimetres: float) -> str:
    return f"Oracle MPJPE (the truth picks the nearest slot, as published): {millimetres:.1f} mm"
