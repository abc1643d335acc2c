"""How a checkpoint bears another recording day, and whether it refuses foreign sound.

    python benchmarks/second_day.py CHECKPOINT --takes 100

The takes are simulated, in the default lab unless a row says otherwise, near the floor marks.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.signal import butter, resample_poly, sosfilt
from scipy.spatial.transform import Rotation

from soundmhpe import refimpl
from soundmhpe.autograd import Array
from soundmhpe.refimpl.data.parallel import for_each
from soundmhpe.refimpl.evaluation.evaluate import (
    predict_windows,
    scored_windows,
    true_poses,
    window_features,
)
from soundmhpe.refimpl.evaluation.pairing import pair_with_people
from soundmhpe.refimpl.features.response import hears_probe
from soundmhpe.refimpl.recording import SAMPLE_RATE
from soundmhpe.refimpl.spectrogram import features_of

Change = Callable[[Array], Array]
Take = tuple[Array, Array]


def filtered(hertz: Sequence[float], kinds: Sequence[str]) -> Change:
    pairs = zip(hertz, kinds, strict=True)
    sections = np.vstack([butter(2, f, kind, fs=SAMPLE_RATE, output="sos") for f, kind in pairs])
    return lambda audio: np.asarray(sosfilt(sections, audio))


def turned(degrees: float) -> Change:
    turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()[np.ix_([1, 2, 0], [1, 2, 0])]
    return lambda audio: np.vstack([audio[:1], turn @ audio[1:]])


def with_tones(hertz: Sequence[float], decibels: float) -> Change:
    def add(audio: Array) -> Array:
        time = np.arange(audio.shape[1]) / SAMPLE_RATE
        tones = np.sum([np.sin(2 * np.pi * f * time + n) / n for n, f in enumerate(hertz, 1)], 0)
        return np.asarray(audio + tones / tones.std() * audio[0].std() * 10 ** (decibels / 20))

    return add


def through_44100(audio: Array) -> Array:
    back = resample_poly(resample_poly(audio, 147, 160, axis=1), 160, 147, axis=1)
    return np.asarray(back[:, : audio.shape[1]])


DISTURBANCES: dict[str, Change] = {
    "gain −20 dB": lambda audio: audio / 10,
    "gain +6 dB": lambda audio: np.clip(audio * 2, -1, 1),
    "inverted polarity": np.negative,
    "roll-offs at 80 Hz and 16 kHz": filtered([80, 16_000], ["highpass", "lowpass"]),
    "through 44.1 kHz": through_44100,
    "50 Hz hum at −10 dB": with_tones([50.03 * n for n in range(1, 6)], -10),
    "60 Hz hum at −10 dB": with_tones([59.97 * n for n in range(1, 6)], -10),
    "a 730 Hz whine at −20 dB": with_tones([730], -20),
    "microphone turned 3°": turned(3),
}
# The models were not made with these in mind.
OTHERS: dict[str, Change] = {
    "roll-offs at 150 Hz and 8 kHz": filtered([150, 8000], ["highpass", "lowpass"]),
    "W 1 dB louder": lambda audio: audio * np.array([[1.122], [1], [1], [1]]),
    "microphone turned 10°": turned(10),
}
FOREIGN: dict[str, Change] = {
    "FuMa's order": lambda audio: audio[[0, 3, 1, 2]],
    "Y and Z exchanged": lambda audio: audio[[0, 2, 1, 3]],
    "microphone turned 45°": turned(45),
}
LABS = {
    "everyone still": refimpl.Lab(still=1),
    "26 °C": refimpl.Lab(temperature=(26, 26)),
    "with partitions": refimpl.Lab(partitions=True),
    "another room": refimpl.Lab(size=(7, 5, 2.6)),
    "the rig 0.2 m aside": refimpl.Lab(origin=(4.8, 2.85)),
}


def score(model: refimpl.PoseModel, takes: Sequence[Take], change: Change) -> dict[str, float]:
    """Beside the usual metrics, the share of takes in which any window is refused."""

    def hear(take: Take) -> tuple[refimpl.Recording, bool]:
        audio = change(take[0]).astype(np.float32)
        features = features_of(audio, model.layout, model.backend)
        return refimpl.Recording("", "", features, take[1]), bool(hears_probe(audio).all())

    recordings, probed = zip(*for_each(hear, takes, label="", progress=False), strict=True)
    data = refimpl.from_features(model.layout, recordings)
    metrics, starts = (
        refimpl.evaluate(model, data, progress=False),
        scored_windows(data, model.config),
    )
    refused = ~np.array(probed)
    if model.signature:
        windows = window_features(data, model.config, starts)[model.layout.longest]
        refused |= model.signature.unfamiliar(windows).reshape(len(takes), -1).any(axis=1)

    joints, raised = model.layout.skeleton.indices("LeftHand", "RightHand", "Head"), []
    for part, estimate in predict_windows(model, data, starts):
        truth = true_poses(data, model.config, starts[part])
        heights = np.stack([pair_with_people(estimate, truth), truth])[..., joints, 2]
        heights = heights[:, ~np.isnan(heights[1, ..., 2])]
        raised.append(heights[..., :2] > heights[..., 2:])
    found, true = np.concatenate(raised, axis=1)
    return {name: metrics[name] or 0.0 for name in ("mpjpe_mm", "precision", "recall")} | {
        "hands_precision": np.sum(found & true) / max(found.sum(), 1),
        "hands_recall": np.sum(found & true) / max(true.sum(), 1),
        "refused": float(refused.mean()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkpoint")
    parser.add_argument("--takes", type=int, default=100, help="of 1.2 s; default: %(default)s")
    parser.add_argument("--group", default="A", help="the checkpoint's test group")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    options = parser.parse_args()
    model = refimpl.load_model(options.checkpoint, refimpl.open_device("cpu"))
    plans = refimpl.plan_takes(
        minutes=options.takes * 3 * 1.2 / 60, placement="marks", take_seconds=1.2, seed=options.seed
    )

    def render(lab: refimpl.Lab) -> list[Take]:
        chosen = [replace(plan, lab=lab) for plan in plans if plan.group == options.group]
        return for_each(refimpl.render_take, chosen, label="", progress=False)

    takes = render(refimpl.Lab())
    clean = score(model, takes, np.asarray)

    def show(name: str, row: dict[str, float]) -> None:
        ratio = row["mpjpe_mm"] / clean["mpjpe_mm"]
        print(f"{name:32}{ratio:10.2f}", *(f"{value:15.3f}" for value in row.values()), flush=True)

    print(f"{'Simulated audio':32}over clean", *(f"{name:>15}" for name in clean))
    show("clean", clean)
    for name, change in (DISTURBANCES | OTHERS | FOREIGN).items():
        show(name, score(model, takes, change))
    for name, lab in LABS.items():
        show(name, score(model, render(lab), np.asarray))


if __name__ == "__main__":
    main()
