"""A whole run: train, score on unseen takes, and draw."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ...autograd import Backend
from ..data.dataset import Dataset
from ..evaluation.evaluate import evaluate, scored_windows
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..schedule import Schedule
from ..schema import parse
from .checkpoint import load_checkpoint
from .folder import ANIMATION, CHECKPOINT, LOSS_CURVE, METRICS, RunFolder
from .loop import train
from .recipe import Recipe
from .timing import timed


def train_and_report(
    training: Dataset,
    test: Dataset,
    config: ModelConfig,
    schedule: Schedule,
    *,
    backend: Backend,
    folder: RunFolder,
    init: PoseModel | None = None,
    animate: bool = True,
    accepted: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Leave a checkpoint, `metrics.json`, the loss curve and an animation; return the metrics."""
    from ..views.animation import draw_animation  # matplotlib takes a second to import
    from ..views.loss_curve import draw_loss_curve

    scored_windows(test, config)  # a test set that cannot be scored is refused before training
    with timed(folder):
        model, losses = train(
            training,
            config,
            schedule,
            backend=backend,
            init=init,
            checkpoint=folder.path / CHECKPOINT,
            accepted=accepted,
        )
    training.release_pages()  # or both parts of a large data set would be resident at once
    metrics = evaluate(model, test) | {
        "steps": len(losses),
        "device": backend.name,
        "dtype": backend.dtype.name,
    }
    folder.write_json(METRICS, metrics)
    draw_loss_curve(folder.path / LOSS_CURVE, losses, simulated=training.simulated)
    if animate:
        draw_animation(folder.path / ANIMATION, model, test)
    return metrics


def run_recipe(
    recipe: Recipe,
    fold: tuple[Dataset, Dataset],
    *,
    backend: Backend,
    folder: RunFolder,
    init: PoseModel | None = None,
    animate: bool = True,
) -> dict[str, Any]:
    """`train_and_report` for a recipe, which is remembered unless the checkpoint refuses it."""
    config, schedule = init.config if init else recipe.settings.model, recipe.settings.schedule
    if (path := folder.path / CHECKPOINT).exists() and (progress := load_checkpoint(path)[1]):
        # A run ends as it began, even if an upgrade has changed its preset.
        began = {name: progress.settings.get(name, now) for name, now in vars(schedule).items()}
        schedule = parse(Schedule, began | {"epochs": schedule.epochs, "steps": schedule.steps})
    return train_and_report(
        *fold,
        config,
        schedule,
        backend=backend,
        folder=folder,
        init=init,
        animate=animate,
        accepted=lambda: folder.write_options(asdict(recipe), backend),
    )
