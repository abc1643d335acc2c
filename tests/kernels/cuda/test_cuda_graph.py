"""The shape and the memory of a graph, and what its kernels compile to. Nothing is computed."""

import re
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
from emulator import dry_backend, require

from soundmhpe.autograd import Tensor, ops
from soundmhpe.autograd.tape import accumulate
from soundmhpe.refimpl.layout import AMP_LAYOUT
from soundmhpe.refimpl.model.config import ModelConfig
from soundmhpe.refimpl.model.inference import Predictor
from soundmhpe.refimpl.model.network import SoundMHPE
from soundmhpe.refimpl.selftest.baselines import BASELINE_LAYOUT, BASELINES
from soundmhpe.refimpl.selftest.training import SMALL_CONFIG, SMALL_LAYOUT, Training, random_data


@cache
def paper_step(precision, greedy=False):
    """The backend after a step at batch 32, and that step's trace."""
    backend = dry_backend(precision)
    backend.gpu.device.cublaslt.greedy = greedy
    run = Training(backend, ModelConfig(), random_data(AMP_LAYOUT))
    run.step([0] * 32)
    return backend, backend.gpu.traces[0]


def longest_chain(waits_for):
    lengths = []
    for earlier in waits_for:
        lengths.append(1 + max((lengths[index] for index in earlier), default=0))
    return max(lengths)


def test_the_papers_step_needs_no_more_launches_or_memory():
    _, trace = paper_step("bf16")
    assert 0 < len(trace.launches) <= 301 and longest_chain(trace.dependencies()) <= 132
    assert sum(block.size for block in trace.arena.blocks) < 320 << 20


def test_workspaces_are_bounded_if_cublaslt_takes_all_that_it_may():
    _, trace = paper_step.__wrapped__("bf16", greedy=True)
    assert 320 << 20 < sum(block.size for block in trace.arena.blocks) < 440 << 20


def test_one_windows_prediction_needs_no_more_launches():
    backend = dry_backend("bf16")
    Predictor.from_audio(SoundMHPE(backend=backend))(np.zeros((1, 4, 57_600), np.float32))
    (trace,) = backend.gpu.traces
    assert 0 < len(trace.launches) <= 88 and longest_chain(trace.dependencies()) <= 64


def test_a_long_sum_is_done_in_pieces():
    backend = dry_backend("float32")
    for rows, launches in [(32 * 168, 1), (256 * 168, 2)]:
        with backend.gpu.tracing() as trace:
            part = backend.xp.zeros((rows, 8), np.float32)
            backend.implementation(accumulate)(None, part, (8,), False)
        assert len(trace.launches) == launches


def test_no_edge_is_implied_by_the_others():
    ancestors = []
    for earlier in paper_step("bf16")[1].dependencies():
        indirect = set().union(*(ancestors[index] for index in earlier))
        assert not indirect & set(earlier)
        ancestors.append(indirect | set(earlier))


def test_a_block_is_reused_only_after_its_last_view_is_gone_and_it_has_rested():
    gpu = dry_backend("float32").gpu
    from soundmhpe.kernels.cuda.arena import REST

    def address_of_next():
        held.append(gpu.empty((100,), np.float32))
        return gpu.address(held[-1])

    held = []
    with gpu.tracing() as trace:
        first = address_of_next()
        view = held.pop()[10:].reshape(9, 10)
        trace.arena.launches += REST
        assert address_of_next() != first
        del view
        assert address_of_next() != first
        trace.arena.launches += REST
        assert address_of_next() == first


def sources(precision):
    """All that the paper's model needs, a narrow model and an odd one, and other head sizes."""
    backend = dry_backend(precision)
    narrow = replace(SMALL_CONFIG, width=64, heads=4, dropout=0.1)
    odd = replace(SMALL_CONFIG, width=45, heads=3, ffn_width=7, dropout=0.1)
    for config in (narrow, odd):
        run = Training(backend, config)
        run.step([0, 2])
    Predictor.from_audio(run.model)(np.zeros((1, SMALL_LAYOUT.channels, 1600), np.float32))
    for config in BASELINES.values():
        run = Training(backend, config, random_data(BASELINE_LAYOUT))
        run.step([0, 2])
        Predictor.from_audio(run.model)(np.zeros((1, 4, 200 * config.frames_in), np.float32))
    for head in (48, 64, 128):
        qkv = Tensor(backend.xp.zeros((1, 2, 3 * head), backend.dtype), backend)
        ops.attention(qkv, grouping=ops.Grouping.everything(2, 2), heads=1)
    return {*backend.gpu.device.sources, *paper_step(precision)[0].gpu.device.sources}


def assert_compiles_without_spills(source, capability):
    require(find_spec("cuda.bindings"), "cuda-bindings")
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    from soundmhpe.kernels.cuda.nvrtc import compile_source

    try:
        load_nvidia_dynamic_lib("nvrtc")
    except DynamicLibNotFoundError:
        require(False, "NVRTC")
    cubin, log = compile_source(source, capability, report=True)
    assert cubin.startswith(b"\x7fELF") and "warning" not in log
    frames = dict(re.findall(r"Function properties for (\w+)\n.*?(\d+ bytes stack.*)", log))
    clean = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    assert frames == dict.fromkeys(source.kernels, clean), source


def test_the_papers_attention_compiles_for_an_h100():
    (source,) = (s for s in paper_step("bf16")[0].gpu.device.sources if "attention" in s.name)
    assert source.name == "attention_mma"
    assert_compiles_without_spills(source, 90)


@pytest.mark.slow
@pytest.mark.parametrize("capability", [75, 80, 90])
def test_every_kernel_compiles_without_spills(capability):
    needed = sources("float32") | (sources("bf16") if capability >= 80 else set())
    from soundmhpe.kernels.cuda.source import FOLDER

    unused = {path.stem for path in FOLDER.glob("*.cu")} - {source.name for source in needed}
    assert unused == (set() if capability >= 80 else {"attention_mma"})
    for source in needed:
        assert_compiles_without_spills(source, capability)
