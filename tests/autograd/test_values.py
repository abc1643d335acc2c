"""The values of the layers and of attention, against PyTorch or a worked example."""

import numpy as np
import pytest

from soundmhpe.autograd import Tensor, gradients, ops
from soundmhpe.autograd.ops.rearranging import top_k


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape) for shape in shapes]


def assert_close(ours, theirs):
    assert ours.data == pytest.approx(theirs.numpy(), rel=0, abs=1e-12)


def test_arithmetic_and_rearrangement():
    x, row = Tensor(np.array([[1.0, 2, 3], [4, 5, 6]])), Tensor(np.array([1.0, 0, -1]))
    assert ops.add(x, row).data.tolist() == [[2, 2, 2], [5, 5, 5]]
    assert ops.multiply(x, row).data.tolist() == [[1, 0, -3], [4, 0, -6]]
    assert ops.total(ops.scale(x, by=2)).data == 42
    assert ops.reshape(x, shape=(3, -1)).data.tolist() == [[1, 2], [3, 4], [5, 6]]
    middle = ops.select(x, axis=-1, start=1, stop=2)
    assert ops.concatenate(middle, x, axis=1).data.tolist() == [[2, 1, 2, 3], [5, 4, 5, 6]]


def test_standardise_casts_the_result_but_not_the_gradient():
    x = Tensor(np.array([[1.0, 8.0]]), requires_grad=True)
    units = {"mean": np.array([3.0, 4.0]), "deviation": np.array([2.0, 0.5])}
    y = ops.standardise(x, **units, dtype=np.dtype(np.float32))
    assert (y.data.tolist(), y.data.dtype) == ([[-1, 8]], np.float32)
    (gradient,) = gradients(y, [x])
    assert (gradient.tolist(), gradient.dtype) == ([[0.5, 2]], np.float64)


def test_linear(torch):
    arrays = normal((2, 3, 5), (7, 5), 7)
    expected = torch.nn.functional.linear(*map(torch.tensor, arrays))
    assert_close(ops.linear(*map(Tensor, arrays)), expected)
    assert_close(ops.linear(*map(Tensor, arrays), relu=True), expected.relu())


@pytest.mark.parametrize("spread", [1, 1e-3, 0])  # the small ones show where ε goes
def test_add_layer_norm(torch, spread):
    x, branch, gain, bias = normal((1, 3, 5), (2, 3, 5), 5, 5)
    x, branch = x * spread, branch * spread
    summed, *weights = map(torch.tensor, (x + branch, gain, bias))
    assert_close(
        ops.add_layer_norm(*map(Tensor, (x, branch, gain, bias)), epsilon=1e-5),
        torch.nn.functional.layer_norm(summed, (5,), *weights, eps=1e-5),
    )


@pytest.mark.parametrize("others", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_attention(torch, packed, others):
    key_groups = [2, 0, 0, 1, 2, 0, 1]
    query_groups = key_groups if packed else [1, 2, 1, 0, 0]
    q, k, v = normal((2 if packed else 1, len(query_groups), 12), (2, 7, 12), (2, 7, 12))
    arrays = [np.dstack([q, k, v])] if packed else [q, np.dstack([k, v])]
    grouping = ops.Grouping(np.array(query_groups), np.array(key_groups), others)
    mask = torch.tensor([[(a == b) != others for b in key_groups] for a in query_groups])
    heads = [
        torch.tensor(x).expand(2, -1, -1).unflatten(2, (3, 4)).transpose(1, 2) for x in (q, k, v)
    ]
    expected = torch.nn.functional.scaled_dot_product_attention(*heads, mask)
    assert_close(
        ops.attention(*map(Tensor, arrays), grouping=grouping, heads=3),
        expected.transpose(1, 2).flatten(2),
    )


@pytest.mark.parametrize(("others", "expected"), [(False, [2, 2, 10]), (True, [10, 10, 2])])
def test_the_sense_of_a_grouping_with_scores_that_would_overflow(others, expected):
    # The keys of group 1 score far above those of group 0: only a true mask keeps them out.
    qkv = np.array([[[1e3, -1e3, 1], [1e3, -1e3, 3], [1e3, 1e3, 10]]], np.float32)
    groups = np.array([0, 0, 1])
    attended = ops.attention(Tensor(qkv), grouping=ops.Grouping(groups, groups, others), heads=1)
    assert attended.data.ravel().tolist() == expected


@pytest.mark.parametrize(("queries", "others"), [([0, 1], False), ([0, 0], True)])
def test_a_query_with_no_keys_is_refused(queries, others):
    with pytest.raises(ValueError, match="no key"):
        ops.Grouping(np.array(queries), np.array([0, 0]), others)


def test_a_grouping_is_of_a_querys_own_group_by_default_and_can_be_a_key():
    own, everything = ops.Grouping(np.arange(2), np.arange(2)), ops.Grouping.everything(2, 3)
    assert own.allowed.tolist() == [[True, False], [False, True]]
    assert everything.allowed.tolist() == [[True] * 3] * 2
    assert everything.queries.dtype == everything.keys.dtype == int
    assert len({own, everything}) == 2  # the kernels keep a plan for each
    with pytest.raises(AttributeError):
        own.others = True


def test_best_puts_nan_first_and_keeps_ties_in_order():
    scores = np.random.default_rng(0).integers(3, size=(1, 100)).astype(float)
    scores[0, 70] = np.nan
    expected = [70, *(at for score in (2, 1, 0) for at in range(100) if scores[0, at] == score)]
    assert top_k(scores, 100).tolist() == [expected]


def test_max_pool_gives_a_ties_gradient_to_the_first():
    x = Tensor(np.array([2.0, 2.0]), requires_grad=True)
    assert gradients(ops.max_pool(x, axis=0), [x])[0].tolist() == [1, 0]


def test_leaky_batch_norm_notes_moments_that_are_summed_in_float64():
    x, noted = np.full((100_000, 2), [0.1, -1], np.float32), []
    ops.leaky_batch_norm(*map(Tensor, (x, x[0], x[0])), slope=0.5, epsilon=1, observe=noted.append)
    assert np.array_equal(noted, np.float32([[[0.1, -0.5], [0, 0]]]))


def test_leaky_batch_norm_leaks_at_zero_as_pytorch_does():
    x, one = Tensor(np.zeros((1, 1)), requires_grad=True), Tensor(np.ones(1))
    y = ops.leaky_batch_norm(x, one, one, slope=0.25, epsilon=1, fixed=np.zeros((2, 1)))
    assert gradients(y, [x]) == [0.25]


def test_joint_distance_is_of_differences_and_softened_by_a_thousandth():
    truth = np.array([[[[1.0, 2, 3]]]])
    settings = {"targets": truth, "slots": np.array([[0]]), "count": np.array(3.0), "root": (0, 0)}
    found = ops.joint_distance(Tensor(truth + np.array([0.3, 0, 0.4])), **settings).data
    assert found == pytest.approx(0.251**0.5 + 0.001**0.5)
