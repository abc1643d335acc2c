"""Several threads inside the kernels of a single window."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

from soundmhpe.kernels.cpu import blas, cpu_backend, spin, team, threads
from soundmhpe.refimpl import ModelConfig, Predictor, SoundMHPE

CONFIG = ModelConfig(128, 1, 1, slots=3, frames_in=8, frames_out=2, heads=4, ffn_width=272)


@pytest.fixture(autouse=True)
def team_of_three(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 3)
    monkeypatch.setattr(threads, "TEAM_SHARE", 1)


def test_each_item_is_done_once_and_members_take_some():
    @team.job
    def count(item, member, times, by_others):
        spin.add(times, item, 1)
        spin.add(by_others, 0, min(member, 1))
        for _ in range(20_000_000):  # the leader holds its first item until it has had help
            if spin.read(by_others, 0):
                break
            spin.give_way()

    @numba.njit(nogil=True)
    def lead(board, times, by_others):
        for _ in range(300):
            team.run(board, len(times), count(times, by_others))

    times, by_others = np.zeros(37, np.int64), np.zeros(1, np.int64)
    with ThreadPoolExecutor(2) as pool, team.assembled(pool, 3):
        lead(team.current.get(), times, by_others)
    assert (times == 300).all() and by_others[0] > 0


@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_team_gives_the_references_answer_and_the_same_bits_each_time(monkeypatch, in_pieces):
    monkeypatch.setattr(blas, "FAST_WHEN_SMALL", in_pieces)
    audio = np.random.default_rng(0).standard_normal((1, 4, 19_200), np.float32)
    expected = Predictor.from_audio(SoundMHPE(CONFIG))(audio).poses
    predict = Predictor.from_audio(SoundMHPE(CONFIG, backend=cpu_backend()))
    first, *others = (predict(audio).poses for _ in range(10))
    assert np.abs(first - expected).max() < 1e-5 * np.abs(expected).max()
    assert all(np.array_equal(first, other) for other in others)


def test_a_teams_work_does_not_wait_for_the_pool_and_an_error_dismisses_it():
    def work(shard):
        assert team.current.get()[team.MEMBERS] == 3
        assert threads.in_parallel(lambda _: threading.get_ident(), 9, 1, 1) == [leader]
        raise KeyError

    leader = threading.get_ident()
    with pytest.raises(KeyError):
        threads.map_shards(work, 1, 100)
    assert len(threads.in_parallel(lambda part: part, 9, 1, 1)) == 3
