"""A tensor's operators against NumPy's own, and their gradients against finite differences."""

import numpy as np
import pytest
import scipy.signal

from soundmhpe.autograd import Backend, NoKernel, Tensor, gradcheck, gradients, ops

RANDOM = np.random.default_rng(0)
X, Y, ROW = (RANDOM.uniform(0.5, 2, shape) for shape in ((2, 3), (3, 2), (3,)))
EXPRESSIONS = [
    "x + y.T", "x - y.T", "x * y.T", "x / y.T", "x @ y", "-x", "x ** 3", "x ** 0",
    "x + 2", "2 + x", "x - 2", "2 - x", "x * 2", "np.float32(2) * x", "x / 3", "3 / x",
    "x + row", "row + x", "x - row", "row - x", "x * row", "row * x", "x / row", "row / x",
    "x @ row", "row @ y", "x[0] @ y[:, 1]", "x[:, None] @ y", "x[0] @ y[None]",
    "x[1]", "x[:, ::-2]", "x[[0, 0, 1], [2, 2, 0]]", "x[..., None]", "x[:, row > 1]",
    "x.sum()", "x.sum(0)", "x.sum(-1, keepdims=True)", "x.sum(keepdims=True)", "x.sum((0, 1))",
    "x.mean()", "x.mean(1)", "x.mean(0, keepdims=True)",
    "x.reshape(3, 2)", "x.reshape((1, 6))", "x.reshape(-1)", "x[None].T",
]  # fmt: skip


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression_means_what_it_does_in_numpy(text):
    def function(x, y):
        return eval(text, {"np": np, "x": x, "y": y, "row": ROW})

    found, expected = function(Tensor(X), Tensor(Y)), function(X, Y)
    assert found.shape == expected.shape and np.abs(found.data - expected).max() < 1e-14
    assert function(*(Tensor(np.float32(x)) for x in (X, Y))).data.dtype == np.float32
    gradcheck(function, [X, Y])


@pytest.mark.parametrize("dtype", [bool, np.uint8, int])
def test_a_constant_is_not_rounded_to_a_tensor_of_whole_numbers(dtype):
    assert (Tensor(np.ones(1, dtype)) + 0.5).data == 1.5


def test_the_power_zero_has_a_slope_of_zero_even_at_zero():
    x = Tensor(np.zeros(1), requires_grad=True)
    assert gradients(x**0, [x]) == [0]


def test_the_common_functions():
    x = Tensor(np.array([[-1.0, 0, 2]]), requires_grad=True)
    assert ops.relu(x).data.tolist() == [[0, 0, 2]]
    assert gradients(ops.relu(x), [x])[0].tolist() == [[0, 0, 1]]
    assert ops.log(ops.exp(x)).data == pytest.approx(x.data)
    assert ops.exp(x).data[0, 0] == pytest.approx(0.36787944)
    x = Tensor(np.log([[[1, 3]]]) + 1000)
    assert ops.softmax(x).data.ravel() == pytest.approx([0.25, 0.75])
    assert ops.softmax(x, axis=0).data.ravel() == pytest.approx([1, 1])


def test_the_stft_is_scipys():
    audio = RANDOM.normal(size=(2, 100))
    expected = scipy.signal.stft(audio, nperseg=32, noverlap=0, boundary=None, padded=False)[2]
    found = ops.stft(Tensor(audio), window=32).data @ [1, 1j]
    assert np.abs(found - 16 * expected.mT).max() < 1e-12  # SciPy divides by the window's sum


def test_the_log_mel_is_stft_power_filters_and_log():
    audio, scale = Tensor(RANDOM.normal(size=(1, 100))), ops.MelScale(8000, 32, 4)
    power = (ops.stft(audio, window=32) ** 2).sum(-1)
    by_hand = ops.log(power @ scale.filters.T + 1e-10)
    assert np.abs(by_hand.data[0] - ops.log_mel(audio, scale=scale).data[:, 0]).max() < 1e-12


def test_a_constant_joins_the_device_of_the_tensor_beside_it():
    x = Tensor(np.ones(1), Backend("other", np.dtype(float)))
    assert (Tensor(np.ones(1)) * x).backend is x.backend
    assert (2 / x).backend is (np.ones(1) / x).backend is x.backend


def test_a_device_that_needs_kernels_names_the_one_that_it_lacks():
    kernels = {ops.add.definition: ops.add.definition}
    x = Tensor(np.ones(1), Backend("card", np.dtype(float), kernels=kernels, needs_kernels=True))
    with pytest.raises(NoKernel, match=r"card .* softmax"):
        ops.softmax(x + x)
