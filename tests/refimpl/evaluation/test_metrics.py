import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation
from toy import SKELETON, STANDING

from soundmhpe.refimpl import Estimate
from soundmhpe.refimpl.evaluation.metrics import aligned_errors, pckh_hits, root_relative_errors
from soundmhpe.refimpl.evaluation.scores import Scores

seeds = st.integers(0, 2**32 - 1)


@given(seeds)
def test_alignment_removes_similarity_transforms_but_not_mirrors(seed):
    random = np.random.default_rng(seed)
    truth = random.standard_normal((21, 3))
    moved = Rotation.random(random_state=seed).apply(truth) * random.uniform(0.2, 5) + 3
    assert aligned_errors(moved, truth).max() < 1e-9
    assert aligned_errors(moved * [1, 1, -1], truth).mean() > 0.3


@pytest.mark.parametrize("mirror", [1, -1])
def test_alignment_finds_what_a_general_optimiser_finds_and_skips_lost_joints(mirror):
    random = np.random.default_rng(0)
    truth = random.standard_normal((12, 3)) * [3, 2, 1]
    predicted = (truth + random.normal(0, 0.3, truth.shape)) * [1, 1, mirror]
    truth[:2] = np.nan

    def residuals(p):
        return (Rotation.from_rotvec(p[:3]).apply(predicted) * p[3] + p[4:] - truth)[2:].ravel()

    best = least_squares(residuals, [0, 0, 0, 1, 0, 0, 0], ftol=1e-15, xtol=1e-15).fun
    errors = aligned_errors(predicted, truth)
    assert np.isnan(errors[:2]).all()
    assert np.abs(errors[2:] - np.linalg.norm(best.reshape(-1, 3), axis=1)).max() < 1e-6


def test_coincident_joints_align_to_the_centre_and_two_joints_do_not_align():
    expected = np.linalg.norm(STANDING - STANDING.mean(0), axis=1)
    assert aligned_errors(np.ones((4, 3)), STANDING) == pytest.approx(expected)
    assert np.isnan(aligned_errors(STANDING, STANDING * [[1], [1], [np.nan], [np.nan]])).all()


def test_the_root_may_be_a_midpoint():
    predicted = STANDING + 5
    predicted[0, 0] += 0.2
    assert root_relative_errors(predicted, STANDING, SKELETON) == pytest.approx([0.1] * 4)


def test_pckh_takes_its_threshold_from_the_true_head():
    predicted = STANDING + np.outer([0.09, 0.11, 0, 3], [0, 0, 1])
    assert pckh_hits(predicted, STANDING, SKELETON).tolist() == [1, 0, 1, 0]
    headless = STANDING * [[1], [1], [1], [np.nan]]
    assert np.isnan(pckh_hits(predicted, headless, SKELETON)).all()


def at(*places):
    """One window of one frame, with a standing figure at each x."""
    return (STANDING + np.multiply.outer(places, [1, 0, 0])[:, None])[None, :, None]


def score(*windows):
    scores = Scores(SKELETON)
    for slots, confidences, truth in windows:
        scores.add(Estimate(slots, np.array([confidences])), truth)
    return scores.summary()


def test_everyone_is_scored_by_the_most_confident_slots_and_not_the_nearest():
    result = score((at(0, 2.1, 0.7), [0.1, 0.9, 0.2], at(0, np.nan, 2)))
    assert result["mpjpe_mm"] == pytest.approx((700 + 100) / 2)
    assert result["root_mpjpe_mm"] == pytest.approx(0, abs=1e-9)
    assert (result["precision"], result["recall"]) == (1, 0.5)


def test_a_person_is_hit_only_once_and_as_many_as_possible_are():
    result = score((at(0.1, -0.1, 9), [0.9, 0.9, 0.9], at(0)))
    assert (result["precision"], result["recall"]) == (1 / 3, 1)
    assert score((at(0.3, -0.45), [0.9, 0.9], at(0, 0.75)))["recall"] == 1
    assert score((at(0.51, 5), [0.9, 0], at(0)))["recall"] == 0


def test_someone_whose_root_is_lost_can_still_be_hit():
    truth = at(0)
    truth[..., 0, :] = np.nan
    result = score((at(0.1, 4), [0.9, 0], truth))
    assert (result["recall"], result["root_mpjpe_mm"]) == (1, None)


