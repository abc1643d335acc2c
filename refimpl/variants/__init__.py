"""What `--variant` chooses: the paper's model, its ablations, its baselines, or our `plus`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..presets import PRESETS, Preset

if TYPE_CHECKING:
    from ..layout import Layout


@dataclass(frozen=True)
class Variant:
    """A difference from the paper's model. Changes name fields of `ModelConfig` or `Schedule`."""

    summary: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    by_preset: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # further changes
    windows: tuple[float, ...] = (1, 2, 4)  # of the STFT, in units of L
    features: str = "log-mel"

    @property
    def layout(self) -> "Layout":
        from ..layout import audio_layout  # which loads SciPy, as a command's help must not

        return audio_layout(self.windows, self.features)

    def preset(self, name: str) -> Preset:
        """That preset, for this variant.

        >>> VARIANTS["no-tpd"].preset("quick").model.query_per_frame
        False
        """
        preset, changes = PRESETS[name], {**self.changes, **self.by_preset.get(name, {})}
        of_schedule = {k: changes.pop(k) for k in list(changes) if hasattr(preset.schedule, k)}
        return replace(
            preset,
            model=replace(preset.model, **changes),
            schedule=replace(preset.schedule, **of_schedule),
        )


VARIANTS = {
    "soundmhpe": Variant("the paper's model"),
    "shibata": Variant(
        "baseline: Shibata et al.'s convolutional network, with intensity vectors",
        {"architecture": "shibata"},
        {"quick": {"stage_width": 8}},
        windows=(1,),
        features="intensity",
    ),
    "yan": Variant(
        "baseline: Yan et al.'s two-stage transformer",
        {"architecture": "yan", "encoder_blocks": 6, "decoder_blocks": 3},
        {
            "quick": {
                "encoder_blocks": 2,
                "decoder_blocks": 1,
                "joint_blocks": 1,
                "learning_rate": 6e-3,
            }
        },
        windows=(1,),
    ),
    "no-ame": Variant(
        "window L alone; standard self-attention in the encoder",
        {"grouped_encoder": False},
        windows=(1,),
    ),
    "no-tpd": Variant(
        "one query a slot; standard self-attention in the decoder",
        {"grouped_decoder": False, "query_per_frame": False},
    ),
    "standard-encoder": Variant("TSA and FSA attend to everything", {"grouped_encoder": False}),
    "standard-decoder": Variant("MSA and ISA attend to everything", {"grouped_decoder": False}),
    "windows-quarter": Variant("STFT windows L/4, L/2 and L", windows=(0.25, 0.5, 1)),
    "windows-half": Variant("STFT windows L/2, L and 2L", windows=(0.5, 1, 2)),
    "windows-two": Variant("STFT windows L and 2L", windows=(1, 2)),
    "plus": Variant(
        "ours, beyond the paper: the room's response, a dense network, a loss on distances",
        {"architecture": "plus"},
        {
            "quick": {"width": 256, "ffn_width": 512, "encoder_blocks": 2, "frames_in": 8}
            | {"steps": 12_000, "batch": 128, "learning_rate": 2e-3, "weight_decay": 0.6},
            "radar": {"width": 128, "ffn_width": 256, "encoder_blocks": 3}
            | {"steps": 8000, "learning_rate": 2e-3, "dropout": 0.6, "weight_decay": 0.1},
        },
        windows=(4,),
        features="echoes-and-bass",
    ),
}
