"""Each kernel in float32 against its definition in float64, at shapes that are not the paper's."""

import multiprocessing
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soundmhpe.autograd import Tensor, gradients, ops, runtime
from soundmhpe.autograd.ops.matching import match
from soundmhpe.autograd.optimiser import AdamWSettings, adamw
from soundmhpe.kernels.cpu import adamw as adamw_kernel
from soundmhpe.kernels.cpu import blas, buffers, cpu_backend, simd, threads
from soundmhpe.kernels.cpu.jit import helper
from soundmhpe.kernels.cpu.product import product

CPU = cpu_backend()
seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(autouse=True, scope="module")
def poisoned_buffers():
    """Every buffer starts as NaN, so an output that is not written cannot pass."""
    original = buffers._Owner.__init__

    def poisoning(self, free, block, shape):
        block[0].fill(0xFF)
        original(self, free, block, shape)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffers._Owner, "__init__", poisoning)
        yield


@pytest.fixture(autouse=True, scope="module")
def several_threads():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "THREADS", 3)
        patch.setattr(adamw_kernel, "PASS_OVERHEAD", 100)
        yield


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.dtype == np.float32 and actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * max(np.abs(expected).max(), 1)


def assert_stands_in(operation, arrays, random, zero_rows=0.0, **options):
    assert CPU.implementation(operation.definition) is not operation.definition
    arrays = [array.astype(np.float32) for array in arrays]
    exact = [Tensor(array.astype(np.float64), requires_grad=True) for array in arrays]
    fast = [Tensor(array.copy(), CPU, requires_grad=True) for array in arrays]
    expected, actual = operation(*exact, **options), operation(*fast, **options)
    assert_close(actual.data, expected.data)

    dy = random.standard_normal(expected.shape, np.float32)
    dy[random.random(dy.shape[:-1]) < zero_rows] = 0
    given_dy = dy.copy()
    pairs = zip(gradients(actual, fast, given_dy), gradients(expected, exact, dy), strict=True)
    for ours, definitions in pairs:
        assert_close(ours, definitions, 1e-4 if operation is ops.log_mel else 2e-5)
    assert np.array_equal(given_dy, dy)
    assert all(np.array_equal(t.data, a) for t, a in zip(fast, arrays, strict=True))


zero_rows = st.sampled_from([0.0, 0.7, 1.0])


@settings(max_examples=100)
@given(seeds, st.sampled_from(["self", "cross", "shared"]), st.booleans(), zero_rows)
def test_attention(seed, kind, others, zero_rows):
    random = np.random.default_rng(seed)
    windows, heads, groups = random.integers(1, 4), random.integers(1, 4), random.integers(2, 6)
    width = int(heads * random.choice([1, 5, 8, 16, 20, 32, 48]))
    keys = random.permutation([*range(groups), *random.integers(0, groups, random.integers(90))])
    queries = keys if kind == "self" else random.integers(0, groups, random.integers(1, 50))
    shapes = [(windows, len(keys), 3 * width)]
    if kind != "self":
        shapes = [
            (1 if kind == "shared" else windows, len(queries), width),
            (windows, len(keys), 2 * width),
        ]
    arrays = [random.standard_normal(shape) for shape in shapes]
    grouping = ops.Grouping(queries, keys, others)
    assert_stands_in(ops.attention, arrays, random, zero_rows, grouping=grouping, heads=int(heads))


@pytest.mark.parametrize("others", [False, True])
def test_attention_with_rows_of_a_kilobyte(others):
    random, groups = np.random.default_rng(0), np.arange(256) % 3 * others
    arrays, grouping = [random.standard_normal((2, 256, 120))], ops.Grouping(groups, groups, others)
    assert_stands_in(ops.attention, arrays, random, grouping=grouping, heads=2)


def test_attention_survives_large_scores_and_passes_on_nan():
    qkv = np.random.default_rng(0).standard_normal((1, 20, 24), np.float32) * 100
    options = {"grouping": ops.Grouping.everything(20, 20), "heads": 1}
    expected = ops.attention(Tensor(qkv.astype(float)), **options).data
    assert_close(ops.attention(Tensor(qkv, CPU), **options).data, expected)
    qkv[0, 3, 8] = np.nan  # one key
    assert np.isnan(ops.attention(Tensor(qkv, CPU), **options).data).all()


@given(seeds, st.booleans(), zero_rows)
def test_linear(seed, relu, zero_rows):
    random = np.random.default_rng(seed)
    windows, rows, inputs, outputs = random.integers(1, [4, 30, 70, 70])
    shapes = (windows, rows, inputs), (outputs, inputs), (outputs,)
    arrays = [random.standard_normal(shape) for shape in shapes]
    assert_stands_in(ops.linear, arrays, random, zero_rows, relu=relu)


