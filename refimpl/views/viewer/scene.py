"""What a page shows: the model's tracks, the truth, the errors and the signal."""

from dataclasses import dataclass

import numpy as np

from ....autograd import Array
from ...data.fill import samples_in
from ...evaluation.evaluate import predict_windows, true_poses, window_features
from ...evaluation.metrics import distances, root_relative_errors
from ...evaluation.pairing import THRESHOLD, pair_with_people
from ...evaluation.scores import MILLIMETRES
from ...model.base import PoseModel
from ...tracking.identities import Identities
from ...tracking.refusals import Refusals
from ...tracking.tracks import Tracks
from ...tracking.windows import hop_frames
from .excerpt import Excerpt


@dataclass(frozen=True, eq=False)
class Scene:
    """The arrays have a row for each frame that `excerpt` shows."""

    excerpt: Excerpt
    tracks: Tracks
    context: int  # frames at the take's beginning that have no prediction
    truth: Array  # (frames, people, joints, 3)
    errors: Array  # (frames, 2): MPJPE and root-relative MPJPE in millimetres, NaN without truth
    signal: Array  # (frames, bands): the first channel's features


def build_scene(
    model: PoseModel,
    excerpt: Excerpt,
    *,
    threshold: float = THRESHOLD,
    refusals: Refusals | None = None,
) -> Scene:
    """The errors pair people with slots as `evaluate` does, whatever the `threshold`."""
    data, take, config = excerpt.data, excerpt.take, model.config
    data.require_slots(config.slots)
    refusals = refusals or Refusals(model)
    skeleton, last = data.layout.skeleton, take.frames - config.frames_in
    offsets = np.append(np.arange(0, last, hop_frames(model)), last)
    ends = excerpt.origin + offsets + config.frames_in
    identities, parts, by_window = Identities(data.layout.fps, threshold), [], []
    for part, estimate in predict_windows(model, data, take.start + offsets):
        probed = np.ones(len(ends[part]), bool)
        if audio := excerpt.audio:
            size = samples_in(data.layout, config.frames_in)
            firsts = [samples_in(data.layout, end) - size for end in ends[part].tolist()]
            probed[:] = [refusals.has_probe(audio.read(first, size)) for first in firsts]
        features = window_features(data, config, take.start + offsets[part])
        parts.append(identities.update(ends[part], refusals.apply(estimate, features, probed)))
        truth = true_poses(data, config, take.start + offsets[part])
        poses = pair_with_people(estimate, truth)
        both = np.stack([distances(poses, truth), root_relative_errors(poses, truth, skeleton)], -1)
        by_window.append(np.ma.masked_invalid(both).mean((1, 3)).filled(np.nan))

    # As in the tracks, a frame that two windows predict belongs to the first.
    predicted = ends[:, None] + np.arange(-config.frames_out, 0) - excerpt.origin
    frames, earliest = np.unique(predicted, return_index=True)
    errors = np.full((take.frames, 2), np.nan)
    errors[frames] = np.concatenate(by_window).reshape(-1, 2)[earliest] * MILLIMETRES

    tracks, shown = Tracks.join(parts), np.array(excerpt.shown) - excerpt.origin
    lengths = np.array([scale.frames for scale in data.layout.scales])
    scale = np.abs(np.log(lengths)).argmin()  # the nearest to a row for each frame
    rows = ((take.start + shown + 0.5) / lengths[scale]).astype(int)
    return Scene(
        excerpt,
        tracks.where(np.isin(tracks.frame, excerpt.shown)),
        config.frames_in - config.frames_out,
        data.poses[take.start + shown, : take.people],
        errors[shown],
        data.features[scale][rows, 0],
    )
