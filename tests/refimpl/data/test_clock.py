import lab
import numpy as np
import pytest
from scipy.signal import butter, sosfiltfilt

from soundmhpe.refimpl.data.agreement import Agreement
from soundmhpe.refimpl.data.clock import NotSynchronised, fit_clock
from soundmhpe.refimpl.data.pose_events import impacts

CLAPS = np.array([20, 20.6, 21.5, 1210, 1210.7, 1211.1])


def recorded(times, drift_ppm=150):
    return (times - 17) * (1 + drift_ppm / 1e6)


def fit(heard, seen, seconds=1200, **more):
    loudness = np.ones(len(heard))
    return fit_clock(
        np.sort(heard), loudness, np.sort(seen), seconds=seconds, tolerance=0.014, **more
    )


@pytest.mark.parametrize("drift_ppm", [150, -150, 0, 480])
def test_twenty_minutes_among_other_events(drift_ppm):
    rng = np.random.default_rng(0)
    heard = [*recorded(CLAPS[1:], drift_ppm) + rng.normal(0, 0.002, 5), *rng.uniform(0, 1200, 30)]
    found = fit(heard, [*CLAPS[:-1], *rng.uniform(0, 1200, 10)])
    assert len(found.claps) == 4
    assert found.clock.drift_ppm == pytest.approx(drift_ppm, abs=4)
    assert found.clock.offset == pytest.approx(recorded(0, drift_ppm), abs=0.004)


def test_the_residual_is_the_claps_deviation_and_two_have_none():
    seen, errors = np.array([20, 21, 1209, 1210]), np.array([3, -3, -3, 3]) / 1000
    assert fit(recorded(seen) + errors, seen).residual == pytest.approx(0.006 / 2**0.5)
    two = fit(recorded(seen[::3]), seen[::3])
    assert (two.residual, two.clock.drift_ppm) == (None, pytest.approx(150))


@pytest.mark.parametrize(
    ("heard", "seen", "message"),
    [
        ([], CLAPS, "both heard and seen"),
        (recorded(CLAPS[:3]), CLAPS, "no two claps"),
        (recorded(CLAPS, 3000), CLAPS, "no two claps"),
        (np.array([3, 1100]), CLAPS[::5], "no two claps"),
        (recorded(CLAPS[:5]), np.array([*CLAPS[:3], 1210.35]), "more than one way"),
    ],
)
def test_what_is_in_doubt_is_refused(heard, seen, message):
    with pytest.raises(NotSynchronised, match=message):
        fit(heard, seen)


@pytest.mark.parametrize("events", [5, 15, 60])
@pytest.mark.parametrize("shared", [0, 3], ids=["unrelated", "one end"])
def test_chance_is_not_taken_for_a_match(events, shared):
    rng = np.random.default_rng(events)
    for _ in range(15):
        heard, seen = rng.uniform(0, 1200, (2, events))
        with pytest.raises(NotSynchronised):
            fit([*heard, *recorded(CLAPS[:shared])], [*seen, *CLAPS[:shared]])


def test_one_clap_at_each_end_must_stand_out_from_other_sounds():
    seen = CLAPS[::5]
    heard = np.sort([*recorded(seen), *np.random.default_rng(0).uniform(9, 1100, 30)])
    loudness = np.where(np.isin(heard, recorded(seen)), 10, 1)
    found = fit_clock(heard, loudness, seen, seconds=1200, tolerance=0.014)
    assert found.clock.drift_ppm == pytest.approx(150)
    with pytest.raises(NotSynchronised, match="by chance"):
        fit(heard, seen)


def test_the_motion_decides_among_claps_in_an_even_rhythm():
    claps = np.array([20, 20.5, 21, 100, 100.5, 101])

    def agreement(found):
        return Agreement(0.7 if abs(found.clock.offset + 17) < 0.1 else 0.2, 900)

    heard, seen = recorded(claps[[1, 2, 4, 5]]), claps[[0, 1, 3, 4]]
    assert fit(heard, seen, 90).clock.offset == pytest.approx(-16.5, abs=0.01)  # most claps
    assert fit(heard, seen, 90, agreement=agreement).clock.offset == pytest.approx(-17, abs=0.01)


def test_no_clock_drifts_beyond_the_limit():
    claps = np.array([20, 20.6, 21.5, 40, 40.7, 41.1])
    assert fit(recorded(claps, 900), claps, 25).clock.drift_ppm == pytest.approx(500)


def apart(distances):
    return distances[:, None] * np.array([0.6, 0, 0.8])


@pytest.mark.parametrize(("fps", "smoothing"), [(60, None), (120, None), (360, None), (120, 10)])
def test_an_impact_is_timed_within_a_frame(fps, smoothing):
    rng, claps = np.random.default_rng(0), np.arange(1, 9) * 1.0013
    distances = 0.08 + lab.jaws((np.arange(10 * fps) + 0.5) / fps, claps, 0.4)
    distances += rng.normal(0, 0.0004, len(distances))
    if smoothing:
        distances = sosfiltfilt(butter(2, smoothing, fs=fps, output="sos"), distances)
    assert impacts(apart(distances), fps) == pytest.approx(claps, abs=0.006 if smoothing else 0.002)


def test_what_is_no_impact():
    time = (np.arange(600) + 0.5) / 120
    clapping = 0.08 + lab.jaws(time, [2.0], 0.4)
    hidden = np.where(np.abs(time - 2) < 0.01, np.nan, clapping)
    for distances in (0.3 + 0.22 * np.cos(2 * np.pi * time), clapping + 0.3, hidden, time[:1]):
        assert not len(impacts(apart(distances), 120))
