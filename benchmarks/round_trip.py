"""Score a model on one simulated take twice: clean, and by way of a recorder's and Motive's files.

    python benchmarks/round_trip.py runs/quick/checkpoint.npz

It needs the `test` extra and, for 20 minutes, 3 GB in the temporary folder. It exits 1 if the take
comes back more than one motion-capture frame off, or the two MPJPEs differ by more than 5%.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from soundmhpe.refimpl import AMP_LAYOUT, evaluate, load_model, open_dataset, open_device
from soundmhpe.refimpl.data.check import check_take
from soundmhpe.refimpl.data.sources import open_sources
from soundmhpe.refimpl.formats.manifest import read_manifest

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import lab

LATE, DRIFT_PPM, MARKERS = 17.0, 150.0, 16
RECORDED = """format = 1
[[take]]
audio = ["ZOOM0001.WAV", "ZOOM0002.WAV"]
poses = "take.csv"
group = "A"
sync = "claps"
"""
CLEAN = """format = 1
ambisonics = "ambix"
[[take]]
audio = "take.wav"
poses = "take.npz"
group = "A"
sync = "aligned"
trim = [{}, {}]
"""


def write_both(clean: Path, recorded: Path, seconds: float) -> None:
    take = lab.stage(seconds, late=LATE)
    clean.mkdir()
    recorded.mkdir()
    soundfile.write(clean / "take.wav", take.audio.T, lab.RATE, "PCM_24")
    np.savez(clean / "take.npz", poses=take.audio_poses, fps=20)
    (clean / "manifest.toml").write_text(CLEAN.format(take.sweeping[0] + 0.5, take.sweeping[1]))

    lab.sound_claps(take)
    parts = [recorded / f"ZOOM000{n}.WAV" for n in (1, 2)]
    lab.write_recorder(parts, take.audio, drift_ppm=DRIFT_PPM)
    markers = {f"Aiko:Marker{n}": take.poses[:, 0, n] + 0.05 for n in range(MARKERS)}
    lab.write_motive(recorded / "take.csv", lab.with_gaps(take.poses), markers=markers)
    (recorded / "manifest.toml").write_text(RECORDED)


def misalignment(folder: Path) -> float:
    """The largest error of the fitted clock, in seconds."""
    manifest, began = read_manifest(folder), time.process_time()
    take = open_sources(folder, manifest, manifest.takes[0], AMP_LAYOUT)
    read = time.process_time()
    alignment = check_take(take).alignment
    size = (folder / "take.csv").stat().st_size / 1e6
    print(f"CPU time: {read - began:.1f} s to read {size:.0f} MB of CSV, ", end="")
    print(f"{time.process_time() - read:.1f} s to synchronise and check\n{alignment.note}")
    ends = np.array([alignment.start, alignment.stop])
    true = LATE + ends / (1 + DRIFT_PPM / 1e6)
    return float(np.abs(alignment.clock.to_capture(ends) - true).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--minutes", type=float, default=20.0)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    backend = open_device(options.device)
    model = load_model(options.checkpoint, backend)

    with tempfile.TemporaryDirectory() as scratch:
        folders = Path(scratch, "clean"), Path(scratch, "recorded")
        write_both(*folders, options.minutes * 60)
        error = misalignment(folders[1])
        print(f"Off by at most {error * 1000:.1f} ms; a frame is {1000 / lab.FPS:.1f} ms")
        clean, recorded = (
            evaluate(model, open_dataset(f, model.layout, backend, progress=False), progress=False)
            for f in folders
        )
    for name in ("mpjpe_mm", "root_mpjpe_mm", "pa_mpjpe_mm"):
        change = recorded[name] / clean[name] - 1
        print(f"{name}: {clean[name]:.1f} clean, {recorded[name]:.1f} recorded, {change:+.1%}")
    deaf = clean["controls"]["shuffled_signal"]["mpjpe_mm"]
    print(f"mpjpe_mm on another window's signal: {deaf:.1f}")
    return int(error > 1 / lab.FPS or abs(recorded["mpjpe_mm"] / clean["mpjpe_mm"] - 1) > 0.05)


if __name__ == "__main__":
    sys.exit(main())
