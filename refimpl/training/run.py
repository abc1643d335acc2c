"""A whole run in its folder: train, score on unseen takes, and draw."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...autograd import Backend
from ..data.dataset import Dataset
from ..errors import UserError
from ..evaluation.evaluate import evaluate, scored_windows, unfamiliar_share
from ..evaluation.table import unfamiliar_notes
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..schedule import Schedule
from ..schema import parse
from .checkpoint import load_checkpoint
from .folder import ANIMATION, CHECKPOINT, LOSS_CURVE, METRICS, RunFolder
from .folds import Fold, find_group, list_groups, load_folds
from .loop import Trainer
from .provenance import training_groups
from .recipe import Recipe
from .timing import timed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """What a `recipe` trains, on which device, and where its results go."""

    recipe: Recipe
    backend: Backend
    folder: RunFolder
    init: PoseModel | None = None  # that of `--init` or, on resuming, of the folder's checkpoint

    @property
    def config(self) -> ModelConfig:
        return self.init.config if self.init else self.recipe.settings.model

    @property
    def schedule(self) -> Schedule:
        """A resumed run keeps its checkpoint's, even if an upgrade has changed the preset."""
        schedule, path = self.recipe.settings.schedule, self.folder.path / CHECKPOINT
        if not (path.exists() and (progress := load_checkpoint(path)[1])):
            return schedule
        began = {name: progress.settings.get(name, now) for name, now in vars(schedule).items()}
        return parse(Schedule, began | {"epochs": schedule.epochs, "steps": schedule.steps})

    def load_data(self) -> Fold:
        """Simulate or read the takes, and split off the test group."""
        recipe, init = self.recipe, self.init
        group = find_group(recipe.fold, list_groups(recipe))
        layout = init.layout if init else recipe.layout
        if (layout.front_end, layout.levelled) != (recipe.layout.front_end, recipe.layout.levelled):
            log.info("The checkpoint keeps its own features, which are not those of a new model.")
        training, test = fold = load_folds(recipe, layout, self.backend, [group])[group]
        everything = training.only(sorted(training.takes + test.takes, key=lambda take: take.start))
        if recipe.init and init and group in training_groups(everything, init):
            raise UserError(f"{recipe.init} was trained on group {group}: test on another --fold")
        for role, part in (("Training:", training), ("Test:", test)):
            log.info(f"{role:10}group {', '.join(part.groups)}; {part.minutes:.1f} min")
        for note in unfamiliar_notes(unfamiliar_share(init, training) if init else 0, "this sound"):
            log.info(note)
        scored_windows(test, self.config)  # one that cannot be scored is refused before training
        return fold

    @contextmanager
    def trainer(self, data: Dataset, config: ModelConfig, schedule: Schedule) -> Iterator[Trainer]:
        """One that saves to the folder, and goes on from what is there."""
        with _trainer(self.folder, data, config, schedule, self.backend, self.init) as trainer:
            self.folder.write_options(asdict(self.recipe), self.backend)  # now that it is accepted
            yield trainer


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
) -> dict[str, Any]:
    """Leave a checkpoint, `metrics.json`, the loss curve and an animation; return the metrics."""
    scored_windows(test, config)  # a test set that cannot be scored is refused before training
    with _trainer(folder, training, config, schedule, backend, init) as trainer:
        model = trainer.run().model
    return save_results(folder, trainer, evaluate(model, test), test if animate else None)


def save_results(
    folder: RunFolder, trainer: Trainer, metrics: dict[str, Any], animated: Dataset | None
) -> dict[str, Any]:
    """Write `metrics.json`, and draw the loss curve and the first of the `animated` takes."""
    from ..views.animation import draw_animation  # matplotlib takes a second to import
    from ..views.loss_curve import draw_loss_curve

    backend, losses = trainer.model.backend, np.array(trainer.losses)
    metrics = metrics | {"steps": len(losses), "device": backend.name, "dtype": backend.dtype.name}
    folder.write_json(METRICS, metrics)
    draw_loss_curve(folder.path / LOSS_CURVE, losses, simulated=metrics["simulated"])
    if animated:
        draw_animation(folder.path / ANIMATION, trainer.model, animated)
    return metrics


@contextmanager
def _trainer(
    folder: RunFolder,
    data: Dataset,
    config: ModelConfig,
    schedule: Schedule,
    backend: Backend,
    init: PoseModel | None,
) -> Iterator[Trainer]:
    path = folder.path / CHECKPOINT
    with (
        timed(folder),
        Trainer(data, config, schedule, backend=backend, init=init, checkpoint=path) as trainer,
    ):
        yield trainer
    data.release_pages()  # or both parts of a large data set would be resident at once
