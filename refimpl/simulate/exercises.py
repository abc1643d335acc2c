"""Procedural motion: one exercise after another, in random order and at random speeds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .placement import Walks, smoothstep
from .rotations import about
from .subjects import REST_DIRECTIONS, Subject

# In degrees, but for `crouch` and `tuck`: how far the hips sink and a foot is drawn up, in
# hundredths of the leg's length. An arm is raised by `lift` in a plane that is turned by `out` from
# straight ahead to the side. A leg is swung forwards by `kick` and sideways by `spread`.
_PARTS = (
    ("crouch", "bend", "lean", "twist", "nod", "turn"),
    *((f"lift_{side}", f"out_{side}", f"elbow_{side}") for side in ("left", "right")),
    *((f"kick_{side}", f"spread_{side}", f"tuck_{side}") for side in ("left", "right")),
)
_CONTROLS = [name for part in _PARTS for name in part]
_PART_OF = np.repeat(np.arange(len(_PARTS)), list(map(len, _PARTS)))
_OTHER_SIDE = np.r_[0:6, 9:12, 6:9, 15:18, 12:15]


def _posture(**values: float) -> NDArray[np.float64]:
    """A value for each control; a name without a side sets both."""
    return np.array([values.get(name, values.get(name.split("_")[0], 0)) for name in _CONTROLS])


class _Exercise(NamedTuple):
    """A swing between two postures, which are changes from standing. Either side may lead."""

    share: float
    seconds: float  # there and back, at an ordinary speed
    one: NDArray[np.float64]
    other: NDArray[np.float64]


_STANDING = _posture(crouch=1.5, bend=2, lift=8, out=75, elbow=12)
_HABITS = _posture(crouch=0.5, bend=2, lean=1, nod=5, lift=2, out=6, elbow=5)  # deviations
_MIRRORED = 1 - 2 * _posture(lean=1, twist=1, turn=1)
_LEFT_ARM_AHEAD = _posture(twist=-5, lift_left=18, lift_right=-26, out=-65, elbow_left=25)
_RIGHT_ARM_AHEAD = _MIRRORED * _LEFT_ARM_AHEAD[_OTHER_SIDE]
_LEFT_LEG_AHEAD = _posture(kick_left=20, kick_right=-20)
_EXERCISES = {
    "walk": _Exercise(4.5, 1.2, _LEFT_ARM_AHEAD, _RIGHT_ARM_AHEAD),
    "stride on the spot": _Exercise(
        1.5, 1.2, _LEFT_ARM_AHEAD - _LEFT_LEG_AHEAD, _RIGHT_ARM_AHEAD + _LEFT_LEG_AHEAD
    ),
    "improvise": _Exercise(5.0, 3.0, _posture(), _posture()),  # its postures are drawn each time
    "twist": _Exercise(
        1.5, 2.6, _posture(twist=-60, lift=40, elbow=50), _posture(twist=60, lift=40, elbow=50)
    ),
    "raise both arms sideways": _Exercise(1.2, 2.8, _posture(), _posture(lift=160, nod=-8)),
    "raise both arms forwards": _Exercise(
        1.2, 2.8, _posture(out=-60), _posture(lift=160, out=-60, nod=-8)
    ),
    "raise one arm": _Exercise(0.8, 2.4, _posture(), _posture(lift_left=155, out_left=-20)),
    "reach": _Exercise(
        0.8,
        2.8,
        _posture(elbow_left=60),
        _posture(bend=30, twist=-25, lift_left=110, out_left=-60, kick_right=-15),
    ),
    "kick": _Exercise(
        1.2,
        2.0,
        _posture(kick_left=-15, tuck_left=15, lift=20),
        _posture(bend=-8, kick_left=70, lift=40),
    ),
    "squat": _Exercise(
        1.2, 3.0, _posture(), _posture(crouch=48, bend=35, nod=-20, lift=100, out=-65)
    ),
    "bend forwards": _Exercise(1.1, 3.4, _posture(), _posture(crouch=4, bend=80, lift=65, out=-65)),
    "bend sideways": _Exercise(
        0.7, 3.4, _posture(lean=-28, lift_left=50), _posture(lean=28, lift_right=50)
    ),
    "turn round": _Exercise(0.9, 5.0, _posture(), _posture(turn=180)),
}
_SHARES, _SECONDS, _ONE, _OTHER = map(np.array, zip(*_EXERCISES.values(), strict=True))
_WALK, _STRIDE, _IMPROVISE = range(3)
# How far an improvised posture may go, to either side of standing.
_LEAST = _posture(bend=-12, lean=-20, twist=-45, nod=-20, turn=-60, lift=-20, out=-85, kick=-40)
_MOST = _posture(crouch=35, bend=50, lean=20, twist=45, nod=20, turn=60, lift=165, out=25)
_MOST += _posture(elbow=110, kick=75, spread=45, tuck=40)
_SIDES = np.array([[1.0], [-1.0]])  # left, right
_SPEEDS = (0.7, 1.35)
_EASING = 0.6  # seconds into and out of each exercise
_SHORTEST = 1.5  # seconds: no exercise is over sooner


def _improvised(count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Pairs of postures (2, count, controls). Each part may join in, but one leg must stand."""
    chance = rng.random((count, len(_PARTS)))
    moving = chance < [0.6, 0.75, 0.75, 0.4, 0]
    # The trunk and the legs seldom go far, and the arms often do.
    extent = rng.uniform(-1, 1, (2, count, len(_CONTROLS)))
    arm = np.isin(_PART_OF, (1, 2))
    drawn = np.where(extent > 0, _MOST, _LEAST) * extent**2
    drawn[..., arm] = (_LEAST + (_MOST - _LEAST) * (1 + extent) / 2)[..., arm]
    return np.asarray(drawn * moving[:, _PART_OF])


