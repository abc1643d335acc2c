"""Mutation testing of the engine, the model, the loss and the metrics. It needs Linux."""

import argparse
import json
import os
import sys

from checkout import ROOT, copied
from mutants import mutants_of

RESULTS = ROOT / "build" / "mutants.json"
LEAST_SCORE = 0.95
ENGINE = ("tape", "operators", "gradcheck", "optimiser", "parameters", "runtime")
SUITES = {
    # Without acoustics.py, which belongs to the simulator.
    "autograd/[!a]*.py": tuple(f"tests/autograd/test_{name}.py" for name in ENGINE),
    "autograd/ops/*.py": (
        "tests/autograd",
        *(
            f"tests/refimpl/baselines/test_baseline_parity.py::test_{name}"
            for name in (
                "convolve",
                "leaky_batch_norm",
                "pooling_and_rearranging",
                "focal_error",
                "mel_intensity",
            )
        ),
        "tests/refimpl/plus/test_plus.py::test_joint_distance_by_hand",
    ),
    "refimpl/model/*.py": ("tests/refimpl/model",),
    "refimpl/evaluation/metrics.py": ("tests/refimpl/evaluation",),
    "refimpl/evaluation/pairing.py": ("tests/refimpl/evaluation",),
    "refimpl/evaluation/scores.py": ("tests/refimpl/evaluation",),
}
# Every survivor would pay for these. Leaving a test out can only lower the score.
COSTLY = [
    "tests/refimpl/model/test_properties.py",
    "tests/refimpl/model/test_without_kernels.py::test_a_number_in_a_recorded_step",
    "tests/refimpl/model/test_stated_values.py::test_shapes",
    "tests/refimpl/model/test_stated_values.py::test_training_windows",
    "tests/refimpl/model/test_stated_values.py::test_three_folds",
    "tests/refimpl/model/test_network.py::test_importing_the_model_loads_nothing_heavy",
    "tests/refimpl/model/test_parity.py::test_values_loss_and_all_gradients[paper]",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="files or folders, as paths from the root")
    parser.add_argument(
        "--resume",
        action="store_true",
        help=f"skip the mutants that {RESULTS.relative_to(ROOT)} lists as dead",
    )
    arguments = parser.parse_args()
    resuming = arguments.resume and RESULTS.exists()
    killers = json.loads(RESULTS.read_text("utf-8")) if resuming else {}

    with copied() as root:
        suites = {
            file: tests
            for pattern, tests in SUITES.items()
            for path in sorted(root.glob(pattern))
            if path.name != "__init__.py"  # they only pass names on
            if (file := path.relative_to(root).as_posix()).startswith(tuple(arguments.only) or "")
        }
        mutants = [mutant for file in suites for mutant in mutants_of(root, file)]
        if not mutants:
            parser.error(f"there is nothing to mutate there: the files are {', '.join(SUITES)}")
        living = [mutant for mutant in mutants if not killers.get(mutant.name)]
        try:
            try_all(root, living, suites, killers)
        finally:
            RESULTS.parent.mkdir(exist_ok=True)
            RESULTS.write_text(json.dumps(killers, indent=1), "utf-8")

    survivors = [mutant for mutant in mutants if not killers[mutant.name]]
    for mutant in survivors:
        print(f"{mutant.file}:{mutant.line}\n  - {mutant.old}\n  + {mutant.new}")
    score = 1 - len(survivors) / len(mutants)
    print(f"{len(mutants) - len(survivors)} of {len(mutants)} mutants died: {score:.1%}")
    return score < LEAST_SCORE


def try_all(root, mutants, suites, killers):
    if not mutants:
        return
    # A fork inherits no threads, and the libraries read these as they load.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    import pytest
    from tqdm import tqdm
    from trials import OPTIONS, Trials

    sys.path.insert(0, str(root.parent))
    os.chdir(root)
    tests = sorted({test for mutant in mutants for test in suites[mutant.file]})
    options = [*OPTIONS, "-s", *tests, *(f"--deselect={test}" for test in COSTLY)]
    with tqdm(mutants, unit="mutant", delay=1, mininterval=5) as progress:
        if pytest.main(options, [Trials(root, progress, suites, killers)]):
            sys.exit("the mutants were not all tried")


if __name__ == "__main__":
    sys.exit(main())
