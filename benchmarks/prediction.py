"""Time prediction with the paper-size model: its speed, its first pose and its peak memory.

    python benchmarks/prediction.py                # an hour of audio, which takes 2.1 GB of disk
    python benchmarks/prediction.py --minutes 2

Each figure is of a new process, from its start. The audio is noise, since the work does not
depend on it. The weights are random, with three slots made confident, so that three people are
tracked and written. The checkpoint holds the optimiser's state, as one left by training does.
"""

import os
import statistics
import subprocess
import sys
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

RATE, PEOPLE, STARTS = 48_000, 3, 5


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def prepare(folder: Path, minutes: float) -> float:
    """Write the checkpoint and the takes; return the threshold that three slots pass."""
    import numpy as np
    import soundfile

    from soundmhpe.refimpl import Predictor, SoundMHPE, save_checkpoint
    from soundmhpe.refimpl.training.checkpoint import Progress

    second = np.random.default_rng(0).normal(0, 0.05, (RATE, 4)).astype(np.float32)
    for name, seconds in (("long.wav", round(60 * minutes)), ("short.wav", 1.2)):
        with soundfile.SoundFile(folder / name, "w", RATE, 4, "PCM_24", format="RF64") as file:
            for left in np.arange(seconds, 0, -1):
                file.write(second[: round(left * RATE)])
    model = SoundMHPE()
    moments = np.zeros_like(model.parameters.values)
    save_checkpoint(folder / "model.npz", model, Progress({}, np.zeros(1), moments, moments))
    window = np.tile(second, (2, 1))[:57_600].T[None]
    confidences = np.sort(Predictor.from_audio(model)(window).confidences[0])
    return float(confidences[-PEOPLE - 1 : -PEOPLE + 1].mean())


def measure(arguments: list[str], folder: Path) -> Usage:
    began = time.perf_counter()
    with (folder / "log").open("w+") as log:
        command = [sys.executable, "-m", "soundmhpe.refimpl.cli", *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    unit = 1 if sys.platform == "darwin" else 1024
    return Usage(seconds, usage.ru_maxrss * unit / 1e6)


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=60, help="default: 60")
    parser.add_argument("--device", default="cpu", help="default: cpu")
    parser.add_argument("--format", choices=["npz", "csv"], default="npz", help="default: npz")
    options = parser.parse_args()

    with TemporaryDirectory() as name:
        folder = Path(name)
        # Elsewhere, since a child's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1) as pool:
            threshold = pool.submit(prepare, folder, options.minutes).result()
        shared = ["--ambisonics", "ambix", "--threshold", str(threshold), "--overwrite"]
        shared += ["--device", options.device, "--out", f"tracks.{options.format}"]
        short, long = (["predict", "model.npz", f"{n}.wav", *shared] for n in ("short", "long"))
        measure(short, folder)  # warms the caches
        starts = [measure(short, folder) for _ in range(STARTS)]
        whole = measure(long, folder)
        written = (folder / f"tracks.{options.format}").stat().st_size / 1e6

    first = statistics.median(start.seconds for start in starts)
    print(f"{options.minutes:g} min of 24-bit audio on {options.device}; {written:.0f} MB written")
    print(
        f"{60 * options.minutes / whole.seconds:.1f} times real time, in {whole.megabytes:.0f} MB"
    )
    print(f"The first pose, timed to the end of a one-window run, takes {first:.2f} s.")


if __name__ == "__main__":
    main()
