"""Matching against brute force, by cost since ties leave the indices open; and the two losses."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soundmhpe.autograd import Tensor, gradients, ops
from soundmhpe.autograd.ops.matching import ABSENT, count_known, match, matching_costs


def scene(seed=0, slots=5, people=3):
    random = np.random.default_rng(seed)
    shapes = (3, slots, 2, 4), (3, slots), (3, 2, people, 4)
    return [random.normal(size=shape) for shape in shapes]


def cost(poses, logits, truths, slots, weight):
    return sum(
        np.nanmean((poses[slot] - truth) ** 2) - weight / (1 + np.exp(-logits[slot]))
        for truth, slot in zip(truths, slots, strict=True)
    )


@settings(max_examples=60)
@given(st.integers(0, 999), st.integers(0, 4), st.integers(0, 2), st.booleans(), st.floats(0, 3))
def test_the_assignment_is_the_cheapest(seed, people, spare, ties, weight):
    poses, logits, targets = scene(seed, max(people + spare, 1), people)
    if ties:
        poses[:, -1], logits[:, -1] = poses[:, 0], logits[:, 0]
    random = np.random.default_rng(seed + 1)
    lost = (random.random(targets.shape) < 0.3) | (random.random((3, 1, people, 1)) < 0.25)
    targets[lost] = np.nan
    assigned = match(poses, logits, targets, weight)
    assert (assigned.shape, assigned.dtype) == ((3, people), np.int32)
    for window, slots in enumerate(assigned):
        present = [person for person in range(people) if not lost[window, :, person].all()]
        assert np.flatnonzero(slots != -1).tolist() == present
        assert len(set(slots[present])) == len(present)
        known = poses[window], logits[window], [targets[window, :, person] for person in present]
        choices = permutations(range(poses.shape[1]), len(present))
        least = min(cost(*known, choice, weight) for choice in choices)
        assert cost(*known, slots[present], weight) == pytest.approx(least, rel=0, abs=1e-12)


@pytest.mark.parametrize("known", [1, 3])
def test_each_cost_is_over_the_known_coordinates_alone(known):
    poses, logits, targets = scene(people=1)
    targets[:, 0] = targets[:, 1, :, known:] = np.nan
    expected = [
        [
            [
                cost(poses[window], logits[window], targets[window, None, :, 0], [slot], 0.7)
                for slot in range(5)
            ]
        ]
        for window in range(3)
    ]
    assert np.allclose(matching_costs(poses, logits, targets, 0.7), expected)
    assert count_known(targets[:1]) == known


def test_more_people_than_slots_is_an_error():
    with pytest.raises(ValueError, match="3 people cannot be matched to 2 slots"):
        match(*scene(slots=2), 0.5)


def both_losses(poses, logits, targets):
    slots = match(poses.data, logits.data, targets, 0.5)
    return (
        ops.pose_error(poses, targets=targets, slots=slots, count=count_known(targets)),
        ops.confidence_error(logits, slots=slots, count=logits.data.size),
    )


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", [np.s_[1, 2, 0, 0], np.s_[1, :4], np.s_[:]])
def test_broken_poses_still_get_an_assignment_and_spoil_the_loss(value, where):
    poses, logits, targets = scene()
    poses[where] = value
    for slots in match(poses, logits, targets, 0.5):
        assert len(set(slots) & set(range(5))) == 3
    assert not np.isfinite(both_losses(Tensor(poses), Tensor(logits), targets)[0].data)


def test_with_nobody_present_only_the_confidences_learn():
    poses, logits, targets = scene()
    leaves = [Tensor(x, requires_grad=True) for x in (poses, logits)]
    pose, confidence = both_losses(*leaves, targets * np.nan)
    assert pose.data == 0
    assert confidence.data == pytest.approx(np.log1p(np.exp(logits)).mean())
    dposes, dlogits = gradients(ops.add(pose, confidence), leaves)
    assert not dposes.any()
    assert np.all(dlogits > 0)


def test_pose_error_is_a_mean_over_known_coordinates():
    poses = Tensor(np.array([[[[1.0, 2]], [[50, 50]], [[3, 4]]]]))
    targets = np.array([[[[5, np.nan], [np.nan, np.nan], [0, 6]]]])
    slots = np.array([[2, ABSENT, 0]], np.int32)
    error = ops.pose_error(poses, targets=targets, slots=slots, count=count_known(targets))
    assert error.data == (4 + 1 + 16) / 3


def test_confidence_error_against_torch_with_extreme_logits():
    torch = pytest.importorskip("torch")
    logits = Tensor(np.array([[-1e4, 0.3, 1e4], [1e4, -1e4, -2]]), requires_grad=True)
    error = ops.confidence_error(logits, slots=np.array([[0, ABSENT], [2, 0]]), count=6)
    theirs = torch.tensor(logits.data, requires_grad=True)
    labels = torch.tensor([[1.0, 0, 0], [1, 0, 1]]).double()
    expected = torch.nn.functional.binary_cross_entropy_with_logits(theirs, labels)
    expected.backward()
    assert error.data == pytest.approx(expected.item(), rel=1e-14)
    assert gradients(error, [logits])[0] == pytest.approx(theirs.grad.numpy(), rel=1e-14)
