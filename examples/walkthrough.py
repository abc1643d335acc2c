"""Follow one window of simulated audio through SoundMHPE, with shapes and pictures.

    python examples/walkthrough.py                                          # trains briefly first
    python examples/walkthrough.py --checkpoint runs/quick/checkpoint.npz   # a better model

docs/walkthrough.md goes with it, with a section for each numbered step here.
"""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from soundmhpe import refimpl
from soundmhpe.autograd import Array, Tensor, gradients
from soundmhpe.autograd.ops.matching import match, matching_costs
from soundmhpe.refimpl import AMP_LAYOUT, AMP_SKELETON, Layout, PoseModel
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
from soundmhpe.refimpl.spectrogram import features_of
from soundmhpe.refimpl.training.recipe import variant_of
from soundmhpe.refimpl.views import walkthrough as pictures

PAPER = refimpl.ModelConfig()
# Two people of group A, who are not trained on, for as long as the paper's window.
WINDOW = TakePlan("window", "A", ("A1", "A2"), PAPER.frames_in, "marks", seed=(0,))
TEST_MINUTES = 9  # over the three groups, of which only A's third is simulated
ONE_QUERY = 40  # whose view through each mask is drawn
NUDGE = 1e-5  # for finite differences


def record(out: Path) -> tuple[Array, Array]:
    heading("1. The sweep and its echoes")
    poses = perform(WINDOW)
    people = bodies([SUBJECTS[name] for name in WINDOW.subjects], poses)
    empty, audio = sound.record(bodies([], poses[:, :0])), sound.record(people)
    level = 10 * np.log10(np.sum((audio - empty)[0] ** 2) / np.sum(empty[0] ** 2))
    print(f"audio {audio.shape}: channels, samples")
    print(f"poses {poses.shape}: frames, people, joints, xyz")
    print(f"What the people change is at {level:.0f} dB against the empty room's sound.")

    def echoes(signal: Array) -> Array:
        """The sweep's spectrum has size 1 everywhere, so to divide by it only undoes its delays."""
        return np.abs(np.fft.ifft(np.fft.rfft(signal[:PERIOD]) / np.fft.rfft(sweep()), PERIOD))

    metres = np.arange(PERIOD) / SAMPLE_RATE * SPEED_OF_SOUND
    near = (metres > WINDOW.lab.distance - 0.2) & (metres < WINDOW.lab.distance + 1.2)
    curves = echoes(empty[0])[near], echoes(audio[0])[near]
    pictures.draw_echoes(out / "echoes.png", metres[near], *curves)
    add_noise(audio, WINDOW.lab, np.random.default_rng(0))
    pictures.draw_sweep(out / "sweep.png", np.tile(sweep(), 2), audio[0])
    return audio, poses


def show_spectrograms(audio: Array, out: Path) -> None:
    heading("2. Three spectrograms")
    features = refimpl.multi_scale_log_mel(audio)
    for scale, x in zip(AMP_LAYOUT.mel_scales, features, strict=True):
        print(f"STFT window of {scale.window} samples: {x.shape}: rows, channels, bands")
    pictures.draw_spectrograms(out / "spectrograms.png", features, WINDOW.frames / FPS)


def show_masks(out: Path) -> None:
    heading("3. Four masks, at the paper's size")
    groupings = *encoder_groupings(AMP_LAYOUT, PAPER.frames_in), *decoder_groupings(PAPER)
    names = "TSA: its spectrogram", "FSA: its stretch of time", "MSA: its slot", "ISA: other slots"
    seen = {}
    for name, grouping in zip(names, groupings, strict=True):
        print(f"{name:25}{grouping.allowed.shape}, keys: {np.unique(grouping.allowed.sum(1))}")
        cells = grouping.allowed[ONE_QUERY].astype(int)
        cells[ONE_QUERY] = 2
        if name.startswith(("TSA", "FSA")):
            seen[name] = [x[:, 0] for x in by_scale(cells, PAPER.frames_in)]
        else:
            seen[name] = np.split(cells, PAPER.slots)
    pictures.draw_masks(out / "masks.png", seen)


def train_briefly(minutes: float, steps: int) -> PoseModel:
    cpu, quick = refimpl.open_device("cpu"), refimpl.PRESETS["quick"]
    schedule = replace(quick.schedule, steps=steps)
    return refimpl.train(simulate(minutes, "BC"), quick.model, schedule, backend=cpu).model


def score(model: PoseModel) -> None:
    metrics = refimpl.evaluate(model, simulate(TEST_MINUTES, "A", model.layout), progress=False)
    print(f"{model.parameters.count:,} parameters, scored on the people of group A:")
    print(refimpl.metrics_table(metrics))


