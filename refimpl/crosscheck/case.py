"""A case: a model, its inputs and all of our outputs, in an npz of plain numbers."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...autograd import Array
from ...autograd.ops.matching import ABSENT
from ..devices import open_device
from ..errors import UserError
from ..evaluation.pairing import HIT_RADIUS, THRESHOLD
from ..files import atomic, read_npz
from ..layout import Layout
from ..model.config import ModelConfig
from ..model.loss import CONFIDENCE_WEIGHT
from ..model.network import SoundMHPE
from ..model.statistics import Statistics
from ..schema import parse_header
from .alternatives import optimiser
from .conventions import OURS, Conventions
from .graph import Graph

FORMAT, VERSION = "soundmhpe-crosscheck", 2  # version 1 lacks only fields that have defaults
HEADER, WEIGHTS = "header", "weights."
FLOAT64 = open_device("reference", "float64")


@dataclass(frozen=True)
class Header:
    model: ModelConfig
    layout: Layout
    shapes: dict[str, tuple[int, ...]]
    # The rest is for other programs to read.
    conventions: Conventions
    loss: dict[str, float]
    step: dict[str, float]
    scoring: dict[str, float]
    source: str
    seed: int
    variant: str | None = None


class Case(Mapping[str, Array]):
    """The arrays by name, as `numpy.load` gives them. `header` is JSON, as bytes of UTF-8."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = dict(arrays)
        header = parse_header(Header, arrays[HEADER].tobytes(), FORMAT, VERSION)
        self.header: dict[str, Any] = json.loads(arrays[HEADER].tobytes())
        self.graph = Graph(_model(header, arrays))
        for name, shape in header.shapes.items():
            if arrays[name].shape != shape:
                raise ValueError(f"{name} has been changed: its shape was {shape}")
        self.inputs = {name: x for name, x in arrays.items() if name not in self.graph.axes}

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def save(self, path: str | PathLike[str]) -> None:
        with atomic(Path(path)) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **self._arrays)


def read_case(path: str | PathLike[str]) -> Case:
    """The case that `soundmhpe crosscheck export` or `Case.save` wrote."""
    arrays = read_npz(Path(path))
    try:
        return Case(arrays)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{path} is not a usable case: {cause}. `soundmhpe crosscheck export` writes one"
        ) from error


def assemble(model: SoundMHPE, arrays: Mapping[str, Array], **origin: Any) -> Case:
    """Put a header before `arrays`, in the types and the order that any reader of npy knows."""
    header = {
        "format": FORMAT,
        "version": VERSION,
        **origin,
        "model": asdict(model.config),
        "layout": asdict(model.layout),
        "conventions": asdict(OURS),
        "loss": {"confidence_weight": CONFIDENCE_WEIGHT, "absent": ABSENT},
        "step": {"rate": optimiser.RATE, "number": optimiser.NUMBER, **asdict(optimiser.SETTINGS)},
        "scoring": {"threshold": THRESHOLD, "hit_radius": HIT_RADIUS},
        "shapes": {name: x.shape for name, x in arrays.items()},
    }
    plain = {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    for name, x in arrays.items():
        plain[name] = np.asarray(x, np.uint8 if x.dtype == bool else None, order="C")
    return Case(plain)


def model_arrays(model: SoundMHPE) -> dict[str, Array]:
    statistics, parameters = model.statistics, model.parameters
    arrays = {WEIGHTS + name: x for name, x in parameters.unpack(parameters.values).items()}
    for k, mean in enumerate(statistics.feature_means):
        arrays[f"statistics.mean.{k}"] = mean
        arrays[f"statistics.deviation.{k}"] = statistics.feature_deviations[k]
    arrays["statistics.mean_pose"] = statistics.mean_pose
    arrays["statistics.pose_deviation"] = np.array(statistics.pose_deviation)
    return {name: x.astype(np.float64) for name, x in arrays.items()}


def _model(header: Header, arrays: Mapping[str, Array]) -> SoundMHPE:
    layout = header.layout
    scales = range(len(layout.scales))
    statistics = Statistics(
        tuple(arrays[f"statistics.mean.{k}"] for k in scales),
        tuple(arrays[f"statistics.deviation.{k}"] for k in scales),
        arrays["statistics.mean_pose"],
        float(arrays["statistics.pose_deviation"]),
    )
    weights = {k.removeprefix(WEIGHTS): x for k, x in arrays.items() if k.startswith(WEIGHTS)}
    return SoundMHPE.with_weights(header.model, layout, statistics, weights, FLOAT64)
