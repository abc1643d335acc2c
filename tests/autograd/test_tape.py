import gc
import weakref

import numpy as np
import pytest

from soundmhpe.autograd import Backend, Operation, Tensor, backward, gradients, ops


def leaf(values):
    return Tensor(np.array(values, float), requires_grad=True)


@pytest.fixture
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((), 36), ((3,), [9, 12, 15]), ((1, 3), [[9, 12, 15]]), ((3, 1), [[3], [12], [21]])],
)
def test_gradients_are_summed_over_the_right_axes_when_sizes_coincide(shape, expected):
    x = leaf(np.ones(shape))
    (gradient,) = gradients(ops.multiply(x, Tensor(np.arange(9.0).reshape(3, 3))), [x])
    assert gradient.tolist() == expected


def test_elements_picked_twice_get_both_gradients():
    x = leaf([1, 2, 3])
    overlapping = [ops.select(x, axis=0, start=start, stop=start + 2) for start in (0, 1)]
    y = ops.concatenate(*overlapping, axis=0)
    assert gradients(y, [x], np.array([1.0, 10, 100, 1000]))[0].tolist() == [1, 110, 1000]


def test_a_node_used_twice_runs_backward_once_with_the_sum():
    received = []
    spy = Operation(lambda x: (x, lambda dy: received.append(dy.tolist()) or (dy,)))
    x = leaf([3])
    shared = spy(x)
    y = ops.add(ops.multiply(shared, ops.scale(shared, by=2)), shared)
    assert gradients(y, [x])[0].tolist() == [13]
    assert received == [[13]]


def test_a_gradient_passed_to_two_inputs_is_not_added_to_in_place():
    x, y = leaf([1]), leaf([1])
    a, b = ops.scale(x, by=1), ops.scale(y, by=1)
    tripled = ops.scale(a, by=3)
    assert np.ravel(gradients(ops.add(ops.add(a, b), tripled), [x, y])).tolist() == [4, 1]


def test_a_graph_may_be_deeper_than_the_call_stack():
    y = x = leaf(1)
    for _ in range(20_000):
        y = ops.add(y, x)
    assert gradients(y, [x]) == [20_001]


def test_paths_are_not_walked_one_by_one():
    y = x = leaf(1)
    for _ in range(200):
        y = ops.add(y, y)
    assert gradients(y, [x]) == [2.0**200]


def test_backward_adds_to_what_is_there_and_skips_other_leaves():
    x, other, total = leaf([2]), leaf([5]), np.array([100.0])
    backward(ops.multiply(x, other), {x: total})
    assert total.tolist() == [105]


def test_a_leaf_is_its_own_output_and_an_unused_one_gets_zero():
    x, unused = leaf([2]), leaf([5])
    assert np.ravel(gradients(x, [x, unused])).tolist() == [1, 0]


def test_a_used_graph_refuses_a_second_pass():
    x = leaf([2])
    y = ops.multiply(x, x)
    gradients(y, [x])
    with pytest.raises(RuntimeError, match="already"):
        gradients(y, [x])


def test_only_leaves_that_require_it_are_given_a_gradient():
    constant = Tensor(np.ones(1))
    middle = ops.multiply(leaf([2]), constant)
    for tensor in (constant, middle):
        with pytest.raises(ValueError, match="requires_grad"):
            gradients(ops.total(middle), [tensor])


@pytest.mark.usefixtures("no_cycle_collector")
@pytest.mark.parametrize("ending", ["backward", "dropped", "constant"])
def test_activations_are_freed_without_the_cycle_collector(ending):
    x = Tensor(np.ones(3), requires_grad=ending != "constant")
    hidden = ops.scale(x, by=2)
    activation = weakref.ref(hidden.data)
    y = ops.multiply(hidden, hidden)
    del hidden
    assert (activation() is None) == (ending == "constant")
    if ending == "backward":
        gradients(y, [x])
    elif ending == "dropped":
        del y
    assert activation() is None


def test_a_backends_kernel_replaces_its_definition_alone():
    kernels = {ops.add.definition: lambda a, b: (a - b, lambda dy: (dy, -dy))}
    backend = Backend("odd", np.dtype(float), kernels=kernels)
    a, b = (Tensor(np.array(value), backend, requires_grad=True) for value in (5.0, 3.0))
    y = ops.scale(ops.add(a, b), by=10)
    assert y.data == 20
    assert y.backend is backend
    assert gradients(y, [a, b]) == [10, -10]


@pytest.mark.parametrize(("dtype", "summed"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8")])
def test_the_seed_has_the_outputs_type_and_gradients_at_least_float32(dtype, summed):
    seeds = []
    spy = Operation(lambda x: (x, lambda dy: seeds.append(dy) or (dy,)))
    x = Tensor(np.zeros(2, dtype), requires_grad=True)
    assert gradients(spy(x), [x])[0].dtype == summed
    assert seeds[0].dtype == dtype


@pytest.mark.parametrize(
    "returned",
    [
        lambda dy: (dy,),
        lambda dy: (dy, dy, dy),
        lambda dy: (dy, None),
        lambda dy: dy,  # which has two rows
        lambda dy: (dy, dy.T),
        lambda dy: (dy[0], dy),
        lambda dy: (dy[:1], dy),
        lambda dy: (dy, dy.reshape(2, 3, 1)),
    ],
)
def test_a_backward_that_returns_the_wrong_gradients_is_named(returned):
    @Operation
    def faulty(a, b):
        return a + b, returned

    x, y = leaf(np.ones((2, 3))), leaf(np.ones((2, 3)))
    with pytest.raises(ValueError, match="faulty"):
        gradients(faulty(x, y) * 2, [x, y])


def test_a_forgotten_comma_is_an_error_even_where_the_shapes_would_hide_it():
    x = leaf([[1]])
    with pytest.raises(ValueError, match="tuple"):
        gradients(Operation(lambda x: (x, lambda dy: dy[None]))(x), [x])


def test_a_seed_of_another_shape_is_refused():
    x = leaf(np.ones((2, 3)))
    with pytest.raises(ValueError, match="seed"):
        gradients(x * 2, [x], np.ones((3, 2)))


def test_an_operation_keeps_its_definitions_docstring():
    assert ops.linear.__doc__ and ops.linear.__doc__ == ops.linear.definition.__doc__
