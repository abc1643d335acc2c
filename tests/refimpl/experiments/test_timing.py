"""A run's training time, on a clock that the test winds."""

from types import SimpleNamespace

from toy import CONFIG, toy_data

from soundmhpe.refimpl import Schedule, claim_folder, train
from soundmhpe.refimpl.training import timing


def test_sittings_add_up_and_a_killed_one_makes_the_sum_unknown(tmp_path, monkeypatch):
    readings = iter([0, 5, 100, 102, 200, 290, 300, 301])
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: next(readings)))

    def go_on_to(steps):
        path = tmp_path / "checkpoint.npz"
        train(toy_data(6), CONFIG, Schedule(steps=steps), checkpoint=path, progress=False)

    with claim_folder(tmp_path) as folder:
        for steps, seconds in ((1, 5), (3, 7), (3, 7)):
            with timing.timed(folder):
                go_on_to(steps)
            assert timing.training_seconds(folder, steps) == seconds
        go_on_to(4)  # as if it were killed after a save
        assert timing.training_seconds(folder, 4) is None
        with timing.timed(folder):
            go_on_to(5)
        assert timing.training_seconds(folder, 5) is None