def attend(model: PoseModel, features: list[Array], out: Path) -> None:
    heading("5. Cross-attention")
    print("This model reads the window's last rows:", *(x.shape for x in features))
    weights, confidences = cross_attention(model, features)
    print(f"weights {weights.shape}: windows, blocks, heads, queries, tokens")
    by_slot = weights[0, -1].mean(0).reshape(model.config.slots, -1, weights.shape[-1])
    surest = by_scale(by_slot[confidences[0].argmax()].mean(0), model.config.frames_in)
    pictures.draw_shares(out / "cross-attention.png", "Where the surest slot attends", surest)


def match_slots(model: PoseModel, features: list[Array], truth: Array, out: Path) -> Array:
    heading("6. Matching")
    poses, logits = (x.data for x in model(tensors(model, features)))
    print(f"poses {poses.shape}: windows, slots, frames, coordinates; logits {logits.shape}")
    problem = poses, logits, model.targets(truth), CONFIDENCE_WEIGHT
    costs, slots = matching_costs(*problem)[0], match(*problem)[0]
    for person, slot in enumerate(slots):
        prices = ", ".join(f"{cost:.2f}" for cost in costs[person])
        print(f"person {person} gets slot {slot}; the slots would cost {prices}")
    last_frame = truth[0, -1], model.statistics.metres(poses)[0, :, -1]
    pictures.draw_matching(out / "matching.png", *last_frame, slots)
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
    hand_z = 3 * AMP_SKELETON.joints.index("LeftHand") + 2

    def height(inputs: list[Tensor]) -> Tensor:
        """In the last frame, in millimetres above the mean pose's."""
        return model(inputs).poses[0, slot, -1, hand_z] * 1000 * model.statistics.pose_deviation

    leaves = [Tensor(x, model.backend, requires_grad=True) for x in features]
    slopes = gradients(height(leaves), leaves)
    print("gradient", *(slope.shape for slope in slopes))

    changed = [x + NUDGE * np.sign(slope) for x, slope in zip(features, slopes, strict=True)]
    predicted = NUDGE * sum(np.abs(slope).sum() for slope in slopes)
    found = height(tensors(model, changed)).data - height(tensors(model, features)).data
    print(f"Move every value by {NUDGE} the way that its slope points.")
    print(f"The gradient says that the hand will rise {predicted:.4f} mm. It rises {found:.4f} mm.")
    sizes = [np.abs(slope[0]) for slope in slopes]
    pictures.draw_shares(out / "hand-gradient.png", "What the hand's height depends on", sizes)
    return [predicted, found]


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def tensors(model: PoseModel, arrays: list[Array]) -> list[Tensor]:
    return [Tensor(x, model.backend) for x in arrays]


def by_scale(tokens: Array, frames: int) -> list[Array]:
    """From one value for each token, to (rows, channels) for each spectrogram."""
    rows = [scale.rows(frames) for scale in AMP_LAYOUT.scales]
    return np.split(tokens.reshape(sum(rows), -1), np.cumsum(rows)[:-1])


def simulate(minutes: float, groups: str, layout: Layout = AMP_LAYOUT) -> refimpl.Dataset:
    plans = refimpl.plan_takes(minutes=minutes, placement="marks", take_seconds=WINDOW.frames / FPS)
    chosen = [plan for plan in plans if plan.group in groups]
    return refimpl.simulated_dataset(chosen, layout, refimpl.open_device("cpu"))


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
    weights = model.parameters.unpack(model.parameters.values)
    exact = refimpl.open_device("reference", "float64")
    return model.with_weights(model.config, model.layout, model.statistics, weights, exact)


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--checkpoint", type=Path, help="use this model (default: train a small one briefly)")
    add("--minutes", type=float, default=45, help="to simulate for that, as in train (default: 45)")
    add("--steps", type=int, default=1200, help="to train it for (default: 1200)")
    options = parser.parse_args()
    given = load(options.checkpoint) if options.checkpoint else None
    out = refimpl.new_folder("walkthrough")

    audio, poses = record(out)
    show_spectrograms(audio, out)
    show_masks(out)

    heading("4. A model")
    model = given or train_briefly(options.minutes, options.steps)
    score(model)
    model, config = in_float64(model), model.config
    rows = [scale.rows(config.frames_in) for scale in AMP_LAYOUT.scales]
    whole = features_of(audio, model.layout, model.backend)  # levelled first, if it was trained so
    features = [x[None, -count:].astype(float) for x, count in zip(whole, rows, strict=True)]
    truth = poses[None, -config.frames_out :]

    attend(model, features, out)
    slots = match_slots(model, features, truth, out)
    one_gradient(model, features, truth, slots)
    hand_gradient(model, features, slots[0], out)
    print(f"\nThe pictures are in {out}")


if __name__ == "__main__":
    with plain_errors():
        main()
