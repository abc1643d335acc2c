"""Every command and Python block in the README, in docs/ and in the scripts' docstrings.

A page is followed from top to bottom, in a folder of sample files. A command must match one of:

1. the table of commands that are not run, in docs/testing.md;
2. `ELSEWHERE`, which names the script or the test that runs it;
3. `SCALED`, which says how to make it small. A new use of a listed command needs no entry.

In a pattern, `*` stands for anything.
"""

import os
import pkgutil
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from functools import cache
from importlib import import_module
from itertools import takewhile
from pathlib import Path

import lab
import manual
import numpy as np
import pytest
from manual import PAGES, ROOT, SCRIPTS

from soundmhpe.refimpl import cli, open_lab
from soundmhpe.refimpl.crosscheck import make_case
from soundmhpe.refimpl.formats.manifest import read_manifest
from soundmhpe.refimpl.views import animation

COMMANDS = [module.name for module in pkgutil.iter_modules(cli.commands.__path__)]
WIFI = "tests/refimpl/data/test_wifi.py::"
ELSEWHERE = {
    "python3 -m venv .venv": ".ci/run",
    "pip install .": ".ci/install",
    "pip install *": ".ci/run",
    "pytest*": ".ci/run",
    "soundmhpe selftest*": "tests/refimpl/test_selftest.py::test_the_cpu_passes",
    "python tests/support/kill_training.py*": "tests/refimpl/test_faults.py"
    "::test_runs_that_are_killed_or_interrupted_end_as_an_unbroken_one_does",
    "*train_wifi.py DIR --compare": WIFI
    + "test_the_comparison_scores_three_models_on_the_same_frames",
    "*wifi* DIR*": WIFI + "test_the_example_trains_and_the_commands_take_its_checkpoint",
    "python benchmarks/compare.py*": "tests/benchmarks/test_compare.py"
    "::test_the_command_prints_a_table_and_writes_json",
    "python benchmarks/soundcam.py *": "tests/refimpl/simulate/test_real_rooms.py"
    "::test_a_moving_person_changes_the_response_as_in_a_real_room",
    "*/measure_crosscheck.py *": "tests/docs/test_commands.py::test_the_cross_checks_measurements",
}

# Options to add, which override the page's own. The first pattern that matches counts.
TRAINING = "--device cpu --preset quick --steps 1"
ONE_RUN = f"{TRAINING} --variants no-tpd --folds A"
SCALED = {
    "*--help": "",
    "soundmhpe experiments *--tables*": "",
    "soundmhpe experiments *--data *": ONE_RUN,
    "soundmhpe experiments*": f"{ONE_RUN} --minutes 0.06",
    "soundmhpe train *--data *": TRAINING,
    "soundmhpe train*": f"{TRAINING} --minutes 0.06",
    "python examples/train_amp.py *--data *": TRAINING,
    "python examples/train_amp.py*": f"{TRAINING} --minutes 0.06",
    "soundmhpe simulate *": "--minutes 0.06 --take-seconds 1.2",
    "soundmhpe probe*": "--minutes 0.01",
    "soundmhpe predict *": "--device cpu --overwrite",
    "soundmhpe view *": "--device cpu --overwrite",
    "soundmhpe evaluate *": "--device cpu",
    "soundmhpe check *": "",
    "soundmhpe convert *": "",
    "soundmhpe crosscheck *": "",
    **{f"soundmhpe {name}": "--help" for name in COMMANDS},  # one that is only named
    "python examples/crosscheck_torch.py *": "",
    "python examples/walkthrough.py*": "--minutes 0.06 --steps 1",
    "python benchmarks/round_trip.py *": "--device cpu --minutes 0.25",
    "python benchmarks/pairing.py*": "--takes 2",
    "python benchmarks/checking.py*": "--folders 1 --minutes 0",
    "python benchmarks/scaling.py": "",
    "python benchmarks/second_day.py *": "--takes 1",
}
# These take seconds, so each runs only where it is first met, and with smaller constants.
RUN_ONCE = {
    "round_trip": {},
    "pairing": {"SECONDS": (25,)},
    "checking": {},
    "scaling": {"GROWTH": 1},
    "walkthrough": {"TEST_MINUTES": 0.06},
}
# What a page leaves to its reader. The `samples` fixture has the other files.
PLACEHOLDERS = {"FILE": "day1/take1.csv", "NAME": "A-00000", "V": "no-tpd", "F": "B"}
BLOCKS_ELSEWHERE = ["docs/extending.md"]  # test_extending.py
NOT_CODE = ("", "text", "json")
UNRUN_HEADING = "## Commands that are not run\n"


