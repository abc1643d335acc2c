"""The benchmark from end to end, at sizes too small to say anything about speed."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import measure
import pytest
from contender import OURS, PYTORCH, Contender, Failure
from rows import gpu_rows
from workload import PLAIN, Workload

from soundmhpe.refimpl.model.config import ModelConfig

pytest.importorskip("torch")

WORKLOAD = Workload("reference", "float32", ModelConfig(width=16, ffn_width=8), windows=2)
ROWS = gpu_rows(WORKLOAD)


@pytest.mark.slow
def test_the_command_prints_a_table_and_writes_json(tmp_path):
    options = "--width 16 --batch 2 --threads 1 --rounds 2 --modes shared --only step memory"
    script = Path(measure.__file__).with_name("compare.py")
    command = [sys.executable, script, *options.split(), "--json", "out.json"]
    assert "| training step, batch 2 |" in subprocess.check_output(command, cwd=tmp_path, text=True)
    lines = json.loads((tmp_path / "out.json").read_text())["lines"]
    assert [len(line["ratios"]) for line in lines] == [2, 2, 2, 1]


@pytest.mark.slow
def test_a_peer_with_other_numbers_is_not_timed():
    other = replace(WORKLOAD, config=replace(WORKLOAD.config, heads=4))
    with Contender(OURS, "step", other, PLAIN) as ours, pytest.raises(Failure, match="differs"):
        measure.checked(PYTORCH, ROWS["step"], ours, PLAIN)


@pytest.mark.slow
def test_a_crash_is_reported_and_gives_no_line():
    bench = measure.Bench([], rounds=1)
    assert bench.measure(replace(ROWS["step"], job="no such job")) == []
    assert "no such job" in bench.failures[0]
