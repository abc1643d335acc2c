"""The baselines' operations against their definitions, and their whole steps."""

from dataclasses import replace

import numpy as np
import pytest
from emulator.checks import assert_passed, check
from hypothesis import example, given, settings
from hypothesis import strategies as st

from soundmhpe.autograd import Tensor, ops, runtime
from soundmhpe.autograd.ops.matching import ABSENT
from soundmhpe.autograd.ops.rearranging import top_k
from soundmhpe.refimpl.selftest.baselines import (
    BASELINE_LAYOUT,
    BASELINES,
    compare_baseline_prediction,
    compare_baseline_training,
)
from soundmhpe.refimpl.selftest.findings import fetch, normal
from soundmhpe.refimpl.selftest.operations import LOG_MEL_TOLERANCE
from soundmhpe.refimpl.selftest.routines import compare_average, compare_exactly
from soundmhpe.refimpl.selftest.training import Training, random_data

few = settings(max_examples=10)
sides = st.integers(1, 4)
channels = st.sampled_from([1, 7, 8, 24])  # multiples of 8 are moved in packs
images = st.tuples(sides, sides, sides, channels)
each_baseline = pytest.mark.parametrize("config", BASELINES.values(), ids=BASELINES)


def normals(dtype, *shapes):
    return [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@few
@given(shape=images, patch=st.tuples(sides, sides), outputs=channels)
def test_convolve(backend, shape, patch, outputs):
    weight = (outputs, *patch, shape[3])
    check(backend, ops.convolve, *normals(backend.dtype, shape, weight, (outputs,)))


@few
@given(shape=images, fixed=st.booleans())
@example(shape=(70_000, 1), fixed=False)
def test_leaky_batch_norm(backend, shape, fixed):
    inputs = normals(backend.dtype, shape, shape[-1:], shape[-1:])
    moments = np.exp(normal((2, shape[-1]), np.float32)) if fixed else None
    check(backend, ops.leaky_batch_norm, *inputs, slope=0.1, epsilon=0.01, fixed=moments)


def test_a_variance_is_not_lost_beside_a_large_mean(float32):
    x, gain, bias = normals(np.float32, (500, 8), (8,), (8,))
    settings = {"slope": 0.1, "epsilon": 1e-5, "tolerance": 1e-4}  # the mean is rounded to 2⁻¹⁵
    check(float32, ops.leaky_batch_norm, x + 1000, gain, bias, **settings)


def test_follow(float32):
    assert_passed(compare_average(float32, *normals(np.float32, (2, 150), (2, 150))))


@few
@given(shape=images, axis=st.integers(0, 2))
def test_pooling_and_rearranging(backend, shape, axis):
    x = np.round(normal(shape, float)).astype(backend.dtype)  # with ties
    check(backend, ops.max_pool, np.concatenate([x, -x], axis), axis=axis)
    check(backend, ops.swap, x, axis=axis)
    scores = x.reshape(len(x), -1)
    assert_passed(compare_exactly(backend, top_k, scores, axis + 1))
    check(backend, ops.take, x, rows=top_k(normal(shape[:2], float), axis + 1))


@pytest.mark.parametrize("count", [1, 40])
def test_focal_error(backend, count):
    logits = np.array([[-90, 90, 0.3, -2], [90, -90, 1, 4]], backend.dtype)
    slots, count = np.array([[0, 1, 3], [ABSENT, 2, ABSENT]], np.int32), np.float32([count])[0, ...]
    check(backend, ops.focal_error, logits, slots=slots, count=count, per_person=9)


@pytest.mark.parametrize(("shape", "window"), [((4, 70), 33), ((2, 3, 136), 64)])
def test_mel_intensity(float32, shape, window):
    scale, audio = ops.MelScale(8000, window, 5), normal(shape, np.float32)
    check(float32, ops.mel_intensity, audio, scale=scale, tolerance=LOG_MEL_TOLERANCE)
    silence = ops.mel_intensity(Tensor(float32.array(0 * audio), float32), scale=scale)
    assert not fetch(float32, silence.data).any()


@pytest.mark.parametrize(
    ("operation", "shapes", "settings"),
    [
        (ops.convolve, [(1, 2, 2, 4), (3, 1, 2, 2), (3,)], {}),
        (ops.leaky_batch_norm, [(4, 8), (7,), (8,)], {"slope": 0, "epsilon": 1}),
        (ops.max_pool, [(2, 3)], {"axis": 1}),
        (ops.take, [(2, 3)], {"rows": np.zeros((3, 1), np.int32)}),
    ],
)
def test_shapes_that_do_not_fit_are_refused(float32, operation, shapes, settings):
    inputs = [Tensor(float32.array(x), float32) for x in normals(np.float32, *shapes)]
    with pytest.raises(ValueError, match=r"\(\d"):
        operation(*inputs, **settings)


@each_baseline
def test_a_step_and_its_replay_match_the_reference(bf16, config):
    assert_passed(compare_baseline_training(bf16, config, [([12, 30], 1e-3)]))


@pytest.mark.slow
@each_baseline
def test_further_replays_and_prediction_match_the_reference(backend, config):
    batches = [([0, 30, 12], 1e-3), ([32, 2, 20], 3e-3)]
    assert_passed(compare_baseline_training(backend, config, batches))
    assert_passed(compare_baseline_prediction(backend, config))


def state(run):
    return np.concatenate([*run.state(), *run.model.parameters.averages().values()], axis=None)


@pytest.mark.slow
@each_baseline
def test_replays_give_the_bits_of_plain_calls_and_a_broken_one_changes_nothing(bf16, config):
    data = random_data(BASELINE_LAYOUT)
    data.features[0][31, 1, 2] = np.nan
    unrecorded = replace(bf16, kernels={**bf16.kernels, runtime.record: runtime.record})
    replayed, plain = Training(bf16, config, data), Training(unrecorded, config, data)
    step = plain.recorded
    plain.recorded = lambda *host: step(*map(bf16.array, host))
    for starts in ([10, 12], [20, 4], [8, 16]):
        replayed.step(starts), plain.step(starts)
    loss, _ = replayed.step([10, 30])
    assert not np.isfinite(fetch(bf16, loss))
    assert np.array_equal(state(replayed), state(plain))
