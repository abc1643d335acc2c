"""The plain routines round a step, and the backend that chooses among them."""

import numpy as np
import pytest

from soundmhpe.autograd import REFERENCE, Backend, Tensor, runtime


@pytest.mark.parametrize(("dtype", "master"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8")])
def test_sums_are_kept_in_at_least_float32(dtype, master):
    assert Backend("test", np.dtype(dtype)).master_dtype == master


def test_a_backends_arrays_are_contiguous_and_of_the_type_asked_for():
    array = REFERENCE.array(np.arange(6).reshape(2, 3).T, np.float32)
    assert (array.tolist(), array.dtype) == ([[0, 3], [1, 4], [2, 5]], np.float32)
    assert array.flags.c_contiguous


def test_a_backend_is_fixed_and_can_be_a_key():
    assert len({REFERENCE, Backend("reference", np.dtype(np.float32))}) == 2
    with pytest.raises(AttributeError):
        REFERENCE.name = "other"


def test_a_tensor_is_by_default_a_constant_on_the_float32_reference():
    tensor = Tensor(np.arange(2))
    assert repr(tensor) == "Tensor(array([0, 1]), reference)"
    assert (tensor.backend.dtype, tensor.requires_grad, tensor.inputs) == (np.float32, False, ())


def test_on_the_host_nothing_is_moved_or_recorded():
    array = runtime.full((2, 1), 1.5, np.dtype(np.float16))
    assert (array.tolist(), array.dtype) == ([[1.5], [1.5]], np.float16)
    assert runtime.to_host(array) is array
    assert runtime.record(print) is print
    assert runtime.fits(2**60)


def test_gather():
    rows = np.arange(20).reshape(10, 2)
    assert np.array_equal(runtime.gather(rows, np.array([7, 2]), 3), [rows[7:], rows[2:5]])


def test_shards_cover_the_batch_and_their_sum_starts_from_zero():
    def learn(shard, gradients):
        gradients += np.arange(shard.start, shard.stop).sum()
        return len(range(shard.start, shard.stop))

    (covered,) = runtime.map_shards(lambda shard: (np.arange(shard.start, shard.stop),), 4, 1)
    assert covered.tolist() == [0, 1, 2, 3]
    gradients = np.full(2, np.nan)
    assert runtime.sum_shards(learn, 4, 1, gradients) == 4
    assert gradients.tolist() == [6, 6]
