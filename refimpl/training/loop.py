"""The loop around the step: batches, the learning rate, the progress bar and checkpoints."""

import logging
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...autograd import REFERENCE, Array, Backend
from ...autograd.runtime import to_host
from ..data.dataset import Dataset
from ..data.feed import Feed
from ..data.moments import measure_signature, measure_statistics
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
    accepted: Callable[[], None] = lambda: None,
) -> Trained:
    """Train a new model on `data`, from random weights or from a copy of `init`'s.

    `checkpoint` is saved every minute, at the end and on Ctrl-C. If it exists, training goes on
    from it, to the same result as an unbroken run; one from other settings or data is refused.
    `accepted` is called once nothing more can be refused, before the first step.
    """
    data.require_slots(config.slots)
    total = schedule.total_steps(sum(take.frames for take in data.takes))
    settings = fixed_settings(data, config, schedule, total)
    statistics = measure_statistics(data)
    starts = data.window_starts(config.frames_in, data.layout.stride)
    if checkpoint and checkpoint.exists():
        model, optimiser, losses = resume(data, statistics, checkpoint, schedule, settings, backend)
    else:
        model, optimiser, losses = start(data, statistics, config, schedule, backend, init)
        model.learnt_from = [*(init.learnt_from if init else []), description_in(settings)]
    model.signature = measure_signature(data)
    if len(losses) > total:
        raise UserError(f"{checkpoint} is at step {len(losses):,}, beyond the {total:,} asked for")
    if checkpoint and len(losses) < total:
        _require_room(checkpoint, model)
    accepted()
    feed = Feed(data, model)
    step = training_step(model, optimiser, feed)
    unread: list[tuple[Array, ...]] = []

    def read_losses() -> None:
        together = backend.xp.stack([x for results in unread for x in results])  # so one wait
        for loss, norm in backend.implementation(to_host)(together).reshape(-1, 2):
            if not np.isfinite([loss, norm]).all():
                raise UserError(
                    f"at step {len(losses) + 1:,} the loss is {loss:.4g} and its gradient's norm "
                    f"{norm:.4g}. Training has stopped; any earlier checkpoint is untouched. "
                    "Look for extreme values in the data, or lower the learning rate."
                )
            losses.append(float(loss))
        unread.clear()

    drawn = islice(batches(starts, schedule.batch, schedule.seed, len(losses)), total - len(losses))
    bar = progress_bar("Training", total, done=len(losses), show=progress)
    read_at = tried_at = saved_at = time.monotonic()
    # Overflow is reported through the loss, with its step, and not as NumPy's warnings.
    with bar, deferred_interrupt() as interrupted, np.errstate(over="ignore", invalid="ignore"):
        for index, (windows, seeds) in enumerate(drawn, len(losses)):
            rate_and_step = np.array([schedule.rate(index, total), index + 1])
            unread.append(step(rate_and_step, seeds, *feed.inputs(windows)))
            now, last = time.monotonic(), interrupted.is_set() or index + 1 == total
            if last or now - read_at > SECONDS_BETWEEN_READS:
                read_losses()
                read_at = time.monotonic()
                # Before the bar is drawn: Ctrl-C also ends the `tee` that it may be written to.
                if checkpoint and (last or now - tried_at > SECONDS_BETWEEN_SAVES):
                    state = Progress(settings, np.array(losses), optimiser.first, optimiser.second)
                    must, tried_at = last or now - saved_at > SECONDS_UNSAVED, now
                    if _save(checkpoint, model, state, must=must):
                        saved_at = now
                bar.set_postfix_str(
                    f"step {len(losses):,}, loss {np.mean(losses[-50:]):.4f}", False
                )
                bar.update(len(losses) - bar.n)
            if last:
                break
    return Trained(model, np.array(losses))


def _require_room(checkpoint: Path, model: PoseModel) -> None:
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
