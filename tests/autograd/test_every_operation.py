"""One harness for all operations. Each needs an entry in CASES: its inputs and its settings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices, mutually_broadcastable_shapes

from soundmhpe.autograd import Operation, Tensor, gradcheck, gradients, ops, tensor
from soundmhpe.autograd.ops.matching import ABSENT, count_known


class Source:
    """Hypothesis picks shapes and settings. Values are Gaussian, so they avoid kinks and ties."""

    def __init__(self, data, dtype):
        self.draw, self.dtype = data.draw, np.dtype(dtype)
        self.random = np.random.default_rng(self.size(0, 1000))

    def size(self, least=1, most=4):
        return self.draw(st.integers(least, most))

    def shape(self, min_dims=0, max_dims=3):
        return self.draw(array_shapes(min_dims=min_dims, max_dims=max_dims, max_side=3))

    def either(self, *options):
        return self.draw(st.sampled_from(options))

    def array(self, *shape):
        return self.random.standard_normal(shape).astype(self.dtype)


def broadcast_pair(s):
    shapes = s.draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
    return [s.array(*shape) for shape in shapes.input_shapes], {}


def reshape(s):
    x = s.array(*s.shape())
    return [x], {"shape": s.either((-1,), x.shape[::-1], (1, *x.shape))}


def select(s):
    x = s.array(*s.shape(1))
    axis = s.size(-x.ndim, x.ndim - 1)
    start = s.size(0, x.shape[axis] - 1)
    return [x], {"axis": axis, "start": start, "stop": s.size(start + 1, x.shape[axis])}


def concatenate(s):
    before, after = s.shape(0, 1), s.shape(0, 1)
    parts = [s.array(*before, s.size(), *after) for _ in range(s.size(1, 3))]
    return parts, {"axis": s.either(len(before), -1 - len(after))}


def standardise(s):
    shape = s.shape(1, 2)
    units = {"mean": s.array(*shape), "deviation": np.exp(s.array(*shape))}
    return [s.array(*s.shape(0, 2), *shape)], {**units, "dtype": s.dtype}


def linear(s):
    inputs, outputs = s.size(), s.size()
    arrays = [s.array(*s.shape(0, 2), inputs), s.array(outputs, inputs), s.array(outputs)]
    return arrays, {"relu": s.either(False, True)}


def add_layer_norm(s):
    batch, tokens, width = s.size(), s.size(), s.size(1, 5)
    x, branch = s.array(s.either(batch, 1), tokens, width), s.array(batch, tokens, width)
    return [x, branch, s.array(width), s.array(width)], {"epsilon": s.either(1e-5, np.float64(0.1))}


def dropout(s):
    seeds = s.random.integers(2**32, size=s.size(), dtype=np.uint32)
    x = s.array(s.either(len(seeds), 1), *s.shape(0, 2))
    return [x], {"rate": s.either(0.0, 0.3, np.float64(0.5)), "seeds": seeds, "site": s.size()}


def attention(s):
    batch, heads, keys = s.size(1, 2), s.size(1, 2), s.size(2, 4)
    width = heads * s.size(1, 3)
    groups = s.random.permutation(np.arange(keys) % s.size(2, keys))
    if s.either("self", "cross") == "self":
        arrays, queries = [s.array(batch, keys, 3 * width)], groups
    else:
        queries = s.random.choice(groups, s.size())
        q = s.array(s.either(batch, 1), len(queries), width)
        arrays = [q, s.array(batch, keys, 2 * width)]
    grouping = ops.Grouping(queries, groups, others=s.either(False, True))
    return arrays, {"grouping": grouping, "heads": heads}


def log_mel(s):
    window = s.size(8, 13)
    audio = s.array(*s.shape(0, 1), s.size(1, 2), s.size(window, 2 * window + 3))
    return [audio], {"scale": ops.MelScale(s.either(1600, 8000), window, s.size(1, 3))}


def assignment(s, windows, slots):
    people = s.size(0, slots)
    chosen = np.array([s.random.permutation(slots)[:people] for _ in range(windows)], np.int32)
    chosen[s.random.random(chosen.shape) < 0.3] = ABSENT
    return chosen


def pose_error(s):
    windows, slots, frames, coordinates = (s.size(1, 3) for _ in range(4))
    chosen = assignment(s, windows, slots)
    targets = s.array(windows, frames, chosen.shape[1], coordinates)
    targets[(s.random.random(targets.shape) < 0.3) | (chosen == ABSENT)[:, None, :, None]] = np.nan
    settings = {"targets": targets, "slots": chosen, "count": count_known(targets)}
    return [s.array(windows, slots, frames, coordinates)], settings


def joint_distance(s):
    windows, slots, frames, joints = (s.size(1, 3) for _ in range(4))
    chosen = assignment(s, windows, slots)
    targets = s.array(windows, frames, chosen.shape[1], joints, 3)
    lost = s.random.random(targets.shape[:-1]) < 0.3
    targets[lost | (chosen == ABSENT)[:, None, :, None]] = np.nan
    targets = targets.reshape(*targets.shape[:3], 3 * joints)
    root = s.size(0, joints - 1), s.size(0, joints - 1)
    settings = {"targets": targets, "slots": chosen, "count": count_known(targets), "root": root}
    return [s.array(windows, slots, frames, 3 * joints)], settings


def confidence_error(s):
    logits = s.array(s.size(), s.size())
    return [logits], {"slots": assignment(s, *logits.shape), "count": logits.size}


def focal_error(s):
    inputs, settings = confidence_error(s)
    count = np.array(s.size(1, 9), s.dtype)
    return inputs, {"slots": settings["slots"], "count": count, "per_person": s.size()}


def mel_intensity(s):
    (audio,), settings = log_mel(s)
    return [s.array(*audio.shape[:-2], s.size(3, 4), audio.shape[-1])], settings


def convolve(s):
    x, outputs = s.array(s.size(1, 2), s.size(1, 3), s.size(1, 3), s.size(1, 2)), s.size(1, 2)
    return [x, s.array(outputs, s.size(1, 3), s.size(1, 3), x.shape[3]), s.array(outputs)], {}


def leaky_batch_norm(s):
    x = s.array(*s.shape(2))
    channels = x.shape[-1]
    fixed = s.either(None, np.exp(s.array(2, channels)))
    settings = {"slope": s.either(0.01, np.float64(0.5)), "epsilon": np.float64(0.01)}
    return [x, s.array(channels), s.array(channels)], {**settings, "fixed": fixed}


def max_pool(s):
    before, after = s.shape(0, 1), s.shape(0, 1)
    x = s.array(*before, 2 * s.size(1, 3), *after)
    return [x], {"axis": s.either(len(before), -1 - len(after))}


def take(s):
    x = s.array(*s.shape(2))
    count = s.size(1, x.shape[1])
    return [x], {"rows": np.array([s.random.permutation(x.shape[1])[:count] for _ in x])}


def swap(s):
    x = s.array(*s.shape(2))
    return [x], {"axis": s.size(0, x.ndim - 2)}


def one(s):
    return [s.array(*s.shape())], {}


def positive(s):
    return [np.asarray(np.exp(s.array(*s.shape()) / 2))], {}


def divide(s):
    (a, b), _ = broadcast_pair(s)
    return [a, np.asarray(np.exp(b / 2))], {}


def matmul(s):
    shapes = s.draw(mutually_broadcastable_shapes(signature=np.matmul.signature, max_side=3))
    return [s.array(*shape) for shape in shapes.input_shapes], {}


def along_an_axis(s, **settings):
    x = s.array(*s.shape(1))
    return [x], {"axis": s.size(-x.ndim, x.ndim - 1), **settings}


def index(s):
    x = s.array(*s.shape(1))
    return [x], {"where": s.either(s.draw(basic_indices(x.shape)), [0, 0, -1])}


CASES = {
    "divide": divide,
    "power": lambda s: (positive(s)[0], {"exponent": s.either(0, 2, np.float64(-0.5))}),
    "matmul": matmul,
    "sum_along": lambda s: along_an_axis(s, keepdims=s.either(False, True)),
    "transpose": one,
    "index": index,
    "relu": one,
    "exp": one,
    "log": positive,
    "softmax": along_an_axis,
    "stft": lambda s: ([s.array(*s.shape(0, 1), s.size(7, 15))], {"window": s.size(4, 7)}),
    "add": broadcast_pair,
    "multiply": broadcast_pair,
    "scale": lambda s: ([s.array(*s.shape())], {"by": s.either(-0.5, 3, np.float64(0.1))}),
    "total": one,
    "reshape": reshape,
    "select": select,
    "concatenate": concatenate,
    "standardise": standardise,
    "linear": linear,
    "add_layer_norm": add_layer_norm,
    "dropout": dropout,
    "attention": attention,
    "log_mel": log_mel,
    "pose_error": pose_error,
    "joint_distance": joint_distance,
    "confidence_error": confidence_error,
    "focal_error": focal_error,
    "mel_intensity": mel_intensity,
    "convolve": convolve,
    "leaky_batch_norm": leaky_batch_norm,
    "max_pool": max_pool,
    "take": take,
    "swap": swap,
}


OPERATIONS = {k: x for k, x in (vars(tensor) | vars(ops)).items() if isinstance(x, Operation)}


def test_no_operation_is_missing():
    assert OPERATIONS.keys() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_gradient(name, data):
    inputs, settings = CASES[name](Source(data, np.float64))
    gradcheck(lambda *tensors: OPERATIONS[name](*tensors, **settings), inputs)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(data=st.data())
def test_dtype_and_freedom_from_mutation(name, dtype, data):
    source = Source(data, dtype)
    inputs, settings = CASES[name](source)
    definition = OPERATIONS[name].definition
    # Results may be views, as reshape's is. That is harmless as long as nothing writes to an
    # array that it did not make, and a write to any of these raises.
    freeze(*inputs, *settings.values())
    result, backward = definition(*inputs, **settings)
    seed = source.array(*result.shape)
    freeze(result, seed)
    parts = backward(seed)
    assert {array.dtype for array in (result, *parts)} == {source.dtype}
    for x, part in zip(inputs, parts, strict=True):
        assert np.broadcast_shapes(x.shape, part.shape) == part.shape

    # Nor may a later call disturb an earlier one, as a reused scratch array would.
    before = [np.copy(array) for array in (result, *parts)]
    definition(*(np.abs(source.array(*x.shape)) for x in inputs), **settings)[1](2 * seed)
    assert all(map(np.array_equal, before, (result, *parts)))
    assert all(map(np.array_equal, before[1:], backward(seed)))


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_the_gradients_handed_out_alias_nothing(name, data):
    source = Source(data, np.float32)
    inputs, settings = CASES[name](source)
    leaves = [Tensor(x, requires_grad=True) for x in inputs]
    output = OPERATIONS[name](*leaves, **settings)
    seed = source.array(*output.shape)
    freeze(*inputs, output.data, seed)
    found = gradients(output, leaves, seed)
    assert [(g.shape, g.dtype) for g in found] == [(x.shape, x.dtype) for x in inputs]
    for index, gradient in enumerate(found):
        others = [*inputs, output.data, seed, *found[:index]]
        assert not any(np.shares_memory(gradient, other) for other in others)


def freeze(*values):
    for value in values:
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
