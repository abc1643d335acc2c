"""The ready-made runs: a model, a schedule, and the data to simulate when none is given."""

import math
from dataclasses import dataclass, replace

from .model.config import ModelConfig
from .schedule import Schedule


@dataclass(frozen=True)
class Preset:
    model: ModelConfig
    schedule: Schedule
    minutes: float  # over all three groups
    placement: str
    take_seconds: float = 2.4
    test_minutes: float = math.inf  # no more of the test group is simulated
    levelled: bool = True  # ours: see `features.levelling`


_SHORT = Schedule(shape="one-cycle", weight_decay=0.1, beta2=0.95)
PRESETS = {
    # In a few minutes, many short windows from many short takes teach more than fewer long ones.
    "quick": Preset(
        ModelConfig(
            width=64,
            heads=4,
            ffn_width=256,
            encoder_blocks=1,
            decoder_blocks=1,
            slots=4,
            frames_in=4,
            frames_out=4,
        ),
        replace(_SHORT, steps=11_000, learning_rate=3e-3, batch=64),
        minutes=300,
        placement="marks",
        take_seconds=1.2,
        test_minutes=15,
    ),
    "paper-short": Preset(
        ModelConfig(),
        replace(_SHORT, steps=15_000, learning_rate=5e-4, batch=128),
        minutes=360,
        placement="free",
    ),
    "paper": Preset(ModelConfig(), Schedule(), minutes=360, placement="free", levelled=False),
}
