"""Who is in which take, and the making of one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from ...autograd import Backend
from ..errors import UserError
from ..recording import FPS
from ..skeleton import AMP_SKELETON
from .clips import Medley, deal_clips
from .exercises import Routine
from .lab import DEFAULT_LAB, Lab
from .noise import add_noise
from .placement import Placement, own_time, place, unbroken
from .rotations import about
from .sound import Conditions, record
from .subjects import GROUP_SIZE, GROUPS, SUBJECTS, bodies

MOST_MINUTES, MOST_TAKES = 6000, 200_000
LONGEST_TAKE = 3600  # seconds, which a WAV file can hold

_CROWDS = (1, 2, 3, 1, 1)  # people in a take: one, two and three as 3:1:1, as in the paper


@dataclass(frozen=True)
class TakePlan:
    """All that decides a take. Without `clips` its motion is procedural."""

    name: str
    group: str
    subjects: tuple[str, ...]
    frames: int
    placement: Placement
    seed: tuple[int, ...]
    clips: tuple[Path, ...] = ()
    lab: Lab = DEFAULT_LAB


def plan_takes(
    *,
    minutes: float,
    placement: Placement,
    seed: int = 0,
    take_seconds: float = 2.4,
    motion: Path | None = None,
    lab: Lab = DEFAULT_LAB,
    room: str = "usual",
) -> list[TakePlan]:
    """Plan `minutes` of takes, to the nearest take and at least one for each group.

    The groups take turns. Of every five takes of a group, three have one person, one has two and
    one has three, unless the lab leaves it empty. `motion` is a folder of BVH files to use in place
    of procedural motion. The `unseen` room is the lab with partitions in it, for testing only.

    >>> [plan.group for plan in plan_takes(minutes=0.2, placement="marks")]
    ['A', 'B', 'C', 'A', 'B']
    """
    if not 0 < minutes <= MOST_MINUTES:
        raise UserError(f"minutes must be a positive number up to {MOST_MINUTES}, not {minutes:g}")
    if not 1 / FPS <= take_seconds <= LONGEST_TAKE:
        raise UserError(
            f"a take must last at least one frame, {1 / FPS} s, and at most {LONGEST_TAKE} s, "
            f"not {take_seconds:g} s"
        )
    if placement not in get_args(Placement):
        raise UserError(f"placement must be 'marks' or 'free', not {placement!r}")
    if room not in ("usual", "unseen"):
        raise UserError(f"the room must be 'usual' or 'unseen', not {room!r}")
    lab = replace(lab, partitions=True) if room == "unseen" else lab
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise UserError(f"the seed must be a whole number from 0 up, not {seed}")
    clips = dict.fromkeys(GROUPS, ()) if motion is None else deal_clips(Path(motion))

    frames = round(take_seconds * FPS)
    count = max(round(minutes * 60 * FPS / frames), len(GROUPS))
    if count > MOST_TAKES:
        raise UserError(f"that is {count:,} takes, and the most is {MOST_TAKES:,}: lengthen them")
    rng = np.random.default_rng(seed)
    # After the first round in any order, so that every n-th take is a fair sample.
    crowds = np.tile(_CROWDS, (count // len(GROUPS) // len(_CROWDS) + 1, 1))
    crowds[1:] = rng.permuted(crowds[1:], axis=1)
    casts = rng.random((count, GROUP_SIZE)).argsort(axis=1) + 1
    crowds[1:] *= rng.random(crowds[1:].shape) >= lab.empty
    plans = []
    for index, cast in enumerate(casts.tolist()):
        turn, group = index // len(GROUPS), GROUPS[index % len(GROUPS)]
        subjects = tuple(f"{group}{member}" for member in sorted(cast[: crowds.flat[turn]]))
        name, entropy = f"{group}-{turn:05d}", (int(seed), index)
        plans.append(TakePlan(name, group, subjects, frames, placement, entropy, clips[group], lab))
    return plans


def render_take(
    plan: TakePlan, backend: Backend | None = None
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """AmbiX audio (4, frames × 2400) within ±1, and poses (frames, people, 21, 3) in metres.

    A pose is that in the middle of its frame's audio. The same plan gives the same take. This
    runs on one thread and mostly without the GIL: map it over a thread pool. `backend` is `cpu`
    unless it is given.
    """
    poses = perform(plan)
    rng = np.random.default_rng([*plan.seed, 2])
    spheres = bodies([SUBJECTS[name] for name in plan.subjects], poses)
    audio = record(spheres, Conditions.draw(plan.lab, rng), plan.lab, backend)
    add_noise(audio, plan.lab, rng)
    return audio, poses.astype(np.float32)


def perform(plan: TakePlan) -> NDArray[np.float64]:
    """The take's poses alone."""
    rng = np.random.default_rng([*plan.seed, 1])
    subjects = [SUBJECTS[name] for name in plan.subjects]
    if not subjects:
        return np.empty((plan.frames, 0, len(AMP_SKELETON.joints), 3))
    frames = plan.frames + 1  # one more, for the last frame's velocity
    times = np.array([own_time(frames, plan.lab.still, rng) for _ in subjects])
    routines = [
        Medley(plan.clips, time, rng) if plan.clips else Routine(subject, time, rng)
        for subject, time in zip(subjects, times, strict=True)
    ]
    walks = [unbroken(routine.walks, time) for routine, time in zip(routines, times, strict=True)]
    spots, sways, headings = place(plan.placement, walks, times, rng)
    poses = []
    for subject, routine, spot, sway, turn in zip(
        subjects, routines, spots, sways, about(2, headings), strict=True
    ):
        velocity = np.gradient(spot, 1 / FPS, axis=0)
        own = np.stack([velocity, sway], axis=1) @ turn[:, :2, :2]  # as the person sees them
        pose = subject.pose(routine.directions(own[:, 0], own[:, 1]) @ turn.mT)
        pose[..., :2] += (spot + sway)[:, None]
        poses.append(pose[: plan.frames])
    return np.stack(poses, axis=1)
