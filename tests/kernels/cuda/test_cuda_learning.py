"""Matching, the losses and AdamW."""

import numpy as np
import pytest
from emulator.checks import assert_passed, check
from hypothesis import example, given
from hypothesis import strategies as st

from soundmhpe.autograd import ops
from soundmhpe.autograd.ops.matching import count_known, match
from soundmhpe.autograd.optimiser import AdamWSettings
from soundmhpe.refimpl.selftest.routines import (
    adamw_buffers,
    compare_adamw,
    compare_exactly,
    compare_matching,
    is_assignment,
    matched,
    scene,
    updated,
)

sizes = st.tuples(st.integers(1, 6), st.integers(0, 4), st.integers(1, 3), st.integers(1, 40))


@given(sizes=sizes, tied=st.booleans())
@example(sizes=(3, 12, 8, 63), tied=False)
@example(sizes=(15, 0, 1, 2), tied=False)
def test_matching_is_the_cheapest(backend, sizes, tied):
    poses, logits, targets = scene(backend.dtype, *sizes)
    if tied:
        poses[:, ::2], logits[:, ::2] = poses[:, :1], logits[:, :1]
    assert_passed(compare_matching(backend, poses, logits, targets))


@pytest.mark.parametrize("broken", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", [2, slice(None)])
def test_matching_ends_on_broken_costs_and_picks_them(backend, broken, where):
    poses, logits, targets = scene(backend.dtype, 4, 1, 2, 9)
    poses[:, where] = broken
    slots = matched(backend, poses, logits, targets)
    assert is_assignment(slots, targets, 5)
    assert all(np.isin(row, np.arange(5)[where]).any() for row in slots[1:])


def test_more_people_than_slots_are_refused(float32):
    with pytest.raises(ValueError, match="3 people cannot be matched to 2 slots"):
        matched(float32, *scene(np.float32, 3, -1, 1, 3))


@given(sizes=sizes)
@example(sizes=(3, 12, 8, 63))
def test_losses(backend, sizes):
    poses, logits, targets = scene(backend.dtype, *sizes)
    slots = match(poses.astype(float), logits.astype(float), targets, 0.5)
    count = np.array(3, np.float32)
    check(backend, ops.pose_error, poses, targets=targets, slots=slots, count=count)
    logits[0] *= 100
    check(backend, ops.confidence_error, logits, slots=slots, count=2)


@given(sizes=sizes, windows=st.sampled_from([1, 4]))
@example(sizes=(3, 12, 8, 63), windows=4)
def test_count_known(float32, sizes, windows):
    targets = scene(np.float32, *sizes)[2][:windows]
    assert_passed(compare_exactly(float32, count_known, targets))


@given(
    size=st.sampled_from([1, 7, 64, 1028]),
    magnitude=st.sampled_from([1e-3, 1, 1e25]),
    step=st.sampled_from([1, 2, 500_000]),
    beta1=st.sampled_from([0, 0.9]),
)
@example(size=300_001, magnitude=1, step=3, beta1=0.9)
def test_adamw(backend, size, magnitude, step, beta1):
    buffers = adamw_buffers(size, magnitude)
    settings = AdamWSettings(weight_decay=0.3, beta1=beta1, beta2=0.95, epsilon=0.01, max_norm=2)
    assert_passed(compare_adamw(backend, buffers, step, settings))


@pytest.mark.parametrize(("loss", "gradient"), [(np.nan, 1), (np.inf, 1), (1, np.nan), (1, np.inf)])
def test_adamw_changes_nothing_unless_all_is_finite(backend, loss, gradient):
    buffers = adamw_buffers(1028)
    buffers[1][1000] = gradient
    _, values, _, first, second = updated(backend, buffers, loss, 1, AdamWSettings())
    assert np.array_equal([values, first, second], [buffers[0], *buffers[2:]])
