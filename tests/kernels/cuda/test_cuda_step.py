"""Whole steps, recorded and replayed."""

import gc
import inspect
import tracemalloc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from emulator import emulated_backend
from emulator.checks import assert_passed

from soundmhpe.autograd import Tensor, ops, runtime
from soundmhpe.refimpl.layout import AMP_LAYOUT
from soundmhpe.refimpl.model.config import ModelConfig
from soundmhpe.refimpl.selftest.findings import fetch, normal
from soundmhpe.refimpl.selftest.steps import compare_prediction, compare_training
from soundmhpe.refimpl.selftest.training import SMALL_CONFIG, SMALL_LAYOUT, Training, random_data

BATCHES = [([0, 30, 12], 1e-3), ([32, 2, 20], 3e-3), ([8, 8, 26], 0.0), ([16, 4, 28], 2e-3)]


def streaming(backend):
    return replace(backend, kernels={**backend.kernels, runtime.fits: lambda size: False})


@pytest.mark.parametrize(("resident", "dropout"), [(True, 0), (False, 0.2)])
def test_a_step_and_its_replays_match_the_reference(backend, resident, dropout):
    backend = backend if resident else streaming(backend)
    assert Training(backend).feed.resident == resident
    assert_passed(
        compare_training(backend, replace(SMALL_CONFIG, dropout=dropout), SMALL_LAYOUT, BATCHES)
    )


@pytest.mark.slow
def test_a_step_at_the_papers_size(backend):
    assert_passed(compare_training(backend, ModelConfig(), AMP_LAYOUT, [([0, 16], 1e-4)]))


def test_replays_give_the_same_bits_as_plain_calls(bf16):
    """The emulator replays in any order that the graph allows, so a missing edge shows here."""
    unrecorded = replace(bf16, kernels={**bf16.kernels, runtime.record: runtime.record})
    replayed, plain = Training(bf16), Training(unrecorded)
    step = plain.recorded
    plain.recorded = lambda *host: step(*map(bf16.array, host))
    losses = [[run.step(*batch)[0] for batch in BATCHES] for run in (replayed, plain)]
    assert np.array_equal(replayed.state(), plain.state())
    assert np.array_equal(*([fetch(bf16, loss) for loss in run] for run in losses))


@pytest.mark.parametrize("broken", [np.nan, np.inf])
def test_a_broken_batch_changes_no_weight(backend, broken):
    data = random_data(SMALL_LAYOUT)
    data.features[0][31, 1, 2] = broken
    run = Training(backend, data=data)
    run.step([10, 12])
    before = run.state()
    loss, _ = run.step([10, 30])
    assert not np.isfinite(fetch(backend, loss))
    assert np.array_equal(run.state(), before)
    loss, _ = run.step([10, 12])
    assert np.isfinite(fetch(backend, loss)) and not np.array_equal(run.state(), before)


def test_prediction_from_audio_follows_the_audio_and_the_weights(backend):
    assert_passed(compare_prediction(backend, SMALL_CONFIG, SMALL_LAYOUT, 2))


def doubling(backend):
    return backend.implementation(runtime.record)(
        lambda x: (ops.scale(Tensor(x, backend), by=2).data,)
    )


def test_a_recorded_step_refuses_other_shapes_and_types(float32):
    step, x = doubling(float32), normal((3, 4), np.float32)
    step(x)
    for other in (x[:2], x.T, x.astype(np.float64)):
        with pytest.raises(ValueError, match=r"recorded for \[\(\(3, 4\)"):
            step(other)


def test_a_caller_may_reuse_its_input_and_keep_the_outputs(float32):
    step, x = doubling(float32), np.zeros((4, 6), np.float32)[:, ::2]
    outputs = []
    for number in range(30):
        x[...] = number
        outputs += step(x)
    assert [fetch(float32, output).mean() for output in outputs] == list(range(0, 60, 2))


def test_a_graph_holds_the_arrays_that_it_reads_and_no_longer(float32):
    class Owner:
        array = float32.array(np.ones(4, np.float32))

    owners, device = [Owner()], float32.gpu.device
    alive = weakref.ref(owners[0])

    def step():
        borrowed = device.view(device.address(Owner.array), (4,), Owner.array.dtype, owners.pop())
        return (ops.scale(Tensor(borrowed, float32), by=2).data,)

    recorded = float32.implementation(runtime.record)(step)
    recorded()
    gc.collect()
    assert alive()
    del recorded
    assert not alive()


def test_a_failed_recording_can_be_followed_by_another(float32):
    step = doubling(float32)
    with pytest.raises(TypeError):
        step(np.ones(4))
    assert fetch(float32, *step(np.ones(4, np.float32))).tolist() == [2] * 4


def test_data_stays_on_the_device_only_if_steps_have_room():
    fits = emulated_backend("float32", free_memory=16 << 30).implementation(runtime.fits)
    assert fits(11 << 30) and not fits(13 << 30)


def test_a_memory_map_is_uploaded_in_pieces(tmp_path):
    backend = emulated_backend("float32")
    mapped = np.memmap(tmp_path / "features", np.float32, "w+", shape=(30_001, 1000))
    mapped[::1000] = normal((31, 1000), np.float32)
    tracemalloc.start()
    uploaded = backend.array(mapped)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < mapped.nbytes / 3
    assert np.array_equal(uploaded, mapped)


def test_a_kernel_takes_its_definitions_arguments():
    kernels = emulated_backend("bf16").kernels
    for definition, kernel in kernels.items():
        names = [list(inspect.signature(f).parameters) for f in (definition, kernel)]
        assert names[0] == names[1]
