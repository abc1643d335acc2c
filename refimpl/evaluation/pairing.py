"""Which slot is scored against which person.

`truth` is (windows, people, frames, joints, 3), NaN where lost or absent.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...autograd import Array
from ..model.inference import Estimate
from ..skeleton import Skeleton
from .metrics import distances

THRESHOLD = 0.5  # a slot above this confidence claims to hold a person
HIT_RADIUS = 0.5  # metres between roots


def presence(truth: Array) -> Array:
    """(windows, people): whether any joint is known."""
    return np.asarray(~np.isnan(truth).all((2, 3, 4)))


def pair_with_people(estimate: Estimate, truth: Array) -> Array:
    """Poses shaped like `truth`: with P people present, the P most confident slots' poses.

    So everyone is scored, however unsure the model is, and no slot is chosen for being near.
    """
    windows = np.arange(len(truth))[:, None]
    ranking = np.argsort(-estimate.confidences, axis=1, kind="stable")[:, : truth.shape[1]]
    candidates = estimate.poses[windows, ranking]
    costs = _mean_known(distances(candidates[:, None], truth[:, :, None]), axes=(3, 4))
    chosen = np.zeros(truth.shape[:2], int)
    for window, present in enumerate(presence(truth)):
        chosen[window, present] = linear_sum_assignment(costs[window, present, : present.sum()])[1]
    return np.asarray(candidates[windows, chosen])


def count_hits(estimate: Estimate, truth: Array, skeleton: Skeleton) -> Array:
    """(windows,): the most people who can each be given a confident slot of their own nearby."""
    gaps = distances(skeleton.roots(estimate.poses)[:, None], skeleton.roots(truth)[:, :, None])
    gaps = _mean_known(gaps, axes=(3, 4))
    if (rootless := np.isnan(gaps).all(2) & presence(truth)).any():  # so use their other joints
        others = distances(estimate.poses[rootless.nonzero()[0]], truth[rootless][:, None])
        gaps[rootless] = _mean_known(others, axes=(2, 3))
    near = (gaps <= HIT_RADIUS) & (estimate.confidences > THRESHOLD)[:, None]
    return np.array([pairs[linear_sum_assignment(pairs, maximize=True)].sum() for pairs in near])


def _mean_known(values: Array, axes: tuple[int, ...]) -> Array:
    """`nanmean`, without its warning where all are NaN."""
    counts = np.sum(~np.isnan(values), axes)
    return np.asarray(np.nansum(values, axes) / np.where(counts, counts, np.nan))