@settings(max_examples=150)
@given(seeds, st.sampled_from(["", "a", "b", "ab"]), st.sampled_from([None, "row", "all", "out"]))
def test_product(seed, turn, plus):
    random = np.random.default_rng(seed)
    rows, inner, columns = (
        random.choice(sizes)
        for sizes in ([0, 1, 7, 60, 131], [0, 1, 5, 32, 272, 530], [1, 37, 64, 128, 192])
    )
    a, b, before = (
        random.standard_normal(shape, np.float32)
        for shape in ((rows, inner), (inner, columns), (rows, columns))
    )
    out = before.copy() if plus == "out" else np.full_like(before, np.nan)
    added = {None: None, "row": before[:1], "all": before, "out": out}[plus]
    relu = plus in ("row", "all") and seed % 2 == 0
    expected = (a.astype(float) @ b + (0 if added is None else added)).clip(0 if relu else None)
    factors = (x.T.copy() if name in turn else x for name, x in (("a", a), ("b", b)))
    with pytest.MonkeyPatch.context() as patch, blas.one_thread():
        patch.setattr(blas, "FAST_WHEN_SMALL", seed % 3 > 0)
        product(*factors, out, added, transpose=turn, relu=relu)
    np.testing.assert_allclose(out, expected, rtol=0, atol=2e-4)


def test_linear_takes_any_strides_on_axes_of_one():
    x, weight = np.arange(5, dtype="f4")[:, None], np.array([2, 3], "f4")[:, None]
    y = ops.linear(*(Tensor(array, CPU) for array in (x, weight, np.zeros(2, "f4"))))
    assert np.array_equal(y.data, x * weight.T)


def test_relu_passes_on_nan():
    x = np.array([[np.nan]], "f4")
    inputs = (Tensor(array, CPU) for array in (x, np.ones((21, 1), "f4"), np.zeros(21, "f4")))
    assert np.isnan(ops.linear(*inputs, relu=True).data).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_gather(dtype):
    gather, rows = CPU.implementation(runtime.gather), np.arange(120, dtype=dtype).reshape(20, 2, 3)
    assert gather is not runtime.gather
    for source in (rows, rows[:, ::-1]):
        windows = gather(source, np.array([16, 0, 3]), 4)
        assert np.array_equal(windows, [source[16:], source[:4], source[3:7]])
        with pytest.raises(IndexError):
            gather(source, np.array([0, 17]), 4)
    assert rows.flags.writeable


@given(seeds, st.sampled_from([None, 0, 1]), st.sampled_from([1e-5, 0.1]))
def test_add_layer_norm(seed, shared, epsilon):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers([1, 1, 3], [4, 20, 150]))
    arrays = [random.standard_normal(s) + 3 for s in (shape, shape, shape[-1], shape[-1])]
    if shared is not None:
        arrays[shared] = arrays[shared][:1]
    assert_stands_in(ops.add_layer_norm, arrays, random, epsilon=epsilon)


@given(seeds, st.integers(1, 2))
def test_standardise(seed, axes):
    random = np.random.default_rng(seed)
    x = random.standard_normal(random.integers(1, [4, 5, 70]))
    mean, deviation = random.uniform(0.5, 2, (2, *x.shape[-axes:])).astype(np.float32)
    assert_stands_in(ops.standardise, [x], random, mean=mean, deviation=deviation, dtype="f4")


@given(seeds, st.integers(1, 6))
def test_joint_distance(seed, joints):
    random = np.random.default_rng(seed)
    targets = random.standard_normal((3, 2, 2, 3 * joints), np.float32)
    targets[random.random(targets.shape) < 0.1] = np.nan
    slots = np.array([[2, 0], [-1, 1], [-1, -1]], np.int32)
    settings = {"targets": targets, "slots": slots, "count": np.array(7, np.float32)}
    poses, root = random.standard_normal((3, 3, 2, 3 * joints)), random.integers(joints, size=2)
    assert_stands_in(ops.joint_distance, [poses], random, **settings, root=tuple(root.tolist()))


@given(seeds, st.sampled_from([0.0, 0.3, 0.9]), st.booleans())
def test_dropout(seed, rate, shared):
    random = np.random.default_rng(seed)
    keys = random.integers(2**32, size=3, dtype=np.uint32)
    x = random.standard_normal((1 if shared else 3, *random.integers(1, [4, 70])))
    assert_stands_in(ops.dropout, [x], random, rate=rate, seeds=keys, site=seed % 200)


