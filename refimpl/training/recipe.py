"""The options that decide a run, as `run.json` keeps them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..presets import PRESETS, Preset
from ..variants import VARIANTS
from .folder import OPTIONS, read_options

SIMULATION = ("minutes", "placement", "motion")
FREE_TO_CHANGE = ("data", "cache")  # on resuming, for folders that have moved
SWITCHES = ("architecture", "grouped_encoder", "grouped_decoder", "query_per_frame")


@dataclass(frozen=True)
class Recipe:
    """Each field is the option of `soundmhpe train` of that name. Paths are absolute."""

    preset: str
    variant: str
    steps: int | None
    seed: int = 0
    fold: str | None = None
    init: str | None = None
    data: str | None = None
    cache: str | None = None
    minutes: float | None = None
    placement: str | None = None
    motion: str | None = None

    @classmethod
    def new(cls, preset: str, variant: str = "soundmhpe", **given: Any) -> "Recipe":
        """With the preset's values for what is not given."""
        ready = VARIANTS[variant].preset(preset)
        defaults: dict[str, Any] = {"steps": ready.schedule.steps}
        if "data" not in given:
            defaults |= {"minutes": ready.minutes, "placement": ready.placement}
        elif clash := given.keys() & SIMULATION:
            raise UserError(f"--{min(clash)} sets up a simulation, so it cannot go with --data")
        return cls(preset, variant, **defaults | given)

    @classmethod
    def read(cls, folder: Path) -> "Recipe":
        """That of the run in `folder`."""
        stored = read_options(folder)
        whole = stored.keys() == cls.__dataclass_fields__.keys()
        if not (whole and stored["preset"] in [*PRESETS] and stored["variant"] in [*VARIANTS]):
            raise UserError(f"{folder / OPTIONS} has been changed, so its run cannot be resumed")
        return cls(**stored)

    def resumed(self, **given: Any) -> "Recipe":
        """With the options that may change when a run goes on. Other changes are refused."""
        free = list(FREE_TO_CHANGE) if self.data else []
        if self.settings.schedule.shape == "constant":
            free.append("steps")
        if clash := self.difference({k: v for k, v in given.items() if k not in free}):
            raise UserError(f"this run cannot go on: it was started with {clash}")
        return replace(self, **given)

    def difference(self, options: Mapping[str, Any]) -> str | None:
        """The first of `options` that is another here, in words."""

        def spelt(name: str, value: object) -> str:
            return f"no --{name}" if value is None else f"--{name} {value}"

        for name, own in asdict(self).items():
            if options.get(name, own) != own:
                return f"{spelt(name, own)}, and now has {spelt(name, options[name])}"
        return None

    @property
    def settings(self) -> Preset:
        """The variant's preset, with these steps and this seed."""
        preset = VARIANTS[self.variant].preset(self.preset)
        return replace(preset, schedule=replace(preset.schedule, steps=self.steps, seed=self.seed))

    def describe_data(self) -> str:
        motion = f"motion from {self.motion}" if self.motion else "procedural motion"
        return self.data or f"simulated audio, placement {self.placement}, {motion}"


def variant_of(model: PoseModel) -> str | None:
    """The variant that `model` is, at any size; None if it is none of them."""

    def switches(config: ModelConfig) -> list[object]:
        return [getattr(config, name) for name in SWITCHES]

    for name, variant in VARIANTS.items():
        alike = switches(variant.preset("paper").model) == switches(model.config)
        if alike and variant.layout == model.layout:
            return name
    return None


def require_variant(model: PoseModel, wanted: str | None) -> str | None:
    """The variant of a checkpoint's `model`, which `--variant` may repeat but not contradict."""
    found = variant_of(model)
    if wanted not in (None, found):
        kind = f"the variant {found}" if found else "none of the variants"
        raise UserError(f"the checkpoint is {kind}, not {wanted}: leave out --variant")
    return found


def sensor_preset(sensor: str, variant: str, preset: str, **settings: Any) -> Preset:
    """A variant's preset for features that are not from audio, with the sensor's `settings`.

    What the variant has in `by_preset` under the sensor's name comes last.

    >>> sensor_preset("radar", "no-tpd", "quick", slots=2, batch=32).model.slots
    2
    """
    if variant.startswith("windows-"):
        raise UserError(f"{variant} changes the STFT's windows, and {sensor} data has no STFT")
    own = VARIANTS[variant].by_preset
    changes = {**own.get(preset, {}), **settings, **own.get(sensor, {})}
    return replace(VARIANTS[variant], by_preset={preset: changes}).preset(preset)
