"""How long to train, and how fast."""

import math
from dataclasses import dataclass
from typing import Literal

from .errors import UserError

FRAMES_PER_WINDOW = 8  # an epoch draws one window for this many frames
WARM_UP = 0.1  # of a one-cycle schedule's steps
MOST = 10**9


@dataclass(frozen=True)
class Schedule:
    """The defaults are the paper's, except where marked as ours. `steps` overrides `epochs`."""

    epochs: int = 500
    steps: int | None = None
    learning_rate: float = 5e-5
    weight_decay: float = 1e-4
    batch: int = 32  # ours
    beta2: float = 0.999  # ours
    shape: Literal["constant", "one-cycle"] = "constant"  # ours
    seed: int = 0  # of the initial weights, the order of windows and dropout

    def __post_init__(self) -> None:
        if min(self.epochs, self.batch, 1 if self.steps is None else self.steps) < 1:
            raise UserError("epochs, steps and batch must be at least 1")
        if max(self.epochs, self.batch, self.steps or 1) > MOST:
            raise UserError(f"epochs, steps and batch must be at most {MOST:,}")
        if not (0 < self.learning_rate < math.inf and 0 <= self.weight_decay < math.inf):
            raise UserError("the learning rate must be positive, and the weight decay not negative")
        if self.shape not in ("constant", "one-cycle"):
            raise UserError(f"a schedule's shape is constant or one-cycle, not {self.shape!r}")
        if not 0 <= self.beta2 < 1:
            raise UserError("beta2 must be at least 0 and below 1")
        if self.seed < 0:
            raise UserError("the seed must not be negative")

    def total_steps(self, frames: int) -> int:
        """For a training set of so many frames."""
        return self.steps or math.ceil(self.epochs * frames / FRAMES_PER_WINDOW / self.batch)

    def rate(self, step: int, total: int) -> float:
        """At `step`, counted from 0. One cycle is a straight rise and a straight fall."""
        if self.shape == "constant":
            return self.learning_rate
        progress = (step + 0.5) / total
        return self.learning_rate * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
