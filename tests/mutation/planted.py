"""Faults planted one at a time in the CUDA kernels, on the emulator, and in the Numba kernels."""

import argparse
import os
import re
import subprocess
import sys
from typing import NamedTuple

from checkout import ROOT, copied, rewritten


class Fault(NamedTuple):
    file: str  # in kernels/
    kind: str
    right: str
    wrong: str
    test: str  # that should notice: what its file's name ends in, and its own name

    @property
    def test_id(self):
        device, (file, name) = self.file.split("/")[0], self.test.split()
        return f"tests/kernels/{device}/test_{device}_{file}.py::test_{name}"


NORM, ATTEND = "operations add_layer_norm", "attention the_papers_groupings"
MATCH, ADAMW = "learning matching_is_the_cheapest", "learning adamw"
# fmt: off
FAULTS = [
    Fault("cuda/norm.cu", "missing barrier",
          "        __syncthreads();\n    }\n}", "    }\n}", NORM),
    Fault("cuda/norm.cu", "dropped term",
          "dnormal - along_mean - along_variance", "dnormal - along_variance", NORM),
    Fault("cuda/sums.cu", "missing barrier",
          "__syncthreads();", "", "operations broadcast_arithmetic"),
    Fault("cuda/matching.cu", "missing barrier", "__syncthreads();", "", MATCH),
    Fault("cuda/matching.cu", "wrong sign", "slot.price -= length", "slot.price += length", MATCH),
    Fault("cuda/matching.cu", "dropped term",
          " - confidence_weight * confidence", "", MATCH),
    Fault("cuda/optimiser.cu", "dropped term", " + value * weight_decay", "", ADAMW),
    Fault("cuda/optimiser.cu", "wrong stride",
          "pack += gridDim.x * blockDim.x", "pack += blockDim.x", ADAMW),
    Fault("cuda/common.cuh", "wrong sign", "expf(-fabsf(x))", "expf(fabsf(x))",
          "learning losses"),
    Fault("cuda/spectral.cu", "wrong stride",
          "track * sizes.samples", "track * sizes.frames * sizes.window", "operations log_mel"),
    Fault("cuda/spectral.cu", "dropped term", "power + floor", "power", "operations log_mel"),
    Fault("cuda/layers.cu", "off by one",
          ">= threshold", "> threshold", "operations dropout_has_the_definitions_mask"),
    Fault("cuda/attention_general.cu", "off by one",
          "step < token.first ?", "step <= token.first ?", ATTEND),
    Fault("cuda/attention_general.cu", "dropped term", "sum *= shrink;", "", ATTEND),
    Fault("cuda/batch_norm.cu", "missing barrier",
          "__syncthreads();  // so that", "// so that", "baselines leaky_batch_norm"),

    Fault("cpu/adamw.py", "wrong sign", "+ decay * values", "- decay * values", "kernels adamw"),
    Fault("cpu/adamw.py", "dropped term", "correction + epsilon)", "correction)", "kernels adamw"),
    Fault("cpu/layer_norm.py", "dropped term",
          "gain[i] - along_mean - ", "gain[i] - ", "kernels add_layer_norm"),
    Fault("cpu/log_mel.py", "wrong sign", "- sin * odd_re", "+ sin * odd_re", "kernels log_mel"),
    Fault("cpu/log_mel.py", "dropped term", " + np.float32(POWER_FLOOR)", "", "kernels log_mel"),
    Fault("cpu/matching.py", "off by one",
          "squares / known", "squares / (known + 1)", "kernels match"),
    Fault("cpu/gather.py", "off by one", "<= rows - count", "<= rows - count + 1",
          "kernels gather"),
    Fault("cpu/linear.py", "off by one", "y[row, i] > 0", "y[row, i] >= 0", "kernels linear"),
    Fault("cpu/batch_norm.py", "dropped term",
          "scale[i] * leak", "scale[i]", "baselines leaky_batch_norm"),
    Fault("cpu/convolutional.py", "wrong stride",
          "line + band * channels", "line + band", "baselines convolve"),
    Fault("cpu/convolutional.py", "off by one",
          "pairs[row, 1, i] > pairs", "pairs[row, 1, i] >= pairs", "baselines max_pool"),
    Fault("cpu/attention.py", "wrong stride",
          "multiply(dscores, 1, columns,", "multiply(dscores, columns, 1,", "kernels attention"),
]
# fmt: on


def failure(root, *tests):
    """The first line of the first error, or None."""
    paths = os.pathsep.join(map(str, (root.parent, root / "tests" / "mutation")))
    options = ["-xq", "--tb=short", "-p", "no_shrinking", "-k", "not hardware"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *tests],
        cwd=root,
        env=os.environ | {"PYTHONPATH": paths, "CI": "true"},  # no skips, and whole messages
        capture_output=True,
        text=True,
    )
    if done.returncode <= 0:
        return "the process crashed" if done.returncode else None
    failed = re.search(r"^FAILED .*? - (.*)", done.stdout, re.M)
    if not failed or re.search(r"TypingError|<stdin>:.* error", done.stdout):
        sys.exit(f"the kernels did not compile, or the tests did not start:\n{done.stdout}")
    return failed[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="such as cuda, or cpu/adamw.py")
    only = tuple(parser.parse_args().only) or ""
    if not (faults := [fault for fault in FAULTS if fault.file.startswith(only)]):
        parser.error("no fault is planted there")

    builds = ["build/emulator"] if (ROOT / "build" / "emulator").exists() else []
    with copied(*builds) as root:
        if error := failure(root, *dict.fromkeys(fault.test_id for fault in faults)):
            sys.exit(f"the tests fail without a fault: {error}")
        noticed = 0
        for fault in faults:
            path = root / "kernels" / fault.file
            text = path.read_text("utf-8")
            if text.count(fault.right) != 1:
                sys.exit(f"{fault.file} does not hold {fault.right!r} exactly once")
            with rewritten(path, text.replace(fault.right, fault.wrong)):
                error = failure(root, fault.test_id)
            noticed += bool(error)
            print(f"{fault.file}, {fault.kind}: {error or 'SURVIVED':.90}", flush=True)
    print(f"{noticed} of {len(faults)} faults were noticed")
    return noticed < len(faults)


if __name__ == "__main__":
    sys.exit(main())
