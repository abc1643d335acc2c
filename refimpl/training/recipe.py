"""The options that decide a run, as `run.json` keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..formats.manifest import read_manifest
from ..layout import Layout
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..presets import PRESETS, Preset
from ..schema import parse
from ..simulate.lab import DEFAULT_LAB, LABS, Lab
from ..variants import VARIANTS
from .folder import CHECKPOINT, OPTIONS, read_options

SIMULATION = ("minutes", "placement", "motion", "lab")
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
    lab: Lab | None = None

    @classmethod
    def new(cls, preset: str, variant: str = "soundmhpe", **given: Any) -> "Recipe":
        """With the preset's values for what is not given."""
        ready = VARIANTS[variant].preset(preset)
        defaults: dict[str, Any] = {"steps": ready.schedule.steps}
        if "data" not in given:
            defaults |= {"minutes": ready.minutes, "placement": ready.placement, "lab": DEFAULT_LAB}
        elif clash := given.keys() & SIMULATION:
            raise UserError(f"--{min(clash)} sets up a simulation, so it cannot go with --data")
        return cls(preset, variant, **defaults | given)

    @classmethod
    def read(cls, folder: Path) -> "Recipe":
        """That of the run in `folder`."""
        stored = read_options(folder).options
        try:
            recipe = parse(cls, stored)
            if recipe.preset not in PRESETS or recipe.variant not in VARIANTS:
                raise UserError("its preset or variant is unknown")
            if missing := cls.__dataclass_fields__.keys() - stored.keys():
                raise UserError(f"{min(missing)} is missing")
        except UserError as error:
            raise UserError(
                f"{folder / OPTIONS} has been changed, so its run cannot be resumed: {error}"
            ) from error
        return recipe

    def refuse_old_simulator(self, folder: Path) -> None:
        """Refuse to go on with a run whose takes this version cannot make again."""
        if not (self.data or self.lab):
            raise UserError(
                f"the run in {folder} used the simulator of version 0.2.0 or before, which is "
                "gone. To keep its weights, start a new run with another --out and with "
                f"--init {folder / CHECKPOINT}"
            )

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

        for name, own in vars(self).items():
            if (other := options.get(name, own)) != own:
                if isinstance(own, Lab) and isinstance(other, Lab):
                    key = next(key for key in vars(own) if vars(own)[key] != vars(other)[key])
                    return f"a --lab whose {key} is {vars(own)[key]}, not {vars(other)[key]}"
                return f"{spelt(name, own)}, and now has {spelt(name, other)}"
        return None

    @property
    def settings(self) -> Preset:
        """The variant's preset, with these steps and this seed."""
        preset = VARIANTS[self.variant].preset(self.preset)
        return replace(preset, schedule=replace(preset.schedule, steps=self.steps, seed=self.seed))

    @property
    def layout(self) -> Layout:
        layout = VARIANTS[self.variant].layout
        takes = read_manifest(Path(self.data)).takes if self.data else ()
        other_probe = bool(takes) and all("probe" in take.accept for take in takes)
        levels_itself = layout.on_host  # as `plus` does
        return replace(
            layout, levelled=self.settings.levelled and not (levels_itself or other_probe)
        )

    def describe_data(self) -> str:
        motion = f"motion from {self.motion}" if self.motion else "procedural motion"
        names = [f"the {name} lab" for name, lab in LABS.items() if lab == self.lab]
        if not self.lab:
            names.append("the room of version 0.2.0 or before")
        elif self.lab.measured:
            names.append(f"the room of {self.lab.measured}")
        lab = names[0] if names else "a lab of your own"
        return self.data or f"simulated audio in {lab}, placement {self.placement}, {motion}"


def variant_of(model: PoseModel) -> str | None:
    """The variant that `model` is, at any size; None if it is none of them."""

    def switches(config: ModelConfig) -> list[object]:
        return [getattr(config, name) for name in SWITCHES]

    for name, variant in VARIANTS.items():
        alike = switches(variant.preset("paper").model) == switches(model.config)
        if alike and _windows(variant.layout) == _windows(model.layout):
            return name
    return None


def _windows(layout: Layout) -> list[float] | None:
    return [scale.frames for scale in layout.scales] if layout.hears_our_probe else None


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
