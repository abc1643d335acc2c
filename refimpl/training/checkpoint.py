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
from ..features.signature import Signature
from ..files import atomic, read_npz
from ..layout import Layout
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..model.statistics import Statistics
from ..schema import parse_header
from ..variants.architectures import architecture_of
from .provenance import description_in

FORMAT, VERSION = "soundmhpe-checkpoint", 3  # earlier ones lack only what has a default
Settings = dict[str, float | bool | str | list[str] | None]


@dataclass(frozen=True)
class Header:
    model: ModelConfig
    layout: Layout
    training: Settings | None
    learnt_from: list[Settings] | None = None  # version 1 knows only its own training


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
    settings = progress.settings if progress else None
    fields = asdict(Header(model.config, model.layout, settings, model.learnt_from))
    header = {"format": FORMAT, "version": VERSION, **fields}
    sections: dict[str, Mapping[Any, Any]] = {
        "weights": parameters.unpack(parameters.values),
        "averages": parameters.averages(),
        "feature_means": dict(enumerate(stats.feature_means)),
        "feature_deviations": dict(enumerate(stats.feature_deviations)),
        "poses": {"mean": stats.mean_pose, "deviation": stats.pose_deviation},
    }
    if model.signature:
        sections["signature"] = vars(model.signature)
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
        header = parse_header(Header, str(arrays["header"]), FORMAT, VERSION)
        config, layout = header.model, header.layout
        means, deviations = (
            tuple(arrays[f"{name}/{index}"] for index in range(len(layout.scales)))
            for name in ("feature_means", "feature_deviations")
        )
        stats = Statistics(
            means, deviations, arrays["poses/mean"], float(arrays["poses/deviation"])
        )
        architecture = architecture_of(config)
        model = architecture.with_weights(config, layout, stats, section("weights"), backend)
        model.parameters.load_averages(section("averages"))
        if stored := section("signature"):
            model.signature = Signature(stored["mean"], stored["deviation"], float(stored["limit"]))
            if not stored["mean"].shape == stored["deviation"].shape == means[layout.longest].shape:
                raise ValueError("its signature has another shape than its features")
        past = header.learnt_from
        if past is None:
            past = [header.training] if header.training else []
        model.learnt_from = list(map(description_in, past))
        if header.training is None:
            return model, None
        first, second = (
            model.parameters.pack(section(f"{n}_moments")) for n in ("first", "second")
        )
        return model, Progress(header.training, arrays["history/losses"], first, second)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a usable SoundMHPE checkpoint: {cause}") from error
