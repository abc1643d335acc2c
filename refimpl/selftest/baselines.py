"""The baselines' recorded steps against the reference, which follows the device's branches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...autograd import Backend
from ..layout import Scale
from ..model.config import ModelConfig
from .branches import Branches
from .findings import Finding, relative_error, worst
from .steps import TOLERANCE, Batch, compare_prediction, compare_steps
from .training import SMALL_CONFIG, SMALL_LAYOUT, Training, random_data

BASELINE_LAYOUT = replace(SMALL_LAYOUT, channels=7, scales=(Scale(1, 16),), front_end="intensity")
_SMALL = replace(SMALL_CONFIG, dropout=0.2, slots=3)
BASELINES = {
    "shibata": replace(_SMALL, architecture="shibata", stage_width=4, width=24),
    "yan": replace(_SMALL, architecture="yan", proposals=11, frames_in=4),
    "plus": replace(_SMALL, architecture="plus"),
}


def compare_baseline_training(
    backend: Backend, config: ModelConfig, batches: Sequence[Batch]
) -> Iterator[Finding]:
    branches, data = Branches(backend), random_data(BASELINE_LAYOUT)
    ours, reference = (Training(b, config, data) for b in (branches.device, branches.reference))
    # Shibata's head starts with an offset. Against these targets, most of its gradient would then
    # be a constant that batch norm removes, which leaves that constant's rounding in the rest.
    parameters = ours.model.parameters
    weights = parameters.unpack(parameters.values)
    parameters.load({k: 0 * x if k.endswith("norm.bias") else x for k, x in weights.items()})
    yield from compare_steps(ours, reference, batches)
    limit = TOLERANCE[backend.dtype.name]
    yield Finding("activations", worst(branches.errors), limit)
    found, wanted = (run.model.parameters.averages().values() for run in (ours, reference))
    if found:
        yield Finding("running averages", worst([*map(relative_error, found, wanted)]), limit)


def compare_baseline_prediction(backend: Backend, config: ModelConfig) -> Iterator[Finding]:
    branches = Branches(backend)
    yield from compare_prediction(branches.device, config, BASELINE_LAYOUT, 2, branches.reference)
    yield Finding("activations", worst(branches.errors), TOLERANCE[backend.dtype.name])
