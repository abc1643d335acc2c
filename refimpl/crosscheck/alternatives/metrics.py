"""The metrics."""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

from ....autograd import Array, Tensor
from ...evaluation.metrics import FEWEST_TO_ALIGN, PCKH_FRACTION, distances
from ...evaluation.pairing import pair_with_people
from ...evaluation.scores import MILLIMETRES, Scores
from ...model.inference import Estimate
from ...skeleton import Skeleton
from ..conventions import OURS, Conventions


def metric(skeleton: Skeleton, name: str, choices: Conventions, *inputs: Tensor) -> Tensor:
    poses, confidences, by_frame = (tensor.data for tensor in inputs)
    estimate, truth = Estimate(poses, confidences), by_frame.swapaxes(1, 2)
    if choices.pckh_head == "predicted":
        value = _pckh_on_predicted_head(pair_with_people(estimate, truth), truth, skeleton)
    elif name == "pa_mpjpe_mm" and choices != OURS:
        value = _otherwise_aligned(pair_with_people(estimate, truth), truth, choices) * MILLIMETRES
    else:
        scores = Scores(skeleton)
        scores.add(estimate, truth)
        value = scores.summary()["root_mpjpe_mm" if choices.mpjpe == "root-centred" else name]
    return Tensor(np.asarray(value, float))


def _pckh_on_predicted_head(paired: Array, truth: Array, skeleton: Skeleton) -> float:
    ends = np.moveaxis(paired[..., skeleton.indices(skeleton.head, skeleton.neck), :], -2, 0)
    slack = PCKH_FRACTION * distances(*ends)[..., None] - distances(paired, truth)
    return float(np.mean(slack[~np.isnan(slack)] >= 0))


def _otherwise_aligned(paired: Array, truth: Array, choices: Conventions) -> float:
    errors = []
    enough = np.isfinite(truth).all(-1).sum(-1) >= FEWEST_TO_ALIGN
    for source, target in zip(paired[enough], truth[enough], strict=True):
        known = np.isfinite(target).all(-1)
        source, target = (x[known] - x[known].mean(0) for x in (source, target))
        if choices.procrustes_reflection == "allowed":
            turned = source @ orthogonal_procrustes(source, target)[0]
        else:
            turned = Rotation.align_vectors(target, source)[0].apply(source)
        if choices.procrustes_scale == "fitted":
            turned *= np.sum(turned * target) / np.sum(turned**2)
        errors.append(distances(turned, target))
    return float(np.concatenate(errors).mean())
