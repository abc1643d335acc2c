import numpy as np
import pytest

from soundmhpe.autograd import Operation, gradcheck

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])


def product_with(second_gradient):
    return Operation(lambda a, b: (a * b, lambda dy: (dy * b, second_gradient(dy * a))))


def test_a_right_gradient_passes_and_the_inputs_are_left_alone():
    inputs = [X.astype(np.float32), X + 1]
    gradcheck(product_with(lambda right: right), inputs)
    assert np.array_equal(inputs, [X, X + 1])


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda right: right * 1.0001, id="slightly off"),
        pytest.param(np.zeros_like, id="zero"),
        pytest.param(lambda right: right[::-1], id="misplaced"),
        pytest.param(lambda right: X, id="blind to dy"),
        pytest.param(lambda right: np.where(X > 1.9, np.nan, right), id="one NaN"),
        pytest.param(lambda right: right + np.inf, id="infinite"),
    ],
)
def test_a_wrong_gradient_fails_and_its_input_is_named(spoil):
    with pytest.raises(AssertionError, match="input 1"):
        gradcheck(product_with(spoil), [X, X + 1])


def test_nan_does_not_pass_against_nan():
    with pytest.raises(AssertionError):
        gradcheck(Operation(lambda x: (x * np.nan, lambda dy: (dy * np.nan,))), [X])


@pytest.mark.parametrize("size", [1000, 1e-3])
def test_the_tolerance_is_relative_to_the_largest_gradient_or_to_one(size):
    def off_by(share):
        def definition(x):
            return size * x, lambda dy: (size * dy + share * max(np.abs(size * dy).max(), 1),)

        return Operation(definition)

    gradcheck(off_by(0.9e-6), [X])
    with pytest.raises(AssertionError):
        gradcheck(off_by(1.1e-6), [X])


def test_a_curved_function_and_an_empty_input_pass():
    gradcheck(Operation(lambda x: (np.sin(x), lambda dy: (dy * np.cos(x),))), [X])
    gradcheck(product_with(lambda right: right), [np.ones((0, 3)), X[0]])
