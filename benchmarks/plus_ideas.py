"""What each idea in `plus` is worth: leave it out, train, and score on held-out subjects.

It uses `quick`'s simulated takes of groups B and C, and never group A's.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from soundmhpe import refimpl
from soundmhpe.autograd import Array, Tensor
from soundmhpe.refimpl.architectures import ARCHITECTURES
from soundmhpe.refimpl.cli import plain_errors
from soundmhpe.refimpl.cli.options import add_device
from soundmhpe.refimpl.model.loss import BatchSize
from soundmhpe.refimpl.plus.network import Plus
from soundmhpe.refimpl.variants import VARIANTS, Variant

HELD_OUT = {"B2", "C1", "C4"}
PAPERS, PLUS = VARIANTS["soundmhpe"], VARIANTS["plus"]


class SquaredLoss(Plus):
    architecture = "squared"

    def loss(
        self, features: Sequence[Tensor], seeds: Array, targets: Array, whole: BatchSize
    ) -> Tensor:
        return refimpl.PoseModel.loss(self, features, seeds, targets, whole)


class Transformer(refimpl.SoundMHPE):
    architecture = "transformer"
    loss = Plus.loss  # type: ignore[assignment]


class Row(NamedTuple):
    title: str
    variant: Variant


def plus_with(**changes: Any) -> Variant:
    return replace(PLUS, by_preset={"quick": {**PLUS.by_preset["quick"], **changes}})


ROWS = {
    "plus": Row("`plus`", PLUS),
    "echoes": Row("log-mel at 4L, and so no mirror", replace(PLUS, features="log-mel")),
    "dense": Row(
        "`quick`'s transformer, with its schedule and no dropout",
        replace(PLUS, changes={"architecture": "transformer", "mirror": True}, by_preset={
            "quick": {"frames_in": PLUS.preset("quick").model.frames_in}
        }),
    ),
    "distance": Row("the paper's loss", plus_with(architecture="squared")),
    "mirror": Row("no mirror images", plus_with(mirror=False)),
    "dropout": Row("no dropout", plus_with(dropout=0.0)),
    "context": Row("no context: 4 frames in", plus_with(frames_in=4)),
    "soundmhpe": Row("`soundmhpe`", PAPERS),
}  # fmt: skip


def validate(
    variant: Variant, device: str, minutes: float | None, steps: int | None
) -> tuple[dict[str, Any], float]:
    """The metrics on the held-out subjects, and the seconds of training."""
    preset, backend = variant.preset("quick"), refimpl.open_device(device)
    plans = refimpl.plan_takes(
        minutes=minutes or preset.minutes, placement="marks", take_seconds=preset.take_seconds
    )
    training, held_out = (
        refimpl.simulated_dataset(part, variant.layout, backend)
        for part in (
            [p for p in plans if p.group != "A" and HELD_OUT.isdisjoint(p.subjects)],
            [p for p in plans if HELD_OUT.issuperset(p.subjects)],
        )
    )
    schedule = replace(preset.schedule, steps=steps or preset.schedule.steps)
    began = time.perf_counter()
    model, _ = refimpl.train(training, preset.model, schedule, backend=backend)
    seconds = time.perf_counter() - began
    return refimpl.evaluate(model, held_out), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW")
    parser.add_argument("--minutes", type=float, help="over all three groups (default: quick's)")
    parser.add_argument("--steps", type=int, help="default: each row's own")
    add_device(parser)
    options = parser.parse_args()
    ARCHITECTURES.update({kind.architecture: kind for kind in (SquaredLoss, Transformer)})
    print("| Simulated audio | MPJPE | Root-relative | PA-MPJPE | Seconds |\n|---|" + "---:|" * 4)
    for title, variant in map(ROWS.__getitem__, options.only):
        metrics, seconds = validate(variant, options.device, options.minutes, options.steps)
        errors = (f"{metrics[name]:.1f}" for name in ("mpjpe_mm", "root_mpjpe_mm", "pa_mpjpe_mm"))
        print(f"| {title} | {' | '.join(errors)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    with plain_errors():
        main()
