"""Time each command on a small input, and on one ten times as large.

    python benchmarks/scaling.py

A ratio near 10 means that the time grows as the job does, and one well below it that fixed costs
dominate. Times are CPU seconds over all threads, after imports and compilation. It needs the `test`
extra.
"""

import io
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

from soundmhpe.refimpl.cli import main as soundmhpe

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import lab

SECONDS, GROWTH = 12, 10  # of audio and motion in the small input
TRACKING = "run/checkpoint.npz day/take.wav --ambisonics ambix --threshold 0 --device cpu"
COMMANDS = [  # later ones read what earlier ones write
    "probe --minutes {minutes}",
    "simulate takes --minutes {minutes} --take-seconds 2",
    "convert day/take.csv take.npz",
    "check day",
    "check takes",
    "train --data takes --steps {seconds} --out run --device cpu",
    "evaluate run/checkpoint.npz takes --device cpu",
    f"predict {TRACKING}",
    f"predict {TRACKING} -o tracks.csv",
    f"view {TRACKING} --truth take.npz",
]


def write_recording(folder: Path, seconds: int) -> None:
    """One take with claps, as a recorder and Motive leave it."""
    folder.mkdir()
    take = lab.stage(seconds, late=1)
    lab.sound_claps(take)
    soundfile.write(folder / "take.wav", take.audio.T, lab.RATE, "PCM_24")
    lab.write_motive(folder / "take.csv", lab.with_gaps(take.poses))
    (folder / "manifest.toml").write_text(
        'format = 1\nambisonics = "ambix"\n'
        '[[take]]\naudio = "take.wav"\nposes = "take.csv"\ngroup = "A"\nsync = "claps"\n'
    )


def time_commands(seconds: int) -> list[float]:
    log, times = io.StringIO(), []
    with TemporaryDirectory() as path, chdir(path), redirect_stdout(log), redirect_stderr(log):
        write_recording(Path("day"), seconds)
        for command in COMMANDS:
            began = time.process_time()
            try:
                soundmhpe(command.format(seconds=seconds, minutes=seconds / 60).split())
            except SystemExit:  # it refused its input
                sys.exit(log.getvalue())
            times.append(time.process_time() - began)
    return times


def main() -> None:
    _, small, large = map(time_commands, (SECONDS, SECONDS, GROWTH * SECONDS))  # the first warms up
    print(f"| CPU seconds | {SECONDS} s of input | {GROWTH * SECONDS} s | Ratio |")
    print("|---|---:|---:|---:|")
    for command, before, after in zip(COMMANDS, small, large, strict=True):
        name = command.replace(TRACKING, "…")
        print(f"| `{name}` | {before:.2f} | {after:.2f} | {after / before:.1f} |")


if __name__ == "__main__":
    main()