def test_crowd_sizes_are_reported_apart_and_an_empty_room_counts_against_precision():
    result = score(
        (at(0.1, 5), [0.9, 0], at(0, np.nan)),
        (at(0.4, 5.4), [0.9, 0.9], at(0, 5)),
        (at(0, 5), [0.9, 0], at(np.nan, np.nan)),
    )
    assert result["mpjpe_mm"] == pytest.approx(300)
    assert (result["precision"], result["recall"]) == (0.75, 1)
    by_people = {n: row["mpjpe_mm"] for n, row in result["by_people"].items()}
    assert by_people == {"0": None, "1": pytest.approx(100), "2": pytest.approx(400)}


def test_three_joints_align_and_a_batch_is_aligned_pose_by_pose():
    random = np.random.default_rng(0)
    predicted, truth = random.normal(0, 0.1, (2, 2, 3, 5, 3))
    truth[0, 1, :2] = truth[1, 2, 0, 1] = np.nan
    together = aligned_errors(predicted, truth)
    assert np.array_equal(np.isnan(together), np.isnan(truth).any(-1))
    for at in np.ndindex(2, 3):
        assert together[at] == pytest.approx(aligned_errors(predicted[at], truth[at]), nan_ok=True)
    assert np.nanmax(aligned_errors(np.nan_to_num(truth) / 2, truth)) < 1e-12


def test_the_limits_themselves():
    """Half the head and half a metre are near enough; a confidence of one half is no claim."""
    truth = np.outer([0, 0, 1, 2], [0, 0, 1])
    assert pckh_hits(truth + np.array([0.5, 0, 0]), truth, SKELETON).tolist() == [1] * 4
    result = score((at(0.5, 9), [0.9, 0.5], at(0, 9)))
    assert (result["precision"], result["recall"]) == (1, 0.5)


@pytest.mark.parametrize("people", [1, 5, 20])
def test_among_equally_confident_slots_the_earlier_are_scored(people):
    confidences = np.random.default_rng(0).integers(3, size=100) * 0.2
    first = np.flatnonzero(confidences == 0.4)[:people]
    assert score((at(*range(100)), confidences, at(*first)))["mpjpe_mm"] == 0


def test_other_joints_stand_in_for_the_root_only_where_it_is_lost():
    slots, truth = np.vstack([at(7, 9), at(0, 9)]), np.vstack([at(7, 5), at(0, 5)])
    slots[0, 0, :, 2:, 1] += 3  # the root is right, and the rest far off
    truth[1, 0, :, 0] = np.nan
    scores = Scores(SKELETON)
    scores.add(Estimate(slots, np.array([[0.9, 0]] * 2)), truth)
    assert scores.summary()["recall"] == 0.5


@pytest.mark.parametrize("batches", [[slice(0, 4)], [slice(0, 1), slice(1, 4)]])
def test_the_summary_is_the_mean_over_joints_however_windows_are_batched(batches):
    truth = np.vstack([at(0, 5), at(0, np.nan), at(0, 5), at(np.nan, 5)]).repeat(3, axis=2)
    poses = np.nan_to_num(truth, nan=50) + np.random.default_rng(0).normal(0, 0.06, truth.shape)
    confidences = np.array([[0.9, 0.9], [0.9, 0.6], [0.9, 0.4], [0, 0.9]])
    scores = Scores(SKELETON)
    for batch in batches:
        scores.add(Estimate(poses[batch], confidences[batch]), truth[batch])

    def means(part, precision, recall):
        ours, true = poses[part], truth[part]
        return {
            "mpjpe_mm": 1000 * np.nanmean(np.linalg.norm(ours - true, axis=-1)),
            "root_mpjpe_mm": 1000 * np.nanmean(root_relative_errors(ours, true, SKELETON)),
            "pa_mpjpe_mm": 1000 * np.nanmean(aligned_errors(ours, true)),
            "pckh": np.nanmean(pckh_hits(ours, true, SKELETON)),
            "precision": precision,
            "recall": recall,
        }

    summary = scores.summary()
    assert summary.pop("by_people") == {
        "1": pytest.approx(means([1, 3], 2 / 3, 1)),
        "2": pytest.approx(means([0, 2], 1, 3 / 4)),
    }
    assert summary == pytest.approx(means(slice(None), 5 / 6, 5 / 6))


def test_with_nothing_scored_every_metric_is_none():
    summary = Scores(SKELETON).summary()
    assert summary.pop("by_people") == {}
    assert set(summary.values()) == {None}
