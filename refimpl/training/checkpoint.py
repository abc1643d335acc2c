"""Checkpoints: one npz that holds all that prediction needs, and what resuming needs besides."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...autograd import REFERENCE, Array, Backend
from ..errors import UserError
from ..files import atomic, read_npz
from ..layout import Layout, Scale
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..model.statistics import Statistics
from ..skeleton import Skeleton
from ..variants.architectures import architecture_of, build_model
from .provenance import description_in

FORMAT, VERSION = "soundmhpe-checkpoint", 2  # version 1 lacks only fields that have defaults


@dataclass(frozen=True, eq=False)
class Progress:
    """How far training has got. The moments are flat, as in `AdamW`."""

    settings: dict[str, Any]  # what must not change when the run is resumed
    losses: Array  # one for each step so far
    first: Array
    second: Array


def save_checkpoint(
    path: str | PathLike[str], model: PoseModel, progress: Progress | None = None
) -> None:
    """Write `model` to `path`. A failure part of the way leaves the old file whole."""
    parameters, stats = model.parameters, model.statistics
    header = {
        "format": FORMAT,
        "version": VERSION,
        "model": asdict(model.config),
        "layout": asdict(model.layout),
        "training": progress.settings if progress else None,
        "learnt_from": model.learnt_from,
    }
    sections: dict[str, Mapping[Any, Any]] = {
        "weights": parameters.unpack(parameters.values),
        "averages": parameters.averages(),
        "feature_means": dict(enumerate(stats.feature_means)),
        "feature_deviations": dict(enumerate(stats.feature_deviations)),
        "poses": {"mean": stats.mean_pose, "deviation": stats.pose_deviation},
    }
    if progress:
        sections["history"] = {"losses": progress.losses}
        sections["first_moments"] = parameters.unpack(progress.first)
        sections["second_moments"] = parameters.unpack(progress.second)
    arrays = {f"{name}/{key}": x for name, part in sections.items() for key, x in part.items()}
    with atomic(Path(path)) as temporary, temporary.open("wb") as file:
        np.savez(file, header=json.dumps(header), **arrays)


def load_model(path: str | PathLike[str], backend: Backend = REFERENCE) -> PoseModel:
    """The trained model in a checkpoint, on any backend, whichever it was trained on."""
    return load_checkpoint(Path(path), backend)[0]


def load_checkpoint(path: Path, backend: Backend = REFERENCE) -> tuple[PoseModel, Progress | None]:
    arrays = read_npz(path)

    def section(name: str) -> dict[str, Array]:
        prefix = f"{name}/"
        return {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}

    with _reading(path):
        header = json.loads(str(arrays["header"]))
        if header["format"] != FORMAT:
            raise ValueError(f"it is a {header['format']}")
        if header["version"] > VERSION:
            raise ValueError(f"it is of version {header['version']}: upgrade soundmhpe")
        layout = layout_from(**header["layout"])
        means, deviations = (
            tuple(arrays[f"{name}/{index}"] for index in range(len(layout.scales)))
            for name in ("feature_means", "feature_deviations")
        )
        stats = Statistics(
            means, deviations, arrays["poses/mean"], float(arrays["poses/deviation"])
        )
        config, weights = ModelConfig(**header["model"]), section("weights")
        least = architecture_of(config).least_weights(config, layout)
        if least > sum(map(np.size, weights.values())):
            raise ValueError("its header claims more weights than it holds")
        model = build_model(config, layout, stats, backend=backend)
        model.parameters.load(weights)
        model.parameters.load_averages(section("averages"))
        own = [header["training"]] if header["training"] else []  # all that version 1 has
        model.learnt_from = list(map(description_in, header.get("learnt_from", own)))
        if header["training"] is None:
            return model, None
        first, second = (
            model.parameters.pack(section(f"{n}_moments")) for n in ("first", "second")
        )
        return model, Progress(header["training"], arrays["history/losses"], first, second)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a usable SoundMHPE checkpoint: {cause}") from error


def layout_from(skeleton: dict[str, Any], scales: list[dict[str, Any]], **rest: Any) -> Layout:
    """The inverse of `asdict`, after a trip through JSON."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return Layout(
        skeleton=Skeleton(**{key: frozen(value) for key, value in skeleton.items()}),
        scales=tuple(Scale(**scale) for scale in scales),
        **rest,
    )
