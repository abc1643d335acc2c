"""Who is who from window to window. The model's slots do not say: any may hold anyone."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...autograd import Array
from ..errors import UserError
from ..evaluation.metrics import distances
from ..evaluation.pairing import THRESHOLD
from ..model.inference import Estimate
from .tracks import Tracks

LONGEST_GAP = 2.0  # seconds for which someone who is not found keeps their number
REACH = 0.7  # metres by which two estimates of one person may differ, in the mean over joints
REACH_PER_SECOND = 0.5  # metres that each second unseen adds to that
NEWCOMER = 0.25  # weighs the claim of someone found only once, who may be another's double


@dataclass(frozen=True, eq=False)
class _Person:
    frame: int  # the last in which they were found
    pose: Array  # (joints, 3), in that frame
    velocity: Array  # (3,), in metres a frame
    weight: float


class Identities:
    """Numbers the confident slots of windows that are given in order of time."""

    def __init__(self, fps: float, threshold: float = THRESHOLD) -> None:
        if not 0 <= threshold <= 1:
            raise UserError(f"the threshold is a confidence, from 0 to 1, not {threshold}")
        self.fps, self.threshold = fps, threshold
        self.people = 0  # numbers given out so far
        self._known: dict[int, _Person] = {}
        self._end = 0

    def update(self, ends: Array, estimate: Estimate) -> Tracks:
        """The rows of windows that end before the frames `ends`.

        Where windows overlap, a frame keeps the poses of the first.
        """
        poses, confidences = estimate
        frames = ends[:, None] + np.arange(-poses.shape[2], 0)
        confident = confidences > self.threshold
        numbers = np.zeros(confident.shape, np.int64)
        for window, slots in enumerate(confident):
            numbers[window, slots] = self._identify(poses[window, slots], int(frames[window, 0]))

        new = frames >= np.append(self._end, ends[:-1])[:, None]
        self._end = int(ends[-1])
        windows, slots, steps = np.nonzero(confident[:, :, None] & new[:, None])
        frame, track = frames[windows, steps], numbers[windows, slots]
        return Tracks(
            (frame + 0.5) / self.fps,
            frame,
            track,
            confidences[windows, slots].astype(np.float32),
            poses[windows, slots, steps].astype(np.float32),
        ).where(np.lexsort((track, frame)))

    def _identify(self, found: Array, first: int) -> Array:
        """A number for each of (people, frames, joints, 3), which begin at frame `first`."""
        oldest = first - 1 - LONGEST_GAP * self.fps
        self._known = {n: person for n, person in self._known.items() if person.frame >= oldest}
        numbers = np.zeros(len(found), np.int64)
        if self._known:
            claims = np.array([self._claims(p, found[:, 0], first) for p in self._known.values()])
            known, matched = linear_sum_assignment(claims, maximize=True)
            numbers[matched] = np.array([*self._known])[known] * (claims[known, matched] > 0)

        # By place and not by slot or confidence, so that rounding does not swap two newcomers.
        for index in sorted(np.flatnonzero(numbers == 0), key=lambda i: found[i, ..., 0].mean()):
            numbers[index] = self.people = self.people + 1
        steps = found.shape[1] - 1
        velocities = (found[:, -1] - found[:, 0]).mean(1) / max(steps, 1)
        for number, pose, velocity in zip(numbers.tolist(), found[:, -1], velocities, strict=True):
            weight = 1 if number in self._known else NEWCOMER
            self._known[number] = _Person(first + steps, pose, velocity, weight)
        return numbers

    def _claims(self, person: _Person, poses: Array, frame: int) -> Array:
        """How well each of `poses` continues `person`'s path; 0 for those out of reach.

        It is a cone around where they should be. The longer they are unseen, the wider and the
        lower it is, so someone who has left does not take the place of someone who has stayed.
        """
        elapsed = frame - person.frame
        gaps = distances(poses, person.pose + elapsed * person.velocity).mean(-1)
        reach = REACH + REACH_PER_SECOND * max(elapsed, 0) / self.fps
        return np.asarray(person.weight * np.maximum(reach - gaps, 0) / reach**3)