@given(seeds, st.sampled_from([(), (2,), (2, 3)]))
def test_log_mel(seed, batch):
    random = np.random.default_rng(seed)
    window, mels, channels, frames = map(int, random.integers([200, 1, 1, 1], [3000, 20, 5, 40]))
    window += window % 2 * (seed % 5 > 0)  # odd windows are left to the definition
    scale = ops.MelScale(int(random.choice([1500, 16_000, 48_000])), window, mels)
    audio = random.standard_normal((*batch, channels, frames * window + random.integers(window)))
    assert_stands_in(ops.log_mel, [audio], random, scale=scale)
    silence = ops.log_mel(Tensor(np.zeros((1, window), np.float32), CPU), scale=scale)
    assert silence.data == pytest.approx(np.log(1e-10))


@given(seeds, st.sampled_from([0, np.nan, np.inf]))
def test_match(seed, fault):
    random = np.random.default_rng(seed)
    windows, frames, people, spare, coordinates = random.integers([1, 1, 1, 0, 1], [9, 5, 5, 9, 70])
    poses = random.standard_normal((windows, people + spare, frames, coordinates), np.float32)
    logits = random.standard_normal(poses.shape[:2], np.float32)
    targets = random.standard_normal((windows, frames, people, coordinates), np.float32)
    targets[random.random(targets.shape) < 0.2] = np.nan
    targets.swapaxes(1, 2)[random.random((windows, people)) < 0.3] = np.nan
    assert CPU.implementation(match) is not match
    expected = match(poses.astype(float), logits, targets, 0.5)
    poses[0, 0] += fault
    actual = CPU.implementation(match)(poses, logits, targets, 0.5)
    if fault:  # the broken slot must be chosen, so that the loss shows it
        assert (0 in actual[0]) == (expected[0] >= 0).any()
    assert np.array_equal(actual[bool(fault) :], expected[bool(fault) :])


@given(seeds, st.sampled_from([1e-3, 10.0]), st.sampled_from([1, 7, 5000]))
def test_adamw(seed, magnitude, step):
    random = np.random.default_rng(seed)
    values, gradient, first, second = random.standard_normal((4, random.integers(1, 3000)), "f4")
    results = []
    for update, dtype in ((CPU.implementation(adamw), "f4"), (adamw, "f8")):
        v, g, m, s = (x.astype(dtype) for x in (values, gradient * magnitude, first, second**2))
        schedule, options = np.array([0.1, step]), AdamWSettings(weight_decay=0.3)
        norm = update(v, v, g, m, s, loss=np.array(1.0), schedule=schedule, settings=options)
        results.append((v, m, s, norm))
    assert CPU.implementation(adamw) is not adamw
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, 1e-6)


@pytest.mark.parametrize(("loss", "gradient"), [(np.nan, 1), (1, np.nan), (1, np.inf)])
def test_adamw_changes_nothing_after_a_broken_step(loss, gradient):
    values, gradients, first, second = np.ones((4, 100), np.float32)
    gradients[77] = gradient
    options = {"loss": np.array(loss), "schedule": np.ones(2), "settings": AdamWSettings()}
    CPU.implementation(adamw)(values, values, gradients, first, second, **options)
    assert (values == 1).all() and (first == 1).all() and (second == 1).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking a process with threads
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_still_work_after_a_fork():
    def work():
        assert len(threads.in_parallel(lambda part: part, 100, 1, 1)) == 3

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_exp2():
    from numba import njit

    @helper
    def apply(x):
        for i in range(0, len(x), simd.LANES):
            simd.store(x, i, simd.exp2(simd.load(x, i)))

    x = np.linspace(-79, 0, 2**14, dtype=np.float32)
    x[:2] = -np.inf, np.nan
    y = x.copy()
    njit(lambda y: apply(y))(y)
    assert y[0] == 0 and np.isnan(y[1])
    assert np.abs(y[2:] / np.exp2(x[2:].astype(float)) - 1).max() < 3e-7


def test_a_buffer_is_reused_only_once_its_last_view_has_gone():
    first = buffers.empty(7, 100)
    address, view = first.ctypes.data, first[2:].reshape(-1)
    del first
    other = buffers.empty(7, 100)
    assert other.ctypes.data != address
    del view
    assert buffers.empty(700).ctypes.data == address


def test_wrong_types_and_shapes_are_refused_before_any_kernel_runs():
    x = Tensor(np.zeros((1, 5, 12), np.float32), CPU)
    with pytest.raises(ValueError, match="do not fit"):
        ops.attention(x, grouping=ops.Grouping.everything(6, 6), heads=2)
    with pytest.raises(ValueError, match="does not fit"):
        ops.linear(x, Tensor(np.zeros((3, 11), "f4")), Tensor(np.zeros(3, "f4")))
    with pytest.raises(TypeError, match="float32"):
        ops.linear(x, Tensor(np.zeros((3, 12))), Tensor(np.zeros(3)))
