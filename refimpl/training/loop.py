"""The loop around the step: batches, the learning rate, the progress bar and checkpoints."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ...autograd import REFERENCE, Array, Backend
from ...autograd.runtime import to_host
from ..data.dataset import Dataset
from ..data.feed import Feed
from ..data.moments import measure_signature
from ..errors import UserError
from ..files import WriteError, require_space
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..progress import progress_bar
from ..schedule import Schedule
from .batches import batches
from .checkpoint import Progress, save_checkpoint
from .interrupts import deferred_interrupt
from .provenance import description_in
from .start import fixed_settings, resume, start
from .step import training_step

SECONDS_BETWEEN_READS = 0.25  # reading a loss makes the host wait for a GPU
SECONDS_BETWEEN_SAVES = 60
SECONDS_UNSAVED = 600  # the most training that a disk which stays full can cost


class Trained(NamedTuple):
    model: PoseModel
    losses: Array  # one for each step


def train(
    data: Dataset,
    config: ModelConfig,
    schedule: Schedule,
    *,
    backend: Backend = REFERENCE,
    init: PoseModel | None = None,
    checkpoint: Path | None = None,
    progress: bool = True,
) -> Trained:
    """Train a new model on `data`, from random weights or from a copy of `init`'s.

    `checkpoint` is saved every minute, at the end and on Ctrl-C. If it exists, training goes on
    from it, to the same result as an unbroken run; one from other settings or data is refused.
    """
    with Trainer(
        data, config, schedule, backend=backend, init=init, checkpoint=checkpoint, progress=progress
    ) as trainer:
        return trainer.run()


class Trainer:
    """`train`, for a caller who writes the loop. `run` is that loop; use it in a `with` block."""

    def __init__(
        self,
        data: Dataset,
        config: ModelConfig,
        schedule: Schedule,
        *,
        backend: Backend = REFERENCE,
        init: PoseModel | None = None,
        checkpoint: Path | None = None,
        progress: bool = True,
    ) -> None:
        data.require_slots(config.slots)
        self.schedule, self._checkpoint, self._show = schedule, checkpoint, progress
        self.total = total = schedule.total_steps(sum(take.frames for take in data.takes))
        self._settings = settings = fixed_settings(data, config, schedule, total)
        starts = data.window_starts(config.frames_in, data.layout.stride)
        if checkpoint and checkpoint.exists():
            state = resume(data, checkpoint, schedule, settings, backend)
        else:
            state = start(data, config, schedule, backend, init)
            state.model.learnt_from = [
                *(init.learnt_from if init else []),
                description_in(settings),
            ]
        self.model, self._optimiser, self.losses = state
        if (done := len(self.losses)) > total:
            raise UserError(f"{checkpoint} is at step {done:,}, beyond the {total:,} asked for")
        if checkpoint and done < total:
            _require_disk_space(checkpoint, self.model)
        self.model.signature = measure_signature(data)
        self._batches = batches(starts, schedule.batch, schedule.seed, done)
        self._feed = Feed(data, self.model)
        self._step = training_step(self.model, self._optimiser, self._feed)
        self._unread: list[tuple[Array, ...]] = []

    def run(self) -> Trained:
        for step in self.steps():
            self.update(step, self.next_batch(), self.schedule.rate(step, self.total))
        return Trained(self.model, np.array(self.losses))

    def next_batch(self) -> tuple[Array, Array]:
        """The first frame of each window, and its seed for dropout."""
        return next(self._batches)

    def update(self, step: int, batch: tuple[Array, Array], rate: float) -> None:
        """Forward, loss, backward, clip, update: see `training_step`."""
        windows, seeds = batch
        # Overflow is reported through the loss, with its step, and not as NumPy's warnings.
        with np.errstate(over="ignore", invalid="ignore"):
            results = self._step(np.array([rate, step + 1]), seeds, *self._feed.inputs(windows))
        self._unread.append(results)

    def steps(self) -> Iterator[int]:
        """The numbers of those still to take. Between them it reports and saves."""
        read_at = tried_at = saved_at = time.monotonic()
        losses, bar = self.losses, self._bar
        for step in range(len(losses), self.total):
            yield step
            now, last = time.monotonic(), self._interrupted.is_set() or step + 1 == self.total
            if last or now - read_at > SECONDS_BETWEEN_READS:
                self._read_losses()
                read_at = time.monotonic()
                # Save first: after Ctrl-C, writing the bar to a closed pipe can fail.
                if self._checkpoint and (last or now - tried_at > SECONDS_BETWEEN_SAVES):
                    moments = self._optimiser.first, self._optimiser.second
                    state = Progress(self._settings, np.array(losses), *moments)
                    must, tried_at = last or now - saved_at > SECONDS_UNSAVED, now
                    if _save(self._checkpoint, self.model, state, must=must):
                        saved_at = now
                recent = np.mean(losses[-50:])
                bar.set_postfix_str(f"step {len(losses):,}, loss {recent:.4f}", False)
                bar.update(len(losses) - bar.n)
            if last:
                break

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        bar = progress_bar("Training", self.total, done=len(self.losses), show=self._show)
        self._bar = self._exits.enter_context(bar)
        self._interrupted = self._exits.enter_context(deferred_interrupt())
        return self

    def __exit__(self, *exception: Any) -> None:
        self._exits.__exit__(*exception)

    def _read_losses(self) -> None:
        backend = self.model.backend
        together = backend.xp.stack(
            [x for results in self._unread for x in results]
        )  # one transfer
        for loss, norm in backend.implementation(to_host)(together).reshape(-1, 2):
            if not np.isfinite([loss, norm]).all():
                raise UserError(
                    f"at step {len(self.losses) + 1:,} the loss is {loss:.4g} and its gradient's "
                    f"norm {norm:.4g}. Training has stopped; any earlier checkpoint is untouched. "
                    "Look for extreme values in the data, or lower the learning rate."
                )
            self.losses.append(float(loss))
        self._unread.clear()


def _require_disk_space(checkpoint: Path, model: PoseModel) -> None:
    """Fail before the work, not at the first save."""
    try:
        require_space(checkpoint.parent, 3 * model.parameters.values.nbytes)  # with both moments
    except OSError as error:
        raise WriteError(error.errno, error.strerror, checkpoint) from error


def _save(path: Path, model: PoseModel, progress: Progress, *, must: bool) -> bool:
    """Whether it was saved. A disk that is full for a moment does not end hours of training."""
    try:
        save_checkpoint(path, model, progress)
    except OSError as error:
        problem = f"cannot save {path}: {error.strerror or error}"
        if must:
            raise UserError(f"{problem}. Any earlier one is whole, and can be resumed") from error
        logging.getLogger("soundmhpe").warning("Training %s. It will try again.", problem)
        return False
    return True
