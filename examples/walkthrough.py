"""Follow one window of simulated audio through SoundMHPE, with shapes and pictures.

    python examples/walkthrough.py                                          # trains briefly first
    python examples/walkthrough.py --checkpoint runs/quick/checkpoint.npz   # a better model

docs/walkthrough.md is the lesson that goes with it, with a section for each numbered step here.
"""

import math
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from soundmhpe import refimpl
from soundmhpe.autograd import Array, Tensor, gradients, ops
from soundmhpe.autograd.ops.matching import match, matching_costs
from soundmhpe.refimpl import AMP_LAYOUT, AMP_SKELETON, PoseModel
from soundmhpe.refimpl.cli import plain_errors
from soundmhpe.refimpl.evaluation.attention import cross_attention
from soundmhpe.refimpl.features.probe import sweep
from soundmhpe.refimpl.model.decoder import decoder_groupings
from soundmhpe.refimpl.model.encoder import encoder_groupings
from soundmhpe.refimpl.model.loss import CONFIDENCE_WEIGHT
from soundmhpe.refimpl.recording import FPS, PERIOD, SAMPLE_RATE
from soundmhpe.refimpl.simulate import sound
from soundmhpe.refimpl.simulate.air import SPEED_OF_SOUND
from soundmhpe.refimpl.simulate.noise import add_noise
from soundmhpe.refimpl.simulate.subjects import SUBJECTS, bodies
from soundmhpe.refimpl.simulate.takes import TakePlan, perform
from soundmhpe.refimpl.training.recipe import variant_of
from soundmhpe.refimpl.views import lesson

PAPER = refimpl.ModelConfig()
# Two people of group A, who are not trained on, for as long as the paper's window.
WINDOW = TakePlan("window", "A", ("A1", "A2"), PAPER.frames_in, "marks", seed=(0,))
TEST_MINUTES = 9  # over the three groups, of which only A's third is simulated
NUDGE = 1e-5  # for finite differences


def listen(out: Path) -> tuple[Array, Array]:
    heading("1. The sweep and its echoes")
    poses = perform(WINDOW)
    people = bodies([SUBJECTS[name] for name in WINDOW.subjects], poses)
    nobody = bodies([], poses[:, :0])
    empty, audio = sound.record(nobody), sound.record(people)
    change = audio - empty
    add_noise(audio, WINDOW.lab, np.random.default_rng(0))
    print(f"audio {audio.shape}: channels, samples")
    print(f"poses {poses.shape}: frames, people, joints, xyz")
    level = 10 * np.log10(np.sum(change[0] ** 2) / np.sum(empty[0] ** 2))
    print(f"What the people change is at {level:.0f} dB against the empty room's sound.")

    def echoes(signal: Array) -> Array:
        """The sweep's spectrum has size 1 everywhere, so to divide by it only undoes its delays."""
        return np.abs(np.fft.ifft(np.fft.rfft(signal[:PERIOD]) / np.fft.rfft(sweep()), PERIOD))

    metres = np.arange(PERIOD) / SAMPLE_RATE * SPEED_OF_SOUND
    near, direct = (metres > 1.5) & (metres < 8), echoes(empty[0]).max()
    curves = {
        name: 20 * np.log10(echoes(signal[0])[near] / direct)
        for name, signal in (("the empty room", empty), ("what two people change", change))
    }
    # A reflection comes as if from the speaker's mirror image.
    (x, y, z), ceiling = WINDOW.lab.speakers[0], WINDOW.lab.size[2]
    images = {"direct": (x, y, z), "floor": (x, y, -z), "ceiling": (x, y, 2 * ceiling - z)}
    paths = {name: math.dist(image, WINDOW.lab.microphone) for name, image in images.items()}
    lesson.draw_sweep(out / "sweep.png", np.tile(sweep(), 2), audio[0], metres[near], curves, paths)
    return audio, poses


def transform(audio: Array, out: Path) -> list[Array]:
    heading("2. Three spectrograms")
    features = refimpl.multi_scale_log_mel(audio.astype(np.float64))
    for scale, x in zip(AMP_LAYOUT.mel_scales, features, strict=True):
        print(f"STFT window of {scale.window} samples: {x.shape}: rows, channels, bands")
    lesson.draw_spectrograms(out / "spectrograms.png", features, WINDOW.frames / FPS)
    return features


