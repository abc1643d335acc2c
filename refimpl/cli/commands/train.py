"""Train on all subject groups but one, then score and draw that one."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...presets import PRESETS
from ...variants import VARIANTS
from ..options import add_device, add_simulation, add_variant, given_options, open_and_announce

if TYPE_CHECKING:
    from ....autograd import Backend
    from ...model.base import PoseModel
    from ...training.recipe import Recipe
    from ...training.run import Run


def add_arguments(parser: ArgumentParser) -> None:
    add_device(parser)
    add = parser.add_argument
    add("--preset", choices=PRESETS, help="default: paper-short on a GPU, else quick")
    add_variant(parser)
    add("--data", type=Path, metavar="DIR", help="a folder with a manifest (default: simulate)")
    add("--cache", type=Path, metavar="DIR", help="for --data's features (default: its cache/)")
    add("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    add("--fold", help="the group to test on: its name, or its number from 0 (default: first)")
    add("--steps", type=int, help="default: the preset's")
    add("--seed", type=int, help="of the weights, the batches and the simulation (default: 0)")
    add("--init", type=Path, metavar="CHECKPOINT", help="fine-tune this model")
    add("--resume", action="store_true", help="go on with the run in --out, or the last in runs/")
    simulation = parser.add_argument_group("without --data (defaults: the preset's)")
    simulation.add_argument("--minutes", type=float, help="of audio, over all three groups")
    add_simulation(simulation)


def run(options: Namespace) -> None:
    from ...evaluation.evaluate import evaluate
    from ...evaluation.table import metrics_table
    from ...training.run import save_results

    with open_run(options) as opened:
        training, test = opened.load_data()
        with opened.trainer(training, opened.config, opened.schedule) as trainer:
            model = trainer.run().model
        metrics = evaluate(model, test)
        save_results(opened.folder, trainer, metrics, test)
        print(f"\n{metrics_table(metrics)}\n")


@contextmanager
def open_run(options: Namespace) -> Iterator["Run"]:
    """The new or resumed run that the options describe, announced, with its folder held."""
    from ...training.folder import claim_folder, latest_folder, new_folder, read_options
    from ...training.recipe import Recipe
    from ...training.run import Run

    given = given_options(options, Recipe.__dataclass_fields__)
    device, precision = options.device, options.precision
    if options.resume:
        out = options.out or latest_folder()
        stored = read_options(out)
        if device in ("auto", stored.device):
            device, precision = stored.device, precision or stored.precision
    backend = open_and_announce(device, precision)
    recipe, init = _go_on(out, given) if options.resume else _begin(given, backend)
    _announce(recipe, init)
    if not options.resume:
        suffix = "" if recipe.variant == "soundmhpe" else f"-{recipe.variant}"
        out = options.out or new_folder(recipe.preset + suffix)

    with claim_folder(out, resume=options.resume) as folder:
        print(f"Output:   {out}{' (resuming)' if options.resume else ''}", flush=True)
        if not options.resume:
            folder.write_options(asdict(recipe), backend)
        try:
            yield Run(recipe, backend, folder, init)
        except KeyboardInterrupt:
            print(f"To go on, add to the same command: --resume --out {out}")
            raise
    print(f"The checkpoint, metrics.json, loss.png and poses.gif are in {out}")


def _begin(given: dict[str, Any], backend: "Backend") -> tuple["Recipe", "PoseModel | None"]:
    from ...training.checkpoint import load_model
    from ...training.recipe import Recipe, require_variant

    init, large = None, backend.name == "gpu"
    if "init" in given:
        init = load_model(given["init"])
        variant = require_variant(init, given.get("variant")) or "soundmhpe"
        given = given | {"variant": variant}
        large = init.config.width > VARIANTS[variant].preset("quick").model.width
    return Recipe.new(**{"preset": "paper-short" if large else "quick"} | given), init


def _go_on(out: Path, given: dict[str, Any]) -> tuple["Recipe", "PoseModel | None"]:
    from ...training.checkpoint import load_model
    from ...training.folder import CHECKPOINT
    from ...training.recipe import Recipe

    recipe = Recipe.read(out)
    recipe.refuse_old_simulator(out)
    recipe = recipe.resumed(**given)
    # A run that has a checkpoint of its own no longer needs the one that it began from.
    source = out / CHECKPOINT if (out / CHECKPOINT).exists() else recipe.init
    return recipe, load_model(source) if source else None


def _announce(recipe: "Recipe", init: "PoseModel | None") -> None:
    from ...variants.architectures import build_model

    config, schedule = recipe.settings.model, recipe.settings.schedule
    model = init or build_model(config, recipe.layout)
    name = recipe.init or f"{recipe.variant}, {recipe.preset}"
    length = f"{schedule.steps:,} steps" if schedule.steps else f"{schedule.epochs} epochs"
    print(f"Model:    {name}, {model.parameters.count:,} parameters")
    print(f"Schedule: {length} at batch {schedule.batch}, seed {schedule.seed}")
    print(f"Data:     {recipe.describe_data()}")
