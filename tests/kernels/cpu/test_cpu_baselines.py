"""The baselines' kernels against their definitions, on several threads and in small chunks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soundmhpe.autograd import ops
from soundmhpe.kernels.cpu import batch_norm, convolutional, cpu_backend, threads
from soundmhpe.refimpl.selftest.baselines import BASELINE_LAYOUT, BASELINES
from soundmhpe.refimpl.selftest.findings import normal
from soundmhpe.refimpl.selftest.operations import compare_operation
from soundmhpe.refimpl.selftest.training import Training, random_data

CPU = cpu_backend()
sides = st.integers(1, 4)
images = st.tuples(st.integers(1, 9), sides, sides, st.integers(1, 19))


@pytest.fixture(autouse=True, scope="module")
def in_many_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "THREADS", 3)
        patch.setattr(batch_norm, "PASS_OVERHEAD", 10)
        for name, value in {"PASS_OVERHEAD": 10, "CHUNK": 300, "LEAST_ROWS": 2}.items():
            patch.setattr(convolutional, name, value)
        yield


def check(operation, *shapes, **settings):
    assert CPU.implementation(operation.definition) is not operation.definition
    inputs = [normal(shape, np.float32, seed) for seed, shape in enumerate(shapes)]
    assert [f for f in compare_operation(CPU, operation, *inputs, **settings) if not f.passed] == []


@given(shape=images, patch=st.tuples(sides, sides), outputs=sides)
def test_convolve(shape, patch, outputs):
    check(ops.convolve, shape, (outputs, *patch, shape[3]), (outputs,))


@given(shape=images, fixed=st.booleans())
def test_leaky_batch_norm(shape, fixed):
    moments = np.exp(normal((2, shape[3]), np.float32)) if fixed else None
    check(ops.leaky_batch_norm, shape, shape[3:], shape[3:], slope=0.1, epsilon=0.01, fixed=moments)


@given(shape=images, axis=st.integers(-4, 3))
def test_max_pool(shape, axis):
    check(ops.max_pool, tuple(2 * side for side in shape), axis=axis)
    ties = np.ones([2 * side for side in shape], np.float32)
    assert all(f.passed for f in compare_operation(CPU, ops.max_pool, ties, axis=axis))


@pytest.mark.parametrize("config", BASELINES.values(), ids=BASELINES)
def test_a_broken_batch_changes_no_weight_and_no_average(config):
    data = random_data(BASELINE_LAYOUT)
    data.features[0][31, 1, 2] = np.nan
    run = Training(CPU, config, data)
    run.step([10, 12])
    before = [*run.state(), *run.model.parameters.averages().values()]
    with np.errstate(invalid="ignore"):
        assert not np.isfinite(run.step([10, 30])[0])
    assert all(
        map(np.array_equal, before, [*run.state(), *run.model.parameters.averages().values()])
    )
