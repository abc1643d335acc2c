"""AdamW (Loshchilov and Hutter) with gradient clipping, on flat buffers."""

from dataclasses import dataclass

import numpy as np

from .backend import Array
from .parameters import Parameters


@dataclass(frozen=True)
class AdamWSettings:
    weight_decay: float = 1e-4
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    max_norm: float = 1.0


def adamw(
    values: Array,
    working: Array,
    gradients: Array,
    first: Array,
    second: Array,
    *,
    loss: Array,
    schedule: Array,
    settings: AdamWSettings,
) -> Array:
    """Update `values`, their `working` copy and both moments in place; return the gradient's norm.

    `schedule` is float64: the learning rate and the step's number, counted from 1. If the loss
    or the norm is not finite, nothing changes.
    """
    rate, step = schedule.tolist()
    norm = float(np.sqrt(np.square(gradients, dtype=np.float64).sum()))
    if np.isfinite(norm) and np.isfinite(loss):
        clipped = gradients * min(1.0, settings.max_norm / (norm + 1e-6))
        first += (1 - settings.beta1) * (clipped - first)
        second += (1 - settings.beta2) * (clipped**2 - second)
        mean = first / (1 - settings.beta1**step)
        deviation = np.sqrt(second / (1 - settings.beta2**step))
        values -= rate * (mean / (deviation + settings.epsilon) + settings.weight_decay * values)
        working[...] = values
    return np.asarray(norm, values.dtype)


class AdamW:
    """The buffers that `adamw` works on."""

    def __init__(self, parameters: Parameters, settings: AdamWSettings) -> None:
        self.parameters, self.settings = parameters, settings
        self.gradients, self.first, self.second = (
            parameters.backend.xp.zeros_like(parameters.values) for _ in range(3)
        )

    def clip_and_update(self, loss: Array, schedule: Array) -> Array:
        """One function does both, so that a kernel need not write the clipped gradient out."""
        parameters = self.parameters
        return parameters.backend.implementation(adamw)(
            parameters.values,
            parameters.working,
            self.gradients,
            self.first,
            self.second,
            loss=loss,
            schedule=schedule,
            settings=self.settings,
        )
