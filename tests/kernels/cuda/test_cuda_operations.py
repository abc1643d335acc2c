"""Arithmetic, rearrangement, layers and the spectrogram, each against its definition."""

import logging

import numpy as np
import pytest
from emulator import emulated_backend
from emulator.checks import assert_close, assert_passed, check
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from soundmhpe.autograd import Tensor, backward, ops, runtime
from soundmhpe.autograd.runtime import gather
from soundmhpe.refimpl.selftest.findings import fetch, normal
from soundmhpe.refimpl.selftest.operations import LOG_MEL_TOLERANCE, TOLERANCE, standardise
from soundmhpe.refimpl.selftest.routines import compare_exactly

# Multiples of 8 are moved in packs, and all other lengths one by one.
lengths = st.sampled_from([1, 2, 3, 8, 16, 21, 40])
shapes = st.lists(lengths, min_size=1, max_size=3).map(tuple)
broadcastable = mutually_broadcastable_shapes(num_shapes=2, max_dims=5, max_side=4)


@pytest.mark.parametrize("operation", [ops.add, ops.multiply], ids=["add", "multiply"])
@given(pair=broadcastable.map(lambda found: found.input_shapes))
@example(pair=((5, 1, 16), (3, 16)))
@example(pair=((2, 1, 3, 1, 8), (4, 1, 2, 1)))
@example(pair=((1100, 24), (24,)))
@example(pair=((2, 8200, 3), (2, 1, 3)))
def test_broadcast_arithmetic(backend, operation, pair):
    check(backend, operation, normal(pair[0], backend.dtype), normal(pair[1], backend.dtype, 2))


@given(shape=shapes)
def test_scale_total_and_reshape(backend, shape):
    x = normal(shape, backend.dtype)
    check(backend, ops.scale, x, by=-1.7)
    check(backend, ops.total, x)
    check(backend, ops.reshape, x, shape=(1, -1))


@given(shape=shapes, axis=st.integers(-3, 2), start=st.integers(-3, 3), stop=st.integers(-2, 50))
def test_select(backend, shape, axis, start, stop):
    check(backend, ops.select, normal(shape, backend.dtype), axis=axis, start=start, stop=stop)


