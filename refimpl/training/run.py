"""A whole run: train, score on unseen takes, and draw."""

from typing import Any

from ...autograd import Backend
from ..data.dataset import Dataset
from ..evaluation.evaluate import evaluate, scored_windows
from ..model.base import PoseModel
from ..model.config import ModelConfig
from .folder import ANIMATION, CHECKPOINT, LOSS_CURVE, METRICS, RunFolder
from .loop import train
from .schedule import Schedule


def train_and_report(
    training: Dataset,
    test: Dataset,
    config: ModelConfig,
    schedule: Schedule,
    *,
    backend: Backend,
    folder: RunFolder,
    init: PoseModel | None = None,
) -> dict[str, Any]:
    """Leave a checkpoint, `metrics.json`, the loss curve and an animation; return the metrics."""
    from ..pictures.animation import draw_animation  # matplotlib takes a second to import
    from ..pictures.loss_curve import draw_loss_curve

    scored_windows(test, config)  # a test set that cannot be scored is refused before training
    model, losses = train(
        training, config, schedule, backend=backend, init=init, checkpoint=folder.path / CHECKPOINT
    )
    training.release_pages()  # or both parts of a large data set would be resident at once
    metrics = evaluate(model, test) | {
        "steps": len(losses),
        "device": backend.name,
        "dtype": backend.dtype.name,
    }
    folder.write_json(METRICS, metrics)
    draw_loss_curve(folder.path / LOSS_CURVE, losses, simulated=training.simulated)
    draw_animation(folder.path / ANIMATION, model, test)
    return metrics