def show_masks(out: Path) -> None:
    heading("3. Four masks, at the paper's size")
    groupings = *encoder_groupings(AMP_LAYOUT, PAPER.frames_in), *decoder_groupings(PAPER)
    names = "TSA: own scale", "FSA: own stretch of time", "MSA: own slot", "ISA: the other slots"
    masks = {name: grouping.allowed for name, grouping in zip(names, groupings, strict=True)}
    for name, allowed in masks.items():
        print(f"{name:25}{allowed.shape}, keys for a query: {np.unique(allowed.sum(1))}")
    queries = {str(slot): PAPER.frames_out + 1 for slot in range(PAPER.slots)}
    lesson.draw_masks(out / "masks.png", masks, tokens_by_scale(PAPER.frames_in), queries)


def train_briefly(minutes: float, steps: int) -> PoseModel:
    cpu, quick = refimpl.open_device("cpu"), refimpl.PRESETS["quick"]
    schedule = replace(quick.schedule, steps=steps)
    return refimpl.train(simulate(minutes, "BC"), quick.model, schedule, backend=cpu).model


def score(model: PoseModel) -> None:
    metrics = refimpl.evaluate(model, simulate(TEST_MINUTES, "A"), progress=False)
    print(f"{model.parameters.count:,} parameters, scored on the people of group A:")
    print(refimpl.metrics_table(metrics))
    guess = metrics["controls"]["mean_pose"]
    for skill, name in (("Finding people", "mpjpe_mm"), ("Hearing limbs", "root_mpjpe_mm")):
        print(f"{skill}: its error is {metrics[name] / guess[name]:.0%} of the mean pose's.")


def attend(model: PoseModel, features: list[Array], out: Path) -> None:
    heading("5. Cross-attention")
    config = model.config
    print(f"This model reads the window's last {config.frames_in} frames:")
    print("features", *(x.shape for x in features))
    weights, confidences = cross_attention(model, features)
    print(f"weights {weights.shape}: windows, blocks, heads, queries, tokens")
    queries = {f"slot {m}: {c:.0%}": config.frames_out + 1 for m, c in enumerate(confidences[0])}
    tokens = tokens_by_scale(config.frames_in)
    lesson.draw_weights(out / "cross-attention.png", weights[0, -1].mean(0), tokens, queries)


def pair_up(model: PoseModel, features: list[Array], truth: Array, out: Path) -> Array:
    heading("6. Matching")
    poses, logits = (x.data for x in model(tensors(model, features)))
    print(f"poses {poses.shape}: windows, slots, frames, coordinates; logits {logits.shape}")
    problem = poses, logits, model.targets(truth), CONFIDENCE_WEIGHT
    costs, slots = matching_costs(*problem)[0], match(*problem)[0]
    for person, slot in enumerate(slots):
        prices = ", ".join(f"{cost:.2f}" for cost in costs[person])
        print(f"person {person} gets slot {slot}; the slots would cost {prices}")
    last_frame = truth[0, -1], model.statistics.metres(poses)[0, :, -1]
    lesson.draw_matching(out / "matching.png", *last_frame, expit(logits[0]), costs, slots)
    return slots


def one_gradient(
    model: PoseModel, features: list[Array], truth: Array, slots: Array
) -> list[float]:
    heading("7. One gradient, three ways: the loss by the confidence head's bias")
    bias, targets = model.decoder.confidence_head.bias, model.targets(truth)
    confidences = expit(model(tensors(model, features)).logits.data[0])
    matched = np.isin(np.arange(len(confidences)), slots)
    for slot, (c, y) in enumerate(zip(confidences, matched, strict=True)):
        print(f"slot {slot}: confidence {c:.6f} − label {y:d} = {c - y:+.6f}")
    by_hand = CONFIDENCE_WEIGHT * np.mean(confidences - matched)

    def loss() -> Tensor:
        return refimpl.set_loss(model(tensors(model, features)), targets)

    def loss_at(value: float) -> float:
        bias.data[0] = value
        return float(loss().data)

    by_engine = gradients(loss(), [bias])[0].item()
    trained = bias.data.item()
    above, below, _ = map(loss_at, (trained + NUDGE, trained - NUDGE, trained))
    slopes = [by_hand, by_engine, (above - below) / (2 * NUDGE)]
    for way, slope in zip(("by hand", "by the engine", "by nudging"), slopes, strict=True):
        print(f"{way:14}{slope:+.9f}")
    return slopes


