"""Count the good simulated folders that the checks stop, and time the checks against the cache.

    python benchmarks/checking.py

It exits 1 if a good folder has a finding.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from soundmhpe.refimpl import AMP_LAYOUT, open_dataset, open_device, plan_takes, write_simulation
from soundmhpe.refimpl.data import cache
from soundmhpe.refimpl.data.check import check_dataset

TAKE_SECONDS = (0.4, 1.2, 2.4, 6, 15)
TIMED_SECONDS = (2.4, 60)
ROUNDS = 3


def findings_in_a_good_folder(seed: int, motion: Path | None) -> list[str]:
    rng = np.random.default_rng(seed)
    seconds = float(rng.choice(TAKE_SECONDS))
    plans = plan_takes(
        minutes=rng.uniform(0.05, 0.5),
        placement=("marks", "free")[seed % 2],
        seed=seed,
        take_seconds=seconds,
        motion=motion,
    )
    with tempfile.TemporaryDirectory() as folder:
        write_simulation(Path(folder), plans, progress=False)
        report = check_dataset(Path(folder), progress=False)
    return report.faults + report.blemishes + report.errors


def cpu_time(work: Callable[[], object], folder: Path, removed: str) -> float:
    """The least of a few rounds, before each of which the cache's `removed` files are removed."""
    times = []
    for _ in range(ROUNDS):
        for path in folder.glob(f"cache/*.{removed}"):
            path.unlink()
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def print_times(minutes: float, take_seconds: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, plans = (
            Path(scratch),
            plan_takes(minutes=minutes, placement="free", take_seconds=take_seconds),
        )
        write_simulation(folder, plans, progress=False)
        work = partial(open_dataset, folder, AMP_LAYOUT, open_device("cpu"), progress=False)
        checked, warm = cpu_time(work, folder, "*"), cpu_time(work, folder, "none")
        size = sum(path.stat().st_size for path in folder.glob("cache/*")) / 1e9
        # With the verdicts kept and no checksums, only the building is left.
        with patch.multiple(cache, add_checksum=pad, is_intact=Path.exists):
            unchecked = cpu_time(work, folder, "features")
    print(
        f"{len(plans)} takes of {take_seconds:g} s: {checked:.2f} s of CPU to check and build, "
        f"{checked / unchecked:.2f} times the building alone; then {warm / size:.2f} s a GB to open"
    )


def pad(path: Path) -> None:
    with path.open("ab") as file:
        file.write(bytes(cache.CHECKSUM_BYTES))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folders", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=6, help="of each folder that is timed")
    parser.add_argument("--motion", type=Path, help="a folder of BVH files to move as")
    parser.add_argument("--seed", type=int, default=0, help="of the first folder")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.folders)
    found = [lines for seed in seeds if (lines := findings_in_a_good_folder(seed, options.motion))]
    print(f"{len(found)} of {options.folders} good folders have a finding", *found, sep="\n")
    for take_seconds in TIMED_SECONDS if options.minutes else ():
        print_times(options.minutes, take_seconds)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
