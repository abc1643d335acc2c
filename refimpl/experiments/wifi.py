"""Runs on Person-in-WiFi 3D: one variant, or the paper's comparison of three."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...autograd import Backend
from ..data.dataset import Dataset
from ..data.wifi import WIFI_FRAMES
from ..errors import UserError
from ..evaluation.oracle import oracle_mpjpe
from ..evaluation.scores import NAMES
from ..presets import Preset
from ..training.checkpoint import load_model
from ..training.folder import CHECKPOINT, METRICS, RunFolder, hold_folder
from ..training.recipe import sensor_preset
from ..training.run import train_and_report
from .table import Row, Table, control_rows, write_tables

COMPARED = (("yan", 1), ("yan", WIFI_FRAMES), ("soundmhpe", WIFI_FRAMES))
log = logging.getLogger(__name__)


def wifi_preset(variant: str, preset: str, steps: int | None, frames: int = WIFI_FRAMES) -> Preset:
    """For a model that reads and predicts T = `frames` frames."""
    ready = sensor_preset("wifi", variant, preset, frames_in=frames, frames_out=frames)
    return ready if steps is None else replace(ready, schedule=replace(ready.schedule, steps=steps))


def train_on_wifi(
    data: Dataset, preset: Preset, backend: Backend, folder: RunFolder
) -> dict[str, Any]:
    """`train_and_report` on the authors' split, with the oracle's MPJPE among the metrics."""
    training, test = data.split("test")
    # Whole windows of the paper's T only, so that a model with T = 1 is scored on the same frames.
    test = test.only(replace(t, frames=t.frames - t.frames % WIFI_FRAMES) for t in test.takes)
    metrics = train_and_report(
        training, test, preset.model, preset.schedule, backend=backend, folder=folder
    )
    metrics["oracle_mpjpe_mm"] = oracle_mpjpe(load_model(folder.path / CHECKPOINT, backend), test)
    folder.write_json(METRICS, metrics)
    return metrics


def compare_on_wifi(
    data: Dataset, preset: str, steps: int | None, backend: Backend, out: Path
) -> Path:
    """Train the three models in `out`, going on from any checkpoints. Returns the table's path."""
    rows = []
    for variant, frames in COMPARED:
        label, ready = f"{variant}, T = {frames}", wifi_preset(variant, preset, steps, frames)
        log.info(label)
        with hold_folder(out / f"{variant}-{frames}") as folder:
            if (folder.path / METRICS).exists() and not (folder.path / CHECKPOINT).exists():
                raise UserError(f"{folder.path} has lost its {CHECKPOINT}: choose another --out")
            rows.append(Row(label, {"test": train_on_wifi(data, ready, backend, folder)}))
    rows += control_rows(variant, rows[-1].folds)
    columns = (*NAMES, "oracle_mpjpe_mm", "steps")
    table = Table("wifi", "Person-in-WiFi 3D", rows, data.simulated, columns)
    introduction = f"# WiFi\n\nPreset `{preset}`. Device: {backend.name} in {backend.dtype.name}."
    return write_tables(out / "tables", introduction, [table])
