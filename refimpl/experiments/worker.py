"""Working through a grid's runs, beside any other processes that do the same."""

import gc
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property

from ...autograd import Backend
from ..data.dataset import Dataset
from ..errors import UserError
from ..evaluation.evaluate import evaluate, scored_windows
from ..layout import Layout
from ..training.checkpoint import load_model
from ..training.folder import CHECKPOINT, METRICS, OPTIONS, FolderInUse, RunFolder, hold_folder
from ..training.folds import Fold, load_folds, of_group, simulate_tests
from ..training.loop import train
from ..training.run import Run, save_results
from ..views.attention import draw_attention
from .grid import ATTENTION, Cell, Grid, turn_at
from .report import write_report

log = logging.getLogger(__name__)


def work_through(grid: Grid, runs: Sequence[Cell], backend: Backend) -> list[Cell]:
    """Finish `runs`, one layout at a time. Those that other processes hold are returned."""
    by_layout: dict[Layout, list[Cell]] = {}
    for run in runs:
        by_layout.setdefault(run.recipe.layout, []).append(run)
    for layout, sharing in by_layout.items():
        worker = Worker(grid, layout, backend, sharing)
        for run in filter(grid.missing, sharing):
            try:
                with hold_folder(run.path) as folder:
                    worker.finish(run, folder)
            except FolderInUse:
                continue
            write_report(grid.out)
            gc.collect()  # the run's copy of the data on the device
    return [run for run in runs if grid.missing(run)]


class Worker:
    """For `runs` that share a layout. Their data is made when it is first needed, and once."""

    def __init__(self, grid: Grid, layout: Layout, backend: Backend, runs: Sequence[Cell]) -> None:
        self.grid, self.layout, self.backend, self.runs = grid, layout, backend, runs
        self._further: dict[str, Dataset] = {}

    def finish(self, run: Cell, folder: RunFolder) -> None:
        name = f"{run.recipe.variant}, group {run.group}"
        if METRICS in self.grid.missing(run):
            log.info("%s: training", name)
            self._train(run, folder)
        if not (missing := self.grid.missing(run)):
            return
        model = load_model(folder.path / CHECKPOINT, self.backend)
        for file, conditions in self.grid.further_tests.items():
            if file in missing:
                if file not in self._further:
                    self._further[file] = simulate_tests(
                        run.recipe, self.layout, self.backend, self.groups, **conditions
                    )
                metrics = evaluate(model, of_group(self._further[file], run.group))
                with turn_at(self.grid.out):
                    self.grid.require_own()
                    folder.write_json(file, metrics | conditions)
        if ATTENTION in missing:
            draw_attention(folder.path / ATTENTION, model, self.folds[run.group].test)
        log.info("%s: finished, in %s", name, folder.path)

    @cached_property
    def groups(self) -> list[str]:
        return sorted({run.group for run in self.runs if self.grid.missing(run)})

    @cached_property
    def folds(self) -> dict[str, Fold]:
        return load_folds(self.runs[0].recipe, self.layout, self.backend, self.groups)

    def _train(self, run: Cell, folder: RunFolder) -> None:
        if (folder.path / CHECKPOINT).exists() and not (folder.path / OPTIONS).exists():
            raise UserError(f"{folder.path} holds a checkpoint but no {OPTIONS}: move it away")
        fold, preset = self.folds[run.group], run.recipe.settings
        scored_windows(fold.test, preset.model)
        # One step that is thrown away, so that compiling the kernels counts in no run's time.
        few = [t for t in fold.training.takes if t.people and t.frames >= preset.model.frames_in][
            :9
        ]
        once = replace(preset.schedule, steps=1)
        sample = fold.training.only(few or fold.training.takes)
        train(sample, preset.model, once, backend=self.backend, progress=False)
        with turn_at(self.grid.out):  # only now: options that were refused must not bind the folder
            self.grid.require_own()
            folder.write_options(asdict(run.recipe), self.backend)
        training = Run(run.recipe, self.backend, folder)
        with training.trainer(fold.training, training.config, training.schedule) as trainer:
            model = trainer.run().model
        save_results(folder, trainer, evaluate(model, fold.test), None)