@given(shape=shapes, sizes=st.lists(lengths, min_size=1, max_size=7), data=st.data())
def test_concatenate(backend, shape, sizes, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    parts = [
        normal((*shape[:axis], size, *shape[axis + 1 :]), backend.dtype, seed)
        for seed, size in enumerate(sizes)
    ]
    check(backend, ops.concatenate, *parts, axis=axis - len(shape))


@given(shape=shapes, count=st.integers(1, 9))
def test_gather(float32, shape, count):
    rows, first = normal((9, *shape), np.float32), np.array([9 - count, 0, (9 - count) // 2])
    assert_passed(compare_exactly(float32, gather, rows, first, count))


def test_a_window_beyond_the_data_is_nan(float32):
    rows, first = float32.array(np.ones((5, 4), np.float32)), float32.array([-1, 3, 4, 2**40])
    windows = fetch(float32, float32.implementation(runtime.gather)(rows, first, 2))
    assert np.isnan(windows).all((1, 2)).tolist() == [True, False, True, True]


@given(shape=shapes)
def test_standardise(backend, shape):
    mean, deviation = normal(shape, np.float32, 2), 1 + normal(shape, np.float32, 3) ** 2
    check(backend, standardise, normal((3, *shape), np.float32), mean=mean, deviation=deviation)


def linear_inputs(dtype, rows, inputs, outputs):
    shapes = [(*rows, inputs), (outputs, inputs), (outputs,)]
    return [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@given(rows=st.tuples(lengths, lengths), inputs=lengths, outputs=lengths, relu=st.booleans())
@example(rows=(3, 5), inputs=136, outputs=63, relu=False)
@example(rows=(7, 21), inputs=136, outputs=1, relu=True)
def test_linear(backend, rows, inputs, outputs, relu):
    check(backend, ops.linear, *linear_inputs(backend.dtype, rows, inputs, outputs), relu=relu)


def used_twice(x, weight, bias):
    x = ops.scale(x, by=0.5)
    return ops.add(ops.linear(x, weight, bias, relu=True), ops.add(ops.linear(x, weight, bias), x))


def test_a_product_is_added_to_the_gradients_before_it(float32):
    check(float32, used_twice, *linear_inputs(np.float32, (2, 9), 24, 24))


@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_a_product_that_cublaslt_refuses_takes_the_general_path(precision, caplog):
    backend = emulated_backend(precision, free_memory=1 << 30)
    backend.gpu.device.cublaslt.has_algorithms = False
    with caplog.at_level(logging.INFO, "soundmhpe"):
        check(backend, ops.linear, *linear_inputs(backend.dtype, (2, 35), 67, 18), relu=True)
    assert "cannot multiply (70, 67) by (67, 18): it takes the general path" in caplog.text


def test_an_unwanted_gradient_is_not_computed(float32):
    x, weight, bias = map(float32.array, linear_inputs(np.float32, (4,), 8, 8))
    leaf = Tensor(weight, float32, requires_grad=True)
    y = ops.linear(Tensor(x, float32), leaf, Tensor(bias, float32))
    into, seed = {leaf: float32.xp.zeros_like(weight)}, float32.array(normal((4, 8), np.float32))
    with float32.gpu.tracing() as trace:
        backward(y, into, seed)
    assert [launch.name for launch in trace.launches] == ["cuBLASLt"]


@given(shape=shapes, shared=st.booleans(), rate=st.floats(0, 0.9), site=st.integers(0, 2**31))
def test_dropout_has_the_definitions_mask(backend, shape, shared, rate, site):
    seeds = np.array([0, 2**32 - 1, 77], np.uint32)
    x = normal((1 if shared else 3, *shape), backend.dtype)
    check(backend, ops.dropout, x, rate=rate, seeds=seeds, site=site)


@given(
    windows=st.integers(1, 3),
    tokens=st.integers(1, 19),
    width=st.sampled_from([7, 32, 45, 264]),
    shared=st.booleans(),
)
@example(windows=2, tokens=8500, width=7, shared=True)
def test_add_layer_norm(backend, windows, tokens, width, shared):
    shapes = [
        (1 if shared else windows, tokens, width),
        (windows, tokens, width),
        (width,),
        (width,),
    ]
    x, *others = (normal(shape, backend.dtype, seed) for seed, shape in enumerate(shapes))
    check(backend, ops.add_layer_norm, (x + 3).astype(x.dtype), *others, epsilon=0.01)


@given(
    clips=st.sampled_from([(), (2,), (2, 1)]),
    channels=st.integers(1, 3),
    window=st.sampled_from([33, 64, 150, 600]),
    frames=st.integers(1, 4),
    extra=st.sampled_from([0, 5, 8]),
    mels=st.integers(1, 20),
)
@example(clips=(), channels=2, window=2400, frames=2, extra=0, mels=128)
def test_log_mel(float32, clips, channels, window, frames, extra, mels):
    audio = normal((*clips, channels, frames * window + extra), np.float32)
    check(
        float32,
        ops.log_mel,
        audio,
        scale=ops.MelScale(48_000, window, mels),
        tolerance=LOG_MEL_TOLERANCE,
    )


def test_audio_shorter_than_a_window_has_no_frames(float32):
    audio = Tensor(float32.array(normal((2, 60), np.float32)), float32)
    assert ops.log_mel(audio, scale=ops.MelScale(8000, 64, 5)).shape == (0, 2, 5)


def test_an_unaligned_view_is_moved_one_by_one(backend):
    host = normal((17,), backend.dtype)
    y = ops.scale(Tensor(backend.array(host)[1:], backend), by=3)
    expected = 3 * host[1:].astype(float)
    assert_close(fetch(backend, y.data), expected, TOLERANCE[backend.dtype.name])


def test_what_a_kernel_would_misread_is_refused(float32):
    host = np.ones((4, 8), np.float32)
    x = float32.array(host)
    with pytest.raises(ValueError, match="contiguous"):
        ops.scale(Tensor(x[:, ::2], float32), by=2)
    with pytest.raises(TypeError, match="host array"):
        ops.scale(Tensor(host, float32), by=2)
    with pytest.raises(TypeError, match="bf16 or float32, not float64"):
        ops.scale(Tensor(float32.array(host, np.float64), float32), by=2)
    with pytest.raises(TypeError, match="first as int64, not int32"):
        float32.implementation(runtime.gather)(x, float32.array([0], np.int32), 1)
    with pytest.raises(ValueError, match="too large"):
        float32.implementation(runtime.full)((2**16, 2**15), 0, x.dtype)


@pytest.mark.parametrize(
    ("operation", "shapes", "settings"),
    [
        (ops.linear, [(4, 8), (3, 7), (3,)], {}),
        (ops.linear, [(4, 8), (3, 8), (2,)], {}),
        (ops.concatenate, [(4, 8), (4, 7)], {"axis": 0}),
        (ops.add_layer_norm, [(2, 8), (3, 8), (8,), (8,)], {"epsilon": 1}),
        (ops.add_layer_norm, [(3, 8), (3, 8), (7,), (8,)], {"epsilon": 1}),
        (ops.attention, [(1, 3, 12)], {"grouping": ops.Grouping.everything(4, 4), "heads": 2}),
    ],
)
def test_shapes_that_do_not_fit_are_refused(float32, operation, shapes, settings):
    inputs = [Tensor(float32.array(normal(shape, np.float32)), float32) for shape in shapes]
    with pytest.raises(ValueError, match=r"\(\d"):
        operation(*inputs, **settings)