@cache
def unrun_section():
    return manual.read("docs/testing.md").split(UNRUN_HEADING)[1].split("\n## ")[0]


def unrun():
    """Each pattern in that section's table, and its reason."""
    rows = re.findall(r"^\| (`.+`) \|(.*)\|$", unrun_section(), re.M)
    return {pattern: why.strip() for cell, why in rows for pattern in re.findall("`(.+?)`", cell)}


def code_of(source):
    if source in SCRIPTS:
        return manual.usage_of(source)
    return manual.code_in(manual.read(source).replace(unrun_section(), ""))


def first_match(patterns, command):
    regexes = {pattern: re.escape(pattern).replace(r"\*", ".*") for pattern in patterns}
    return next((pattern for pattern in patterns if re.fullmatch(regexes[pattern], command)), None)


def is_run_here(source, code):
    if code.language == "sh":
        return not first_match([*unrun(), *ELSEWHERE], code.text)
    return code.language not in NOT_CODE and source not in BLOCKS_ELSEWHERE


def steps_of(source):
    return [code for code in dict.fromkeys(code_of(source)) if is_run_here(source, code)]


@cache
def commands():
    everything = ((s, code) for s in PAGES + SCRIPTS for code in code_of(s))
    return [(source, code.text) for source, code in everything if code.language == "sh"]


def arguments(command):
    words = takewhile(lambda word: word not in (">", "|"), shlex.split(command))
    return [PLACEHOLDERS.get(word, word) for word in words]


def test_code_is_found_in_blocks_lists_and_sentences():
    page = """Try `soundmhpe check
DIR`, but not `--draft`.
1. Then:
   ```sh
   A=1 .venv/bin/one \\
       --more && two  # and no third
   ```
```python
x = "`pytest`"
```
Last, `python three.py`."""
    assert [text for _, text in manual.code_in(page)] == [
        "soundmhpe check DIR",
        "one --more",
        "two",
        'x = "`pytest`"\n',
        "python three.py",
    ]


def test_every_command_is_run_or_listed():
    known = [*unrun(), *ELSEWHERE, *SCALED]
    unknown = [(source, text) for source, text in commands() if not first_match(known, text)]
    assert not unknown, "add each to a table in this file, or to that in docs/testing.md"


def test_every_block_is_in_a_language_that_is_run():
    for page in set(PAGES) - set(BLOCKS_ELSEWHERE):
        assert {code.language for code in code_of(page)} <= {"sh", "python", "toml", *NOT_CODE}, (
            page
        )


def test_the_lists_hold_nothing_stale():
    for pattern, reason in (unrun() | ELSEWHERE).items():
        assert reason, pattern
        assert any(first_match([pattern], text) for _, text in commands()), f"{pattern} is unused"
    for runner in ELSEWHERE.values():
        file, _, test = runner.partition("::")
        assert test in manual.names_in(ROOT / file) if test else (ROOT / file).exists(), runner


def test_commands_name_files_extras_and_options_that_exist(monkeypatch):
    """Those that are not run here too."""
    for name in COMMANDS:
        monkeypatch.setattr(f"{cli.commands.__name__}.{name}.run", lambda _: 0)
    extras = tomllib.loads(manual.read("pyproject.toml"))["project"]["optional-dependencies"]
    for source, text in commands():
        program, *rest = arguments(text)
        for word in rest:
            if word.startswith(("tests/", "examples/", "benchmarks/")):
                assert any(ROOT.glob(word.partition("::")[0])), (source, text)
            if program == "pip" and word.startswith(".["):
                assert set(word[2:-1].split(",")) <= extras.keys(), (source, text)
        if program == "soundmhpe":
            assert status(cli.main, rest + ["--help"] * (len(rest) == 1)) == 0, (source, text)


