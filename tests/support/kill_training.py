"""Kill `soundmhpe train` at random moments, resume it, and compare it with an unbroken run.

A run is cut into stretches at the moments when it begins or finishes writing a file. The victim
says when its chosen stretch begins and waits at that stretch's end, so a signal sent after a
random delay is known to land within it.

The unbroken run is a new process, with nothing changed. The others are forks of this one, to save
the imports, and save after every step. It needs a system that can fork.
"""

import argparse
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter, defaultdict
from contextlib import chdir, redirect_stderr, redirect_stdout
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from soundmhpe.refimpl import cli
from soundmhpe.refimpl.training import loop

WORK = Path("work")  # all that a run writes
PLACE = ["--device", "cpu", "--out", "work/run"]
TRAIN = ["train", *PLACE, "--data", "set", "--cache", "work/cache", "--steps", "6"]
RESUME = ["train", *PLACE, "--resume"]
SAVING, STARTING = "during a save", "before run.json is whole"
STAGES = [
    SAVING,
    "while the cache is built",
    "between the last checkpoint and metrics.json",
    "between checkpoints",
    "between metrics.json and the last picture",
    "before the first checkpoint",
    STARTING,
]


def on_writes(tell):
    """Call `tell("+NAME")` when a file is begun and `tell("=NAME")` before it takes its name."""
    begun = set()

    def hook(event, arguments):
        if event in ("open", "os.rename"):
            name = Path(str(arguments[0])).name
            partial = re.fullmatch(r"\.(.+)\.\w+\.partial(\.\w+)", name)
            if partial and (event == "os.rename" or name not in begun):
                begun.add(name)
                tell(("+" if event == "open" else "=") + partial[1] + partial[2])

    sys.addaudithook(hook)


def fork(arguments, tell=lambda event: None):
    """Start the command, with its output in `log`, and return the process's id."""
    sys.stdout.flush()
    if process := os.fork():
        return process
    status = 1
    try:
        with Path("log").open("w", 1) as log, redirect_stdout(log), redirect_stderr(log):
            on_writes(tell)
            tell("start")
            status = cli.main(arguments)
    except SystemExit as stop:
        status = stop.code
    except BaseException:
        traceback.print_exc()
    os._exit(status)


def wait(process):
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def survey():
    """For each stage, the number of each of its stretches and the seconds that it takes."""
    reader, writer = os.pipe()
    process = fork(TRAIN, lambda event: os.write(writer, f"{event} {time.monotonic()}\n".encode()))
    os.close(writer)
    with os.fdopen(reader) as lines:
        events, times = zip(*map(str.split, lines), strict=True)
    assert wait(process) == 0, Path("log").read_text()
    stretches = defaultdict(list)
    for number in range(events.index("=poses.gif")):
        stage = stage_of(events[: number + 1], events[number + 1 :])
        stretches[stage].append((number, float(times[number + 1]) - float(times[number])))
    return stretches


def stage_of(past, coming):
    if "=run.json" not in past:
        return STARTING
    if past[-1] == "+checkpoint.npz":
        return SAVING
    if past[-1].startswith("+") and past[-1].endswith(".features"):
        return "while the cache is built"
    if "=checkpoint.npz" not in past:
        return "before the first checkpoint"
    if "=checkpoint.npz" in coming:
        return "between checkpoints"
    if "=metrics.json" in coming:
        return "between the last checkpoint and metrics.json"
    return "between metrics.json and the last picture"


def strike(kind, stretch, delay):
    """Train, send the signal `delay` seconds into a stretch, and return the exit status."""
    (begun, say_begun), (sent, say_sent), events = os.pipe(), os.pipe(), []

    def tell(event):
        if len(events) == stretch:
            os.write(say_begun, b".")
        events.append(event)
        if len(events) == stretch + 2:
            os.read(sent, 1)

    process = fork(TRAIN, tell)
    os.close(say_begun)
    os.read(begun, 1)
    time.sleep(delay)
    os.kill(process, kind)
    os.write(say_sent, b".")
    for end in (begun, sent, say_sent):
        os.close(end)
    return wait(process)


def take_results():
    """Every file in `WORK`, hidden or not, which is then removed. Only times may differ."""

    def content(path):
        if path.name == "checkpoint.npz":  # a zip file holds dates
            with np.load(path) as arrays:
                return {name: (x.dtype, x.shape, x.tobytes()) for name, x in arrays.items()}
        return path.read_bytes()

    files = [path for path in WORK.rglob("*") if path.is_file() and path.name != "timing.json"]
    results = {str(path): content(path) for path in files}
    shutil.rmtree(WORK, ignore_errors=True)
    return results


def trial(kind, stretch, delay, unbroken):
    """Whether the signal left a half-written file, and what went wrong."""
    status, faults = strike(kind, stretch, delay), []
    torn = any(WORK.rglob("*.partial.*"))
    if status != (-kind if kind == signal.SIGKILL else cli.INTERRUPTED):
        faults.append(f"it ended with status {status}, saying\n{Path('log').read_text()}")
    if torn and kind != signal.SIGKILL:
        faults.append("it did not tidy up")
    if Path("work/run/run.json").exists():
        status = wait(fork(RESUME))
    else:
        if wait(fork(RESUME)) != cli.BAD_INPUT or "no run to" not in Path("log").read_text():
            faults.append("a run that had not begun was resumed")
        status = wait(fork(TRAIN))
    if status:
        faults.append(f"going on failed: {Path('log').read_text().splitlines()[-1]}")
    results = take_results()
    faults += [f"{name} was left" for name in results.keys() - unbroken.keys()]
    faults += [f"{name} differs" for name in unbroken if results.get(name) != unbroken[name]]
    return torn, faults


def prepare():
    """Make the data and the unbroken run, and load what the forks will need."""
    tqdm.set_lock(threading.RLock())  # its own is shared with forks, which could die holding it
    tqdm.monitor_interval = 0
    loop.SECONDS_BETWEEN_READS = loop.SECONDS_BETWEEN_SAVES = -1
    with Path("log").open("w") as log, redirect_stdout(log), redirect_stderr(log):
        cli.main(["simulate", "set", "--minutes", "0.1", "--take-seconds", "0.4"])
        cli.main(TRAIN)
        take_results()
    command = [sys.executable, "-m", "soundmhpe.refimpl.cli", *TRAIN]
    subprocess.run(command, check=True, capture_output=True)
    unbroken, stretches = take_results(), survey()
    assert take_results() == unbroken, "two unbroken runs differ"
    return unbroken, stretches


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--signals", nargs="+", choices=["KILL", "INT", "TERM"], default=["KILL"])
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    draw, kinds = random.Random(options.seed), cycle(options.signals)
    sent, torn, same = Counter(), Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        unbroken, stretches = prepare()
        for stage in islice(cycle(STAGES), options.kills):
            (stretch, seconds), kind = draw.choice(stretches[stage]), f"SIG{next(kinds)}"
            left, faults = trial(signal.Signals[kind], stretch, draw.random() * seconds, unbroken)
            for fault in faults:
                print(f"{kind} {stage}: {fault}")
            sent[stage] += 1
            torn[stage] += left
            same[stage] += not faults
    print(f"{'':46}signals  left a partial file  resumed to the same bits")
    for stage in sent:
        print(f"{stage:46}{sent[stage]:7}{torn[stage]:21}{same[stage]:26}")
    print(f"{same.total()} of {sent.total()} ended with the unbroken run's files and no others")
    return same != sent


if __name__ == "__main__":
    sys.exit(main())