def hand_gradient(model: PoseModel, features: list[Array], slot: int, out: Path) -> list[float]:
    heading("8. The gradient of a hand's height with respect to the spectrograms")
    config, statistics = model.config, model.statistics
    # A sum with weights picks out one coordinate, and turns it into millimetres.
    picker = np.zeros((1, config.slots, config.frames_out, AMP_LAYOUT.coordinates))
    left_hand = AMP_SKELETON.joints.index("LeftHand")
    picker[0, slot, -1, 3 * left_hand + 2] = 1000 * statistics.pose_deviation

    def height(inputs: list[Tensor]) -> Tensor:
        return ops.total(ops.multiply(model(inputs).poses, Tensor(picker, model.backend)))

    leaves = [Tensor(x, model.backend, requires_grad=True) for x in features]
    slopes = gradients(height(leaves), leaves)
    print("gradient", *(slope.shape for slope in slopes))
    sizes = np.array([np.abs(slope).sum() for slope in slopes])
    print("Share of its size in L, 2L and 4L:", *(f"{share:.1%}" for share in sizes / sizes.sum()))

    changed = [x + NUDGE * np.sign(slope) for x, slope in zip(features, slopes, strict=True)]
    foretold = NUDGE * sizes.sum()
    found = height(tensors(model, changed)).data - height(tensors(model, features)).data
    print(f"Move every value by {NUDGE} the way that its slope points.")
    print(f"The gradient says that the hand will rise {foretold:.4f} mm. It rises {found:.4f} mm.")
    centres = [s.filters.argmax(1) * s.sample_rate / s.window for s in AMP_LAYOUT.mel_scales]
    lesson.draw_sensitivity(out / "hand-gradient.png", [x[0] for x in slopes], centres)
    return [foretold, found]


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def tensors(model: PoseModel, arrays: list[Array]) -> list[Tensor]:
    return [Tensor(x, model.backend) for x in arrays]


def tokens_by_scale(frames: int) -> dict[str, int]:
    counts = [AMP_LAYOUT.channels * scale.rows(frames) for scale in AMP_LAYOUT.scales]
    return dict(zip(lesson.WINDOWS, counts, strict=True))


def simulate(minutes: float, groups: str) -> refimpl.Dataset:
    plans = refimpl.plan_takes(minutes=minutes, placement="marks", take_seconds=WINDOW.frames / FPS)
    chosen = [plan for plan in plans if plan.group in groups]
    return refimpl.simulated_dataset(chosen, AMP_LAYOUT, refimpl.open_device("cpu"))


def load(checkpoint: Path) -> PoseModel:
    model = refimpl.load_model(checkpoint, refimpl.open_device("cpu"))
    if variant_of(model) != "soundmhpe" or model.config.frames_in > WINDOW.frames:
        raise refimpl.UserError(
            f"{checkpoint} is not the paper's network on at most {WINDOW.frames} frames of audio: "
            "give one from `soundmhpe train` without --variant"
        )
    return model


def in_float64(model: PoseModel) -> PoseModel:
    """The same model on the plain NumPy definitions, exact enough for finite differences."""
    backend = refimpl.open_device("reference", "float64")
    exact = refimpl.SoundMHPE(model.config, model.layout, model.statistics, backend=backend)
    exact.parameters.load(model.parameters.unpack(model.parameters.values))
    return exact


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--checkpoint", type=Path, help="use this model (default: train a small one briefly)")
    add("--minutes", type=float, default=45, help="to simulate for that, as in train (default: 45)")
    add("--steps", type=int, default=1200, help="to train it for (default: 1200)")
    options = parser.parse_args()
    given = load(options.checkpoint) if options.checkpoint else None
    out = refimpl.new_folder("walkthrough")

    audio, poses = listen(out)
    features = transform(audio, out)
    show_masks(out)

    heading("4. A model")
    model = given or train_briefly(options.minutes, options.steps)
    score(model)
    model, config = in_float64(model), model.config
    rows = [scale.rows(config.frames_in) for scale in AMP_LAYOUT.scales]
    features = [x[None, -count:] for x, count in zip(features, rows, strict=True)]
    truth = poses[None, -config.frames_out :]

    attend(model, features, out)
    slots = pair_up(model, features, truth, out)
    one_gradient(model, features, truth, slots)
    hand_gradient(model, features, slots[0], out)
    print(f"\nThe pictures are in {out}")


if __name__ == "__main__":
    with plain_errors():
        main()