class Routine:
    """What one person does in a take, at these seconds of their own `time`."""

    def __init__(
        self, subject: Subject, time: NDArray[np.float64], rng: np.random.Generator
    ) -> None:
        count = int(time[-1] / _SHORTEST) + 12
        kinds = np.searchsorted(_SHARES.cumsum(), rng.uniform(0, _SHARES.sum(), count))
        stepping, free = kinds <= _STRIDE, kinds == _IMPROVISE
        periods = _SECONDS[kinds] / (subject.tempo * rng.uniform(*_SPEEDS, count))
        lengths = np.maximum(periods * (rng.integers(1, 3, count) + 2 * stepping), _SHORTEST)
        ends = lengths.cumsum() - rng.uniform(5, 10 * _SHORTEST)  # the take joins in midway
        starts = ends - lengths
        heard = (ends > 0) & (starts <= time[-1])
        self.walks: Walks = np.column_stack([starts, ends])[heard & (kinds == _WALK)]

        postures = np.where(free[:, None], _improvised(count, rng), [_ONE[kinds], _OTHER[kinds]])
        swapped = (rng.random(count) < 0.5) & ~stepping
        postures[:, swapped] = _MIRRORED * postures[:, swapped][..., _OTHER_SIDE]
        extent = subject.vigour * rng.uniform(0.8, 1.05, (count, 1))
        postures *= extent * rng.uniform(0.95, 1.05, (count, len(_CONTROLS)))
        # In an improvisation each part keeps its own pace.
        paces = np.where(free[:, None], rng.uniform(0.4, 1.3, (count, len(_PARTS))), 1)[:, _PART_OF]

        now = np.searchsorted(ends, time)
        elapsed, (one, other) = time - starts[now], postures[:, now]
        ease = smoothstep(np.minimum(elapsed, ends[now] - time) / (_EASING * (1 + 0.5 * free[now])))
        phase = 2 * np.pi * elapsed / periods[now]
        swing = (1 - np.cos(phase[:, None] * paces[now])) / 2
        habit = _HABITS * np.random.default_rng(subject.habit).standard_normal(len(_CONTROLS))

        self._subject = subject
        self._controls = _STANDING + habit + ease[:, None] * (one + swing * (other - one))
        self._stepping = ease * stepping[now]
        self._phase, self._period = phase, periods[now]

    def directions(
        self, velocity: NDArray[np.float64], sway: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Each bone's unit vector (frames, 20, 3), facing +x unless they turn.

        The steps follow `velocity`, and the feet stay behind when the hips `sway`: (frames, 2).
        """
        crouch = self._controls[:, 0] / 100
        angles = np.radians(self._controls.T)
        bend, lean, twist, nod, turn = angles[1:6]
        limbs = angles[6:].reshape(2, 2, 3, -1).swapaxes(1, 2)  # arms and legs, controls, sides
        # The pelvis takes part of each turn of the trunk, the three bones of the spine more.
        part = np.array([[0.3], [0.6], [0.85], [1.0], [1.0]])
        pitch = part * bend
        pitch[-1] += nod
        trunk = about(1, pitch) @ about(0, part**2 * lean) @ about(2, part * twist)
        pelvis, chest = about(2, part[0] * twist), trunk[3]

        directions = np.empty((len(crouch), len(REST_DIRECTIONS), 3))
        directions[:, :4] = np.einsum("bfij,bj->fbi", trunk[1:], REST_DIRECTIONS[:4])
        directions[:, 4:12] = _arms(*limbs[0]) @ chest.mT
        legs = self._legs(crouch, np.degrees(limbs[1, 2]) / 100, velocity, sway)
        hips = about(0, _SIDES * limbs[1, 1]) @ about(1, -limbs[1, 0])
        legs[:, 1:4], legs[:, 5:] = legs[:, 1:4] @ hips[0].mT, legs[:, 5:] @ hips[1].mT
        directions[:, 12:] = legs @ pelvis.mT
        return np.asarray(directions @ about(2, turn).mT)

    def _legs(
        self,
        crouch: NDArray[np.float64],
        tuck: NDArray[np.float64],
        velocity: NDArray[np.float64],
        sway: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """Put the ankles where they belong and solve for the knees: (frames, 8, 3)."""
        leg = self._subject.lengths[13:15].sum()  # the unit here; thigh and shin are half each
        # At this stride a foot is at rest on the floor as the hips pass over it.
        stride = velocity * self._period[:, None] / (2 * np.pi)
        stride[:, 0] += 0.08 * self._stepping
        ankles = np.empty((2, len(crouch), 3))
        ankles[..., :2] = (-(_SIDES * np.cos(self._phase))[..., None] * stride - sway) / leg
        ankles[..., 0] += 0.3 * crouch
        ankles[..., 1] += 0.04 * _SIDES
        reach = np.sqrt(0.995 - (ankles[..., :2] ** 2).sum(axis=-1).max(axis=0))
        lifted = 0.16 * self._stepping * np.maximum(_SIDES * np.sin(self._phase), 0) ** 2
        ankles[..., 2] = lifted - (1 - tuck) * np.minimum(1 - crouch, reach)

        ahead = ankles[..., ::-1] * [-1, 0, 1]  # at right angles to the line from hip to ankle
        ahead *= np.sqrt((1 - (ankles**2).sum(axis=-1)) / (ahead**2).sum(axis=-1))[..., None]
        legs = np.tile(REST_DIRECTIONS[12:], (len(crouch), 1, 1))
        legs[:, 1::4] = (ankles + ahead).swapaxes(0, 1)
        legs[:, 2::4] = (ankles - ahead).swapaxes(0, 1)
        return legs


def _arms(
    lift: NDArray[np.float64], out: NDArray[np.float64], elbow: NDArray[np.float64]
) -> NDArray[np.float64]:
    """From each arm's angles (2, frames) to (frames, 8, 3) in the chest's axes."""
    plane = about(2, _SIDES * out)
    shoulder = plane @ about(1, -lift) @ plane.mT  # a swing with no twist: elbows bend forwards
    arms = np.tile(REST_DIRECTIONS[4:12], (lift.shape[1], 1, 1))
    arms[:, 2::4] = -shoulder[..., 2].swapaxes(0, 1)
    arms[:, 3::4] = -(shoulder @ about(1, -elbow))[..., 2].swapaxes(0, 1)
    return arms
