"""The kernels under AddressSanitizer, and planted faults that show the emulator to notice."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from emulator import emulated_backend
from emulator.build import sanitised_environment
from emulator.faults import FAULTS, OVERRUNS, attend_with

from soundmhpe.refimpl.selftest.training import Training

HERE = Path(__file__).parent
pytestmark = pytest.mark.slow


def run_sanitised(*arguments):
    emulated_backend("bf16")  # skips or fails if it cannot be had
    paths = [str(HERE.parents[1] / "support"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = sanitised_environment() | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, cwd=HERE, capture_output=True, text=True)


def test_every_kernel_stays_within_its_arrays():
    files = [HERE / f"test_cuda_{name}.py" for name in ("operations", "attention", "learning")]
    done = run_sanitised("-m", "pytest", "-xq", "--capture=sys", "-k", "emulated", *files)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[:3000]


def test_the_faults_example_passes_without_them():
    attend_with("", "")


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_noticed(name):
    with pytest.raises((AssertionError, RuntimeError), match=FAULTS[name].symptom):
        attend_with(*FAULTS[name][:2])


@pytest.mark.parametrize("name", OVERRUNS)
def test_a_planted_overrun_is_noticed(name):
    script = f"from emulator.faults import *; attend_with(*OVERRUNS[{name!r}][:2])"
    assert OVERRUNS[name].symptom in run_sanitised("-c", script).stderr


def test_a_missing_edge_is_noticed(monkeypatch):
    backend = emulated_backend("float32")
    from soundmhpe.kernels.cuda import trace

    def state():
        run = Training(backend)
        for starts in ([0, 30], [12, 2]):
            run.step(starts)
        return run.state()

    def ignoring_earlier_readers(launch, other):
        return trace._overlap(launch.reads + launch.writes, other.writes)

    expected = state()
    monkeypatch.setattr(trace.Launch, "conflicts", ignoring_earlier_readers)
    assert not np.array_equal(state(), expected)
