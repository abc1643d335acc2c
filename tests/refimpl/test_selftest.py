"""The self-test passes what is right, fails what is wrong, and says what it did not check."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from emulator import emulated_backend
from emulator.faults import FAULTS

from soundmhpe.autograd import REFERENCE, Operation, ops, runtime
from soundmhpe.autograd.ops.matching import ABSENT, match, matching_costs
from soundmhpe.autograd.optimiser import adamw
from soundmhpe.refimpl import devices
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.layout import AMP_LAYOUT
from soundmhpe.refimpl.model.config import ModelConfig
from soundmhpe.refimpl.selftest import checks as listed
from soundmhpe.refimpl.selftest.checks import checks
from soundmhpe.refimpl.selftest.report import FAILED, PASSED, SKIPPED, judge
from soundmhpe.refimpl.selftest.served_by import DEFINITION
from soundmhpe.refimpl.selftest.training import SMALL_CONFIG, SMALL_LAYOUT, Training, far_from_ties


@cache
def by_name(dtype):
    return {check.name: check for check in checks(dtype)}


def named(backend, name):
    return by_name(backend.dtype)[name]


def verdicts(backend, name):
    return {row.part: row.verdict for row in judge(backend, named(backend, name))}


def with_kernel(definition, kernel):
    return replace(REFERENCE, name="planted", kernels={definition: kernel})


def spoiled_scale(forward=1.0, backward=1.0):
    def scale(x, *, by):
        return x * by * np.float32(forward), lambda dy: (dy * by * np.float32(backward),)

    return with_kernel(ops.scale.definition, scale)


def command(*arguments):
    log = logging.getLogger("soundmhpe")
    level = log.level
    try:
        return main(["selftest", *arguments])
    finally:
        log.setLevel(level)


@pytest.mark.slow
def test_the_cpu_passes(capsys):
    assert command("--device", "cpu") == 0
    table = capsys.readouterr().out
    assert "ok       kernels.cpu.attention" in table and " 0 failed" in table


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_reference_passes_nothing(precision, capsys):
    assert command("--device", "reference", "--precision", precision) == 0
    assert "\n0 passed, 0 failed" in capsys.readouterr().out


def test_a_failure_is_the_exit_status(monkeypatch, capsys):
    backend = spoiled_scale(backward=1.001)
    some = [named(backend, "scale, odd"), named(backend, "add, odd")]
    monkeypatch.setattr(devices, "open_device", lambda *_: backend)
    monkeypatch.setattr(listed, "checks", lambda _: some)
    assert command() == 1
    assert "1 passed, 1 failed, 1 skipped" in capsys.readouterr().out


@pytest.mark.parametrize("fault", [1.0001, np.nan, np.inf])
def test_a_wrong_pass_fails(fault):
    assert verdicts(spoiled_scale(), "scale, odd") == {"forward": PASSED, "backward": PASSED}
    assert verdicts(spoiled_scale(forward=fault), "scale, odd")["forward"] == FAILED
    assert verdicts(spoiled_scale(backward=fault), "scale, odd")["backward"] == FAILED


def test_a_nan_in_any_gradient_fails():
    def add(a, b):
        return a + b, lambda dy: (dy, dy * np.nan)

    assert verdicts(with_kernel(ops.add.definition, add), "add, odd")["backward"] == FAILED


def test_changing_an_input_fails():
    def scale(x, *, by):
        return np.multiply(x, by, out=x), lambda dy: (dy * by,)

    found = verdicts(with_kernel(ops.scale.definition, scale), "scale, odd")
    assert found == {"forward": PASSED, "backward": FAILED}


def test_an_exception_fails_and_is_shown():
    definition = ops.scale.definition
    backend = with_kernel(definition, lambda x, by: 1 / 0)
    (row,) = judge(backend, named(backend, "scale, odd"))
    assert row.verdict == FAILED and "ZeroDivisionError" in row.served_by
    assert ops.scale.definition is definition


def test_work_handed_back_to_the_definition_is_not_passed():
    def scale(x, *, by):
        return x * by, lambda dy: ops.scale.definition(x, by=by)[1](dy)

    backend = with_kernel(ops.scale.definition, scale)
    forward, backward = judge(backend, named(backend, "scale, odd"))
    assert (forward.verdict, backward.verdict, backward.served_by) == (PASSED, SKIPPED, DEFINITION)


@pytest.mark.parametrize(("definition", "name"), [(ops.add.definition, "add"), (match, "match")])
def test_a_definition_given_as_its_own_kernel_is_not_passed(definition, name):
    assert verdicts(with_kernel(definition, definition), f"{name}, odd") == {"": SKIPPED}


def test_a_dearer_matching_fails():
    def backwards(poses, logits, targets, weight):
        return match(poses[:, ::-1], logits, targets, weight)

    assert verdicts(with_kernel(match, backwards), "match, odd") == {"cost": FAILED}


def test_a_frozen_learning_rate_fails_only_the_update():
    def frozen(*buffers, schedule, **others):
        return adamw(*buffers, schedule=np.array([1e-4, schedule[1]]) * (schedule > 0), **others)

    found = verdicts(with_kernel(adamw, frozen), "training, odd")
    assert [part for part, verdict in found.items() if verdict != PASSED] == ["update"]


def test_a_replay_of_stale_inputs_fails():
    def record(step):
        seen = []
        return lambda *inputs: seen.append(inputs) or step(*seen[0])

    backend = with_kernel(runtime.record, record)
    assert verdicts(backend, "training, odd")["gradient"] == FAILED
    assert verdicts(backend, "prediction, odd")["poses"] == FAILED


def test_a_last_bit_that_differs_between_calls_fails():
    factors = iter([1 + 2**-22])

    def scale(x, *, by):
        return x * by, lambda dy: (dy * by * next(factors, 1),)

    found = verdicts(with_kernel(ops.scale.definition, scale), "training, odd")
    assert [part for part, verdict in found.items() if verdict != PASSED] == ["same bits again"]


@pytest.mark.parametrize("model", [(SMALL_CONFIG, SMALL_LAYOUT), (ModelConfig(), AMP_LAYOUT)])
def test_rounding_decides_no_branch_of_the_training_check(model):
    margins = {"ReLU": [], "match": []}

    def linear(x, weight, bias, *, relu=False):
        if relu:
            margins["ReLU"].append(np.abs(x @ weight.T + bias).min())
        return ops.linear.definition(x, weight, bias, relu=relu)

    def noted_match(*problem):
        slots = match(*problem)
        costs = np.sort(matching_costs(*problem)[slots != ABSENT])
        margins["match"].append(np.min(costs[:, 1] - costs[:, 0]))
        return slots

    weights, data = far_from_ties(*model)
    backend = replace(REFERENCE, kernels={ops.linear.definition: linear, match: noted_match})
    run = Training(backend, model[0], data)
    run.model.parameters.load(weights)
    run.step([0, 16])
    assert min(margins["ReLU"]) > 0.05 and min(margins["match"]) > 0.1


def test_every_kernel_of_the_gpu_has_a_check():
    backend = emulated_backend("bf16")
    subjects = {check.subject for check in by_name(backend.dtype).values()}
    covered = {s.definition if isinstance(s, Operation) else s for s in subjects}
    left = {definition.__name__ for definition in backend.kernels.keys() - covered}
    without_arithmetic = {"reshape", "to_host", "fits", "record", "sum_shards"}
    assert left == without_arithmetic | {"full", "accumulate"}  # every backward pass uses these


@pytest.mark.parametrize(
    ("name", "served_by"),
    [
        ("attention, odd, shared", "attention_mma.cu"),
        ("attention, odd head size", "attention_general.cu"),
        ("linear, odd", "cuBLASLt"),
    ],
)
def test_the_gpu_says_which_path_it_took(name, served_by):
    backend = emulated_backend("bf16")
    forward, backward = judge(backend, named(backend, name))
    assert (forward.verdict, backward.verdict, forward.served_by) == (PASSED, PASSED, served_by)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_the_emulated_gpu_passes_at_odd_shapes(precision):
    backend = emulated_backend(precision)
    rows = [row for c in checks(backend.dtype) if "odd" in c.name for row in judge(backend, c)]
    assert rows and [row for row in rows if row.verdict != PASSED] == []


@pytest.mark.slow
def test_an_unwritten_output_fails_though_fresh_memory_is_zero():
    right, wrong, _ = FAULTS["unwritten output"]
    backend = emulated_backend("bf16", edit=lambda text: text.replace(right, wrong))
    xp = backend.gpu.device.xp
    backend.gpu.device.xp = type(xp)(**vars(xp) | {"empty": xp.zeros})
    assert verdicts(backend, "attention, odd, shared") == {"forward": PASSED, "backward": FAILED}
