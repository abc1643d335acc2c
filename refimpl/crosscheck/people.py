"""True poses that tell right from wrong matching, and estimates that do so for the metrics."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...autograd import Array
from ...autograd.ops.matching import matching_costs
from ..evaluation.metrics import PCKH_FRACTION, distances
from ..model.loss import CONFIDENCE_WEIGHT
from ..model.network import SoundMHPE
from .alternatives.losses import greedy
from .inputs import Random

MOST_PEOPLE = 3
DRAWS = 24


def draw_truth(random: Random, model: SoundMHPE, poses: Array, logits: Array, room: int) -> Array:
    """(batch, frames, `room` for people, joints, 3) in metres; windows hold 3, 2, 1, 0, 3 … people.

    They stand near the network's own `poses`, which is what lets the matching have a margin.
    """
    batch, slots, frames, _ = poses.shape
    skeleton, room = model.layout.skeleton, min(room, slots)
    truth = np.full((batch, frames, room, len(skeleton.joints), 3), np.nan)
    for window in range(batch):
        if count := min(MOST_PEOPLE - window % (MOST_PEOPLE + 1), room):
            draws = [_draw_people(random, poses[window], count) for _ in range(DRAWS)]
            merits = [_merit(people, poses[window], logits[window]) for people in draws]
            people = model.statistics.metres(draws[merits.index(max(merits))])
            columns = np.sort(random.choice(room, count, replace=False))
            truth[window][:, columns] = people.swapaxes(0, 1)
    lost = random.random(truth.shape[:-1]) < 0.05
    lost[..., skeleton.indices(*skeleton.root, skeleton.head, skeleton.neck)] = False
    truth[lost] = np.nan
    return truth


def _draw_people(random: Random, poses: Array, count: int) -> Array:
    """(people, frames, coordinates), from one window's slots."""
    chosen = poses[random.permutation(len(poses))]
    people = chosen[:count].copy()
    if count > 1:
        # Both are nearest to one slot. The nearer has a good second choice, the other has none.
        towards = chosen[1] - chosen[0]
        people[:2] = chosen[0] + 0.3 * towards, chosen[0] - 0.5 * towards
    if len(poses[0]) > 2:
        people[-1, -1] = chosen[-1, -1]  # matched frame by frame, this one would change slots
    return np.asarray(people + random.normal(0, 0.3 * poses.std(0).mean(), people.shape))


def _merit(people: Array, poses: Array, logits: Array) -> tuple[bool, float]:
    """Whether greedy matching goes wrong, and by how much the best assignment beats the next."""
    targets = people.swapaxes(0, 1)[None]
    costs = matching_costs(poses[None], logits[None], targets, CONFIDENCE_WEIGHT)[0]
    best = linear_sum_assignment(costs)
    rivals = []
    for pair in zip(*best, strict=True):
        barred = costs.copy()
        barred[pair] = np.inf
        rivals.append(barred[linear_sum_assignment(barred)].sum())
    misled = all((greedy(costs, way) != best[1]).any() for way in ("greedy", "in-order"))
    return misled, float(min(rivals) - costs[best].sum())


def draw_estimate(random: Random, model: SoundMHPE, truth: Array) -> dict[str, Array]:
    """A plausible prediction: one person mirrored, one missed, and a false alarm in each window."""
    statistics, slots = model.statistics, model.config.slots
    batch, frames, _, joints, _ = truth.shape
    metres = random.normal(statistics.mean_pose + 4, 0.3, (batch, slots, frames, joints, 3))
    confidences = random.uniform(0.05, 0.3, (batch, slots))
    for window, people in enumerate(truth.swapaxes(1, 2)):
        people = people[np.isfinite(people).any((1, 2, 3))]
        order = random.permutation(slots)
        ranked = [0.9, 0.8, 0.4][: len(people)] + [0.6] * (len(people) < MOST_PEOPLE)
        confidences[window, order[: len(ranked)]] = ranked[:slots]
        for index, person in enumerate(people):
            filled = np.where(np.isnan(person), statistics.mean_pose, person)
            metres[window, order[index]] = _misjudged(random, model, filled, mirrored=index == 1)
    return {"scoring.metres": metres, "scoring.confidences": confidences}


def _misjudged(random: Random, model: SoundMHPE, person: Array, mirrored: bool) -> Array:
    """Too large, and with each joint clearly inside or clearly outside PCKh's threshold."""
    skeleton = model.layout.skeleton
    head, neck = skeleton.indices(skeleton.head, skeleton.neck)
    centre = skeleton.roots(person)
    guess = centre + (person - centre) * (1.3, -1.3 if mirrored else 1.3, 1.3)
    errors = guess - person + random.normal(0, 0.08, person.shape)
    threshold = PCKH_FRACTION * distances(person[:, head], person[:, neck])
    ratios = np.linalg.norm(errors, axis=-1) / threshold[:, None]
    errors[np.abs(ratios - 1) < 0.15] *= 0.7
    return np.asarray(person + errors)
