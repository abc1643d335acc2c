import numpy as np
import pytest

from soundmhpe.refimpl import Estimate
from soundmhpe.refimpl.tracking.identities import Identities
from soundmhpe.refimpl.tracking.tracks import Tracks

SLOTS = 6


def follow(paths, windows, batch=5):
    """The numbers that each path got in turn, and the rows.

    A path gives (x, y) at a time in seconds, or None. Slots are dealt anew in every window, and
    the spare ones hold unsure copies of the people. Confidences tell the test who is who.
    """
    random = np.random.default_rng(0)
    body = random.normal(0, 0.3, (5, 3))
    poses, confidences = np.zeros((windows, SLOTS, 8, 5, 3)), np.full((windows, SLOTS), 0.3)
    expected = 0
    for window in range(windows):
        slots, times = random.permutation(SLOTS), (16 + 8 * window + np.arange(8) + 0.5) / 20
        for person, path in enumerate(paths):
            if None not in (places := [path(time) for time in times]):
                pose = body + np.pad(places, [(0, 0), (0, 1)])[:, None]
                poses[window, slots[person]] = pose + random.normal(0, 0.03, 3)
                poses[window, slots[-1 - person]] = pose
                confidences[window, slots[person]] = 0.6 + 0.1 * person
                expected += 8
    identities, ends = Identities(fps=20), 24 + 8 * np.arange(windows)
    parts = [slice(first, first + batch) for first in range(0, windows, batch)]
    rows = Tracks.join(
        [identities.update(ends[p], Estimate(poses[p], confidences[p])) for p in parts]
    )
    assert len(rows.frame) == expected
    who = np.rint((rows.confidence - 0.6) / 0.1)
    return [[*dict.fromkeys(rows.track[who == n].tolist())] for n in range(len(paths))], rows


def test_people_enter_and_leave():
    paths = [
        lambda t: (0.3 * np.sin(t), 0),
        lambda t: (1, 0.1 * t) if 2 < t < 8 else None,
        lambda t: (-1.5, -1) if t > 8 else None,
    ]
    numbers, rows = follow(paths, 30)
    assert numbers == [[1], [2], [3]]
    assert rows.frame[rows.track == 2].tolist() == [*range(40, 160)]
    assert (np.diff(rows.frame * 10 + rows.track) > 0).all()


@pytest.mark.parametrize(("gap", "numbers"), [(0.4, [1]), (2.0, [1]), (2.4, [1, 2])])
def test_a_number_survives_two_seconds_unseen(gap, numbers):
    assert follow([lambda t: None if 2 < t < 2 + gap else (0.8 * t, 0)], 20)[0] == [numbers]


@pytest.mark.parametrize("gap", [0, 1.2])
def test_people_who_pass_each_other_are_not_swapped(gap):
    def walker(side):
        return lambda t: None if abs(t - 3) < gap / 2 else (side * (t - 3), side * 0.2)

    assert follow([walker(1), walker(-1)], 12)[0] == [[1], [2]]


def test_someone_who_has_left_does_not_take_anothers_place():
    paths = [lambda t: (0, 0) if t < 2 else None, lambda t: (0.7, 0) if t < 3.6 else (0.3, 0)]
    assert follow(paths, 12)[0] == [[1], [2]]


def test_a_passing_double_does_not_take_over():
    paths = [lambda t: (0, 0) if t < 2.4 else (0.2, 0), lambda t: (0.3, 0) if 2 < t < 2.4 else None]
    assert follow(paths, 8)[0] == [[1], [2]]


def test_nobody_gives_no_rows():
    assert follow([lambda t: None], 3)[1].pose.shape == (0, 5, 3)
