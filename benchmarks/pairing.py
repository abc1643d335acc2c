"""Synchronise the audio of each simulated take with the poses of each, and count what passes.

    python benchmarks/pairing.py

The takes follow one routine and share four lengths, so their claps often fit another's. It needs
the `test` extra. It exits 1 unless every true pair passes, and at most 0.5% of the wrong ones.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

from soundmhpe.refimpl import AMP_SKELETON
from soundmhpe.refimpl.data.alignment import agreement_under, synchronise
from soundmhpe.refimpl.data.audio_events import AudioEvents, find_events
from soundmhpe.refimpl.data.clock import Clock, NotSynchronised
from soundmhpe.refimpl.data.periods import Periods, measure_periods
from soundmhpe.refimpl.data.pose_events import Motion, hand_claps, measure_motion
from soundmhpe.refimpl.formats.audio import open_audio
from soundmhpe.refimpl.formats.capture import Capture

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import lab

SECONDS = (30, 60, 120, 300)
RHYTHM = (0, 0.5, 1.3)  # of half the takes
JITTER = 0.003  # seconds, the deviation of each clap's sound from its sight
MISSED = 0.2  # the share of ends at which a clap is not heard, and that at which one is not seen
DRIFT_PPM = 150.0

Sound, Poses = tuple[Periods, AudioEvents], tuple[Motion, np.ndarray]


def record(number: int, seed: int, scratch: Path) -> tuple[Sound, Poses, Clock]:
    rng = np.random.default_rng([seed, number])
    rhythm = np.tile(RHYTHM, (2, 1))
    if number // len(SECONDS) % 2:
        rhythm = np.cumsum(rng.uniform(0.35, 0.8, (2, 3)) * [0, 1, 1], axis=1)
    take = lab.stage(
        SECONDS[number % len(SECONDS)],
        late=rng.uniform(0, 3),
        subjects=("A1", "A2", "A3")[: 1 + number % 3],
        rhythm=rhythm + rng.uniform(0, 0.3, (2, 1)),
        seed=int(rng.integers(2**31)),
    )
    unheard, unseen = (rng.integers([0, 3], [3, 6])[rng.random(2) < MISSED] for _ in range(2))
    sounded = np.delete(take.claps + rng.normal(0, JITTER, len(take.claps)), unheard)
    lab.sound_claps(replace(take, claps=sounded), peak=0.5)
    soundfile.write(scratch / "w.wav", take.audio[0].clip(-1, 1), lab.RATE, "PCM_24")
    audio = open_audio([scratch / "w.wav"], sample_rate=lab.RATE, channels=1)

    rate = 1 + DRIFT_PPM / 1e6  # the cameras are slow, which is the same as a fast recorder
    times = (np.arange(len(take.poses) - lab.FPS) + 0.5) / lab.FPS * rate
    poses = lab.at_times(take.poses, lab.FPS, times) + rng.normal(0, 3e-4, (len(times), 1, 21, 3))
    for clap in take.claps[unseen]:
        poses[np.abs(times - clap) < 0.1, 0, AMP_SKELETON.joints.index("LeftHand")] = np.nan
    captures = [Capture(poses.astype(np.float32), lab.FPS)]
    return (
        (measure_periods(audio), find_events(audio)),
        (measure_motion(captures), hand_claps(captures, AMP_SKELETON)),
        Clock(-take.late, DRIFT_PPM),
    )


def judge(sound: Sound, poses: Poses, true: Clock) -> tuple[bool, float, float]:
    """Whether the pair passes, its correlation, and its clock's error. NaN if no claps fit."""
    (periods, events), (motion, seen) = sound, poses
    ends = np.array([events.start or 0, events.stop or periods.edges[-1]])
    try:
        fit = synchronise(periods, events, motion, seen, ends[1] - ends[0])
    except NotSynchronised:
        return False, np.nan, np.nan
    agreement = agreement_under(fit.clock, periods, motion, fit.claps, *ends)
    error = np.abs(fit.clock.to_capture(ends) - true.to_capture(ends)).max()
    return not agreement.refutes, agreement.correlation, error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--takes", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        takes = [record(number, options.seed, Path(scratch)) for number in range(options.takes)]

    outcomes = np.array([judge(a[0], b[1], a[2]) for a, b in product(takes, takes)])
    is_true = np.eye(len(takes), dtype=bool).ravel()
    for name, (passed, correlation, _) in (
        ("True", outcomes[is_true].T),
        ("Wrong", outcomes[~is_true].T),
    ):
        fitted = np.sort(correlation[~np.isnan(correlation)])
        spread = (
            f", with correlations from {fitted[0]:.2f} to {fitted[-1]:.2f}" if len(fitted) else ""
        )
        print(f"{name} pairs: {passed.sum():.0f} of {len(passed):,} pass", end="; ")
        print(f"the claps of {len(fitted)} fit{spread}")
    print(f"True pairs are off by at most {np.max(outcomes[is_true, 2]) * 1000:.1f} ms")
    return int(not outcomes[is_true, 0].all() or outcomes[~is_true, 0].mean() > 0.005)


if __name__ == "__main__":
    sys.exit(main())
