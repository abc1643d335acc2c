from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from soundmhpe.autograd import Backend, Parameters, Scope, no_grad, ops
from soundmhpe.autograd.parameters import ALIGNMENT

INITIAL = {"a.0.weight": np.arange(70.0).reshape(7, 10) / 3, "bias": np.array([1.0, 2, 3])}


def declare(dtype=np.float64):
    scope = Scope(np.random.default_rng(0))
    (scope / "a" / 0).parameter("weight", INITIAL["a.0.weight"])
    scope.parameter("bias", INITIAL["bias"])
    return Parameters(scope, Backend("test", np.dtype(dtype)))


def holds_the_initial_values(parameters):
    named = parameters.unpack(parameters.values)
    return named.keys() == INITIAL.keys() and all(
        np.array_equal(named[name], INITIAL[name]) for name in named
    )


def test_tensors_are_aligned_views_of_one_buffer():
    parameters = declare()
    assert parameters.count == 73
    assert holds_the_initial_values(parameters)
    parameters.values[:] = np.arange(parameters.values.size)
    assert [t.data.flat[0] for t in parameters.tensors.values()] == [0, 2 * ALIGNMENT]


def test_unpack_copies_and_load_restores():
    parameters = declare()
    saved = parameters.unpack(parameters.values)
    parameters.values[:] = -1
    parameters.load(saved)
    assert holds_the_initial_values(parameters)
    assert np.count_nonzero(parameters.values == -1) == 0, "padding must be zero"


def test_a_narrow_backend_keeps_float32_masters():
    parameters = declare(np.float16)
    parameters.load({name: 2 * values for name, values in INITIAL.items()})
    expected = (2 * INITIAL["a.0.weight"]).astype(np.float32)
    assert np.array_equal(parameters.unpack(parameters.values)["a.0.weight"], expected)
    assert np.array_equal(parameters.tensors["a.0.weight"].data, expected.astype(np.float16))


@pytest.mark.parametrize(
    ("named", "culprit"),
    [
        ({"bias": np.ones(3)}, "weight"),
        ({**INITIAL, "extra": np.ones(1)}, "extra"),
        ({"bias": np.ones(3), "a.0.weight": np.ones((10, 7))}, "weight"),
    ],
)
def test_wrong_weights_are_named_and_change_nothing(named, culprit):
    parameters = declare()
    with pytest.raises(ValueError, match=culprit):
        parameters.load(named)
    assert holds_the_initial_values(parameters)


def test_a_name_cannot_be_declared_twice():
    scope = Scope(np.random.default_rng(0))
    (scope / "a").parameter("b", np.ones(1))
    with pytest.raises(ValueError, match=r"a\.b"):
        (scope / "a").parameter("b", np.ones(1))


def test_no_grad_nests_survives_an_error_and_leaves_other_threads_alone():
    bias = declare().tensors["bias"]
    with pytest.raises(KeyError), no_grad(), ThreadPoolExecutor() as pool:
        with no_grad():
            pass
        assert ops.total(bias).backward is None
        assert pool.submit(ops.total, bias).result().backward is not None
        raise KeyError
    assert ops.total(bias).backward is not None


def with_an_average():
    scope = Scope(np.random.default_rng(0))
    running = (scope / "norm").running("moments", np.array([1.0, 2, 3]))
    return Parameters(scope, Backend("test", np.dtype(np.float16))), running


def test_an_average_goes_a_tenth_of_the_way_to_each_finite_measurement():
    parameters, running = with_an_average()
    running.observe(np.array([11, np.nan, -7]))
    parameters.update_averages(np.array(1.0), np.array(1.0))
    assert parameters.averages()["norm.moments"] == pytest.approx([2, 2, 2])
    assert running.average.dtype == np.float32


@pytest.mark.parametrize(("loss", "norm"), [(np.nan, 1), (1, np.inf)])
def test_a_failed_step_moves_no_average(loss, norm):
    parameters, running = with_an_average()
    running.observe(np.zeros(3))
    parameters.update_averages(np.array(loss), np.array(norm))
    assert running.average.tolist() == [1, 2, 3]


def test_averages_are_copied_out_and_loaded_in_place():
    parameters, running = with_an_average()
    saved, held = parameters.averages(), running.average
    held[:] = 0
    parameters.load_averages(saved)
    assert held.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"norm\.moments"):
        parameters.load_averages({"norm.moments": np.ones(1)})


def test_a_packed_buffer_has_the_masters_type():
    assert declare(np.float16).pack(INITIAL).dtype == np.float32
