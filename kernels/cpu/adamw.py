"""Clipping and AdamW in two passes over the flat buffers."""

import math

import numpy as np

from ...autograd import Array
from ...autograd.optimiser import AdamWSettings
from .jit import kernel
from .threads import PASS_OVERHEAD, in_parallel

# The moments of a weight that gets no gradient decay into denormals, which are slow.
NEGLIGIBLE = np.float32(1e-30)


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
    rate, step = schedule.tolist()
    sizes = values.size, 1, PASS_OVERHEAD
    norm = math.sqrt(sum(in_parallel(lambda span: _sum_of_squares(gradients[span]), *sizes)))
    if math.isfinite(norm) and math.isfinite(loss):
        factors = np.array(
            [
                min(1.0, settings.max_norm / (norm + 1e-6)),
                1 - settings.beta1,
                1 - settings.beta2,
                rate / (1 - settings.beta1**step),
                1 / math.sqrt(1 - settings.beta2**step),
                settings.epsilon,
                rate * settings.weight_decay,
            ],
            np.float32,
        )
        in_parallel(
            lambda span: _update(values[span], gradients[span], first[span], second[span], factors),
            *sizes,
        )
        if working is not values:
            working[...] = values
    return np.asarray(norm, values.dtype)


@kernel
def _sum_of_squares(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += np.float64(values[i]) * values[i]
    return total


@kernel
def _update(values: Array, gradients: Array, first: Array, second: Array, factors: Array) -> None:
    clip, first_share, second_share, rate, correction, epsilon, decay = factors
    for i in range(len(values)):
        gradient = gradients[i] * clip
        m = first[i] + first_share * (gradient - first[i])
        v = second[i] + second_share * (gradient * gradient - second[i])
        first[i] = m if abs(m) > NEGLIGIBLE else np.float32(0)
        second[i] = v if v > NEGLIGIBLE else np.float32(0)
        values[i] -= rate * m / (np.sqrt(v) * correction + epsilon) + decay * values[i]
