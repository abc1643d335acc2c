"""What each idea in `plus` is worth: leave it out, train, and score on held-out subjects.

It simulates `quick`'s amount of training data with seven subjects of groups B and C, and scores on
the other three.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from soundmhpe import refimpl
from soundmhpe.autograd import Array, Tensor, ops
from soundmhpe.refimpl.cli import plain_errors
from soundmhpe.refimpl.cli.options import add_device
from soundmhpe.refimpl.features.echoes import STILL
from soundmhpe.refimpl.model.decoder import Prediction
from soundmhpe.refimpl.model.loss import BatchSize
from soundmhpe.refimpl.simulate import TakePlan
from soundmhpe.refimpl.variants import VARIANTS, Variant
from soundmhpe.refimpl.variants.architectures import ARCHITECTURES
from soundmhpe.refimpl.variants.plus.network import Plus

HELD_OUT = ["B2", "C1", "C4"]
FINAL = VARIANTS["plus"]
# Ideas are left out of this version, which is more cautious than the final one.
PLUS = replace(
    FINAL,
    changes={**FINAL.changes, "rooms": 4, "dropout": 0.1},
    by_preset={"quick": {**FINAL.by_preset["quick"], "steps": 18_000}},
)


class SquaredLoss(Plus):
    architecture = "squared"

    def loss(
        self, features: Sequence[Tensor], seeds: Array, targets: Array, whole: BatchSize
    ) -> Tensor:
        return refimpl.PoseModel.loss(self, features, seeds, targets, whole)


class Transformer(refimpl.SoundMHPE):
    architecture = "transformer"
    loss = Plus.loss  # type: ignore[assignment]


class MovingOnly(Plus):
    architecture = "moving"

    def forward(self, standardised: Sequence[Tensor], seeds: Array | None) -> Prediction:
        kept = np.ones((self.layout.channels, 1))
        kept[STILL] = 0
        mask = Tensor(self.backend.array(kept, self.backend.dtype), self.backend)
        return super().forward([ops.multiply(x, mask) for x in standardised], seeds)


class Row(NamedTuple):
    title: str
    variant: Variant


def plus_with(**changes: Any) -> Variant:
    return replace(PLUS, by_preset={"quick": {**PLUS.by_preset["quick"], **changes}})


TRANSFORMER = replace(
    PLUS,
    changes={**PLUS.changes, "architecture": "transformer", "dropout": 0.0},
    by_preset={"quick": {"frames_in": PLUS.preset("quick").model.frames_in}},
)
ROWS = {
    "plus": Row("`plus`", FINAL),
    "start": Row("the starting point", PLUS),
    "echoes": Row(
        "log-mel at 4L, and so no mirror or other rooms", replace(PLUS, features="log-mel")
    ),
    "still": Row("no still sound", plus_with(architecture="moving", rooms=0)),
    "dense": Row("`quick`'s transformer, at its own batch and rate", TRANSFORMER),
    "distance": Row("the paper's loss", plus_with(architecture="squared")),
    "mirror": Row("no mirror images", plus_with(mirror=False)),
    "rooms": Row("no other rooms", plus_with(rooms=0)),
    "dropout": Row("no dropout", plus_with(dropout=0.0)),
    "context": Row("no context: 4 frames in", plus_with(frames_in=4)),
}


def split(plans: list[TakePlan]) -> tuple[list[TakePlan], list[TakePlan]]:
    """Takes are cast anew. Sorting them by who is in them would leave hardly any crowds."""
    random = np.random.default_rng(0)

    def cast(plan: TakePlan, pool: list[str]) -> TakePlan:
        chosen = random.choice(pool, len(plan.subjects), replace=False)
        return replace(plan, subjects=tuple(chosen.tolist()))

    ours = [plan for plan in plans if plan.group != "A"]
    rest = sorted({name for plan in ours for name in plan.subjects} - set(HELD_OUT))
    count = len(ours) // 12
    return [cast(p, rest) for p in ours[count:]], [cast(p, HELD_OUT) for p in ours[:count]]


def validate(
    variant: Variant, device: str, minutes: float | None, steps: int | None
) -> tuple[list[dict[str, Any]], float]:
    """The held-out subjects' metrics in the usual and the unseen room, and the training time."""
    preset, backend = variant.preset("quick"), refimpl.open_device(device)
    plans = refimpl.plan_takes(
        minutes=minutes or preset.minutes, placement="marks", take_seconds=preset.take_seconds
    )
    seen, held_out = split(plans)
    unseen = [replace(plan, room="unseen") for plan in held_out]
    training, *tests = (
        refimpl.simulated_dataset(part, variant.layout, backend)
        for part in (seen, held_out, unseen)
    )
    schedule = replace(preset.schedule, steps=steps or preset.schedule.steps)
    began = time.perf_counter()
    model, _ = refimpl.train(training, preset.model, schedule, backend=backend)
    seconds = time.perf_counter() - began
    return [refimpl.evaluate(model, test) for test in tests], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW")
    parser.add_argument("--minutes", type=float, help="over all three groups (default: quick's)")
    parser.add_argument("--steps", type=int, help="default: each row's own")
    add_device(parser)
    options = parser.parse_args()
    ARCHITECTURES.update(
        {kind.architecture: kind for kind in (SquaredLoss, Transformer, MovingOnly)}
    )
    print("| Simulated audio | MPJPE | PA-MPJPE | MPJPE, unseen room | Seconds |")
    print("|---|" + "---:|" * 4)
    for title, variant in map(ROWS.__getitem__, options.only):
        (usual, unseen), seconds = validate(variant, options.device, options.minutes, options.steps)
        figures = usual["mpjpe_mm"], usual["pa_mpjpe_mm"], unseen["mpjpe_mm"]
        errors = (f"{figure:.1f}" for figure in figures)
        print(f"| {title} | {' | '.join(errors)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    with plain_errors():
        main()
