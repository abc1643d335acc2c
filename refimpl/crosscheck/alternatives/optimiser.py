"""One step of AdamW."""

import numpy as np

from ....autograd import Array, Tensor
from ....autograd.optimiser import AdamWSettings, adamw
from ..conventions import OURS, Conventions

# Far above the paper's, at which the decay would round away in float32.
RATE, NUMBER, SETTINGS = 0.05, 3, AdamWSettings(weight_decay=0.4)
INPUTS = ("weights", "gradients", "first", "second")
OUTPUTS = ("norm", "first", "second", "weights")


def step(output: str, choices: Conventions, *state: Tensor) -> Tensor:
    weights, gradients, first, second = (tensor.data.copy() for tensor in state)
    if choices == OURS:
        norm = adamw(
            weights,
            weights,
            gradients,
            first,
            second,
            loss=np.zeros(()),
            schedule=np.array([RATE, NUMBER]),
            settings=SETTINGS,
        )
    else:
        norm = _other_step(choices, weights, gradients, first, second)
    return Tensor((norm, first, second, weights)[OUTPUTS.index(output)])


def _other_step(
    choices: Conventions, weights: Array, gradients: Array, first: Array, second: Array
) -> Array:
    norm = np.asarray(np.linalg.norm(gradients))
    if choices.clipping != "none":
        guard = 1e-6 if choices.clipping == "norm" else 0.0
        gradients *= min(1.0, SETTINGS.max_norm / (float(norm) + guard))
    if choices.decay == "l2":
        gradients += SETTINGS.weight_decay * weights
    weights *= 1 - SETTINGS.weight_decay * {"decoupled": RATE, "unscaled": 1}.get(choices.decay, 0)

    corrections = []
    for moment, beta, power in ((first, SETTINGS.beta1, 1), (second, SETTINGS.beta2, 2)):
        moment[...] = beta * moment + (1 - beta) * gradients**power
        corrections.append(1 - beta**NUMBER if choices.bias_correction == "both" else 1.0)
    mean, variance = first / corrections[0], second / corrections[1]
    denominators = {
        "after-root": np.sqrt(variance) + SETTINGS.epsilon,
        "inside-root": np.sqrt(variance + SETTINGS.epsilon),
        "before-correction": np.sqrt(variance) + SETTINGS.epsilon / corrections[1] ** 0.5,
    }
    weights -= RATE * mean / denominators[choices.adam_epsilon]
    return norm