def status(function, *inputs):
    try:
        return function(*inputs) or 0
    except SystemExit as stop:
        return stop.code or 0


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(animation, "FRAMES", 1)
        cli.main(["simulate", "DIR", "--minutes", "0.06", "--take-seconds", "1.2"])
        cli.main(["train", "--data", "DIR", *TRAINING.split()])
    for name in ("CHECKPOINT", "checkpoint.npz"):
        shutil.copy(folder / "runs/quick/checkpoint.npz", folder / name)
    for suffix in (".wav", ".npz"):
        shutil.copy(folder / f"DIR/takes/00000{suffix}", folder / f"take{suffix}")
    (folder / "day1").mkdir()
    for number, group in enumerate("AB", 1):
        take = lab.stage(12, late=1.0, subjects=(f"{group}1",), seed=number)
        lab.sound_claps(take, peak=0.5)
        lab.write_recorder([folder / f"day1/ZOOM000{number}.WAV"], take.audio)
        lab.write_motive(folder / f"day1/take{number}.csv", take.poses, names=(f"{group}1",))
    return folder


@pytest.fixture(scope="module")
def already_run():
    return set()


def run_command(command, monkeypatch, already_run):
    program, *rest = arguments(command) + SCALED[first_match(SCALED, command)].split()
    if "--draft" in rest:
        return draft_and_fill_in(rest)
    if program == "soundmhpe":
        return status(cli.main, rest)
    script = ROOT / rest[0]
    if "torch" in script.stem:
        pytest.importorskip("torch")
    monkeypatch.setattr(sys, "argv", rest)
    if script.stem not in RUN_ONCE:
        return status(lambda: runpy.run_path(str(script), run_name="__main__") and 0)
    key = script.stem, "--checkpoint" in rest
    if key in already_run:
        return 0
    already_run.add(key)
    module = import_module(script.stem)
    for name, value in RUN_ONCE[script.stem].items():
        monkeypatch.setattr(module, name, value)
    return status(module.main)


def draft_and_fill_in(words):
    """On the folder that has no manifest yet. The reader then names the groups."""
    result = status(cli.main, ["day1" if word == "DIR" else word for word in words])
    draft = Path("day1/manifest.toml")
    for group in "AB":
        draft.write_text(draft.read_text().replace('group = ""', f'group = "{group}"', 1))
    return result


@pytest.mark.slow
@pytest.mark.parametrize("source", [source for source in PAGES + SCRIPTS if steps_of(source)])
def test_following(source, samples, already_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "reader", copy_function=os.link))
    monkeypatch.setattr(animation, "FRAMES", 1)
    names = {  # what the blocks take for granted
        "np": np,
        "microphone": np.random.default_rng(0).normal(0, 0.1, (30, 4, 1000)),
        "my_log_mel": lambda _: make_case("tiny")["log_mel.0"],
    }
    for language, text in steps_of(source):
        if language == "python":
            exec(text, names)
        elif language == "toml" and "[[take]]" not in text:
            (tmp_path / "lab.toml").write_text(text, "utf-8")
            assert open_lab(tmp_path / "lab.toml") != open_lab("default")
        elif language == "toml":
            (tmp_path / "manifest.toml").write_text(text, "utf-8")
            assert read_manifest(tmp_path).takes
        else:
            assert run_command(text, monkeypatch, already_run) == 0, text


@pytest.mark.slow
def test_the_cross_checks_measurements(monkeypatch, capsys):
    pytest.importorskip("torch")
    import measure_crosscheck as script

    for name in ("CATALOGUED", "UNCATALOGUED"):
        monkeypatch.setattr(script, name, dict([*getattr(script, name).items()][:1]))
    monkeypatch.setattr(script, "TIMED", script.TIMED[:1])
    script.count_faults("float32")
    script.time_comparisons("tiny")
    printed = capsys.readouterr().out
    assert printed.count("1 of 1") == 2 and "passed" in printed
