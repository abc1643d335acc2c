"""Whole recorded steps against the reference: training, and prediction from audio."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...autograd import Backend
from ...autograd.optimiser import adamw
from ..data.fill import samples_in
from ..layout import Layout
from ..model.config import ModelConfig
from ..model.inference import Predictor
from ..variants.architectures import build_model
from . import routines
from .findings import EXACT, Finding, fetch, largest_error, normal, relative_error, worst
from .training import Training, far_from_ties

# Relative to the norm. bf16 has 8 bits, and a gradient passes some fifty roundings.
TOLERANCE = {"float32": 1e-5, "bfloat16": 0.03}

Batch = tuple[list[int], float]  # the windows' first frames, and a learning rate


def compare_training(
    backend: Backend, config: ModelConfig, layout: Layout, batches: Sequence[Batch]
) -> Iterator[Finding]:
    weights, data = far_from_ties(config, layout)
    ours, reference = Training(backend, config, data), Training(EXACT, config, data)
    ours.model.parameters.load(weights)
    yield from compare_steps(ours, reference, batches)


def compare_steps(
    ours: Training, reference: Training, batches: Sequence[Batch]
) -> Iterator[Finding]:
    """A step that changes no weight, then a replay for each of `batches`; the worst of each part.

    The first replay repeats that step's batch, so a race between launches shows in its bits.
    """
    backend = ours.backend
    ours.step(batches[0][0], rate=0.0)
    reference.steps = ours.steps
    reference.model.parameters.load_averages(ours.model.parameters.averages())
    first = fetch(backend, ours.optimiser.gradients)

    steps = [_compare_step(ours, reference, *batches[0])]
    again = fetch(backend, ours.optimiser.gradients)
    steps += [_compare_step(ours, reference, *batch) for batch in batches[1:]]
    for of_part in zip(*steps, strict=True):
        yield of_part[0]._replace(error=worst([finding.error for finding in of_part]))
    yield Finding("same bits again", largest_error(again, first, 0), 0)


def _compare_step(
    ours: Training, reference: Training, starts: list[int], rate: float
) -> list[Finding]:
    """From the same weights: the loss, the gradient, and the update that the gradient implies."""
    backend, parameters = ours.backend, reference.model.parameters
    limit = TOLERANCE[backend.dtype.name]
    values, working, first, second = ours.state()
    parameters.values[...] = working
    found, wanted = ours.step(starts, rate), reference.step(starts, rate)
    results = [largest_error(fetch(backend, a), b) for a, b in zip(found, wanted, strict=True)]

    gradients, exact = fetch(backend, ours.optimiser.gradients), reference.optimiser.gradients
    parts = map(relative_error, *(parameters.views(flat).values() for flat in (gradients, exact)))

    schedule, settings, loss = np.array([rate, ours.steps]), ours.optimiser.settings, wanted[0]
    adamw(
        values, working, gradients, first, second, loss=loss, schedule=schedule, settings=settings
    )
    after, _, *moments = ours.state()
    update = map(largest_error, (after, *moments), (values, first, second), (0, 0, 0))
    return [
        Finding("loss and norm", worst(results), limit),
        Finding("gradient", relative_error(gradients, exact), limit),
        Finding("worst parameter", worst([*parts]), 10 * limit),
        Finding("update", worst([*update]), routines.TOLERANCE),
    ]


def compare_prediction(
    backend: Backend, config: ModelConfig, layout: Layout, windows: int, exact: Backend = EXACT
) -> Iterator[Finding]:
    """A first call and two replays, each with other audio and other weights."""
    models = [build_model(config, layout, backend=each) for each in (backend, exact)]
    ours, reference = map(Predictor.from_audio, models)
    errors = []
    for seed in range(3):
        source = build_model(config, layout, seed=seed).parameters
        for model in models:
            model.parameters.load(source.unpack(source.values))
        shape = (windows, layout.audio_channels, samples_in(layout, config.frames_in))
        audio = normal(shape, np.float32, seed)
        errors.append([*map(relative_error, ours(audio), reference(audio.astype(float)))])
    for part, found in zip(("poses", "confidences"), np.transpose(errors).tolist(), strict=True):
        yield Finding(part, worst(found), TOLERANCE[backend.dtype.name])
