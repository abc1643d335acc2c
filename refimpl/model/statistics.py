"""The training set's means and deviations, which set the units that the network works in."""

from dataclasses import dataclass

import numpy as np

from ...autograd import Array
from ..layout import Layout


@dataclass(frozen=True, eq=False)
class Statistics:
    feature_means: tuple[Array, ...]  # (channels, width) for each scale
    feature_deviations: tuple[Array, ...]
    mean_pose: Array  # (joints, 3), in metres
    pose_deviation: float  # one number for all coordinates, so that distances keep their ratios

    @classmethod
    def neutral(cls, layout: Layout) -> "Statistics":
        """Statistics that change nothing."""
        shapes = [(layout.channels, scale.width) for scale in layout.scales]
        mean_pose = np.zeros((len(layout.skeleton.joints), 3))
        return cls(tuple(map(np.zeros, shapes)), tuple(map(np.ones, shapes)), mean_pose, 1.0)

    def fits(self, layout: Layout) -> bool:
        features = [(layout.channels, scale.width) for scale in layout.scales]
        arrays = *self.feature_means, *self.feature_deviations, self.mean_pose
        return [x.shape for x in arrays] == [*features, *features, (len(layout.skeleton.joints), 3)]

    def metres(self, poses: Array) -> Array:
        """Standardised (..., joints × 3) to (..., joints, 3) in metres."""
        joints = poses.reshape(*poses.shape[:-1], *self.mean_pose.shape)
        return np.asarray(joints * self.pose_deviation + self.mean_pose.astype(poses.dtype))
