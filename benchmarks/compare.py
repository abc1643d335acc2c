"""Time SoundMHPE against PyTorch and librosa at their best, and print a Markdown table.

Each contender runs in its own process, on the same inputs, precision and threads. A peer's mode
must give our numbers before it is timed. Progress goes to standard error. The exit status is 1
if a contender crashed or disagreed.
"""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from measure import Bench
from report import Line, machine, markdown
from rows import MODES, cpu_rows, gpu_rows
from workload import PEOPLE, Workload

from soundmhpe import refimpl
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.model.config import ModelConfig

THREAD_VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="PyTorch's modes:\n" + "\n".join(f"  {w:10}{text}" for w, text in MODES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    any_size = Workload("cpu", "float32", ModelConfig())
    names = [", ".join(rows) for rows in (cpu_rows(any_size, any_size.config), gpu_rows(any_size))]
    add = parser.add_argument
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--precision", choices=["bf16", "float32"], help="default: bf16 on a GPU, else float32")
    add("--only", nargs="+", metavar="ROW", help="on a CPU {}; on a GPU {}".format(*names))
    usual = [word for word in MODES if word != "tuned"]
    modes = "try only these, or `all`; default: all but tuned, which takes minutes for each row"
    add("--modes", nargs="*", choices=[*MODES, "all"], default=usual, metavar="MODE", help=modes)
    add("--json", type=Path, metavar="FILE", help="also write the numbers here")
    add("--batch", type=positive, default=32)
    add("--width", type=positive, default=ModelConfig.width, help="the FFN is 4 times as wide")
    add("--seconds", type=positive, help="of audio for the log-mel; default: 60, on a GPU 600")
    add("--threads", type=positive, help="default: every core")
    add("--rounds", type=positive, default=7)
    return parser


def limit_threads(wanted: int | None) -> int:
    """For every process started from here on."""
    threads = wanted or os.cpu_count() or 1
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))[:wanted]
        os.sched_setaffinity(0, cores)
        threads = len(cores)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    return threads


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    gpu = options.device == "gpu"
    threads = limit_threads(options.threads)
    # The default is in the temporary folder, which a restart empties.
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "soundmhpe", "inductor")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache))
    precision = options.precision or ("bf16" if gpu else "float32")
    try:
        config = ModelConfig(width=options.width, ffn_width=4 * options.width)
        refimpl.open_device(options.device, precision)
    except UserError as error:
        parser.error(str(error))

    seconds = options.seconds or (600 if gpu else 60)
    base = Workload(options.device, precision, config, options.batch, seconds)
    quick = replace(refimpl.PRESETS["quick"].model, dropout=0.0)  # the port has none
    rows = gpu_rows(base) if gpu else cpu_rows(base, quick)
    if unknown := set(options.only or ()) - set(rows):
        parser.error(f"there is no row {min(unknown)!r}: use {', '.join(rows)}")

    words = list(MODES) if "all" in options.modes else options.modes
    bench, notes = Bench(words, options.rounds), machine(options.device, threads)
    notes["Model"] = f"width {config.width}, {precision}, up to {PEOPLE} people"
    notes["PyTorch's modes open to the search"] = ", ".join(words) or "none"
    lines = []
    for name in options.only or rows:
        lines += bench.measure(rows[name])
        if options.json:  # after every row, so that a run cut short leaves what it has
            found = {"lines": list(map(Line._asdict, lines)), "notes": notes}
            options.json.write_text(json.dumps({**found, "failures": bench.failures}, indent=2))
    print(markdown(lines, notes, bench.failures))
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
