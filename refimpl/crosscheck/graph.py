"""The stages and their backward passes, as one graph of named arrays."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...autograd import Array, Backend, Tensor, gradients
from ..model.network import SoundMHPE
from .conventions import Conventions
from .stages import COSTS, Stage, stages

GRADIENT = "gradients."


@dataclass(frozen=True, eq=False)
class Node:
    stage: Stage | None  # whose conventions it follows; a sum of gradients has none
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    compute: Callable[..., Sequence[Array]]  # (conventions, backend, *inputs)
    passes: int = 1  # its cost, in forward passes of the stage


class Graph:
    def __init__(self, model: SoundMHPE) -> None:
        self.model, self.stages = model, stages(model)
        forward = [Node(s, s.inputs, (s.name,), partial(_forward, s)) for s in self.stages]
        self.nodes = [*forward, *self._backward_nodes()]
        self.makers = {name: node for node in self.nodes for name in node.outputs}

        # What a case holds, in the order of computing, with the names of its axes.
        axes = {stage.name: stage.axes for stage in self.stages if stage.name != COSTS}
        axes |= {GRADIENT + stage.name: stage.axes for stage in self.stages if stage.weights}
        for name, weight in model.parameters.tensors.items():
            axes[GRADIENT + name] = ("rows", "columns")[: weight.data.ndim]
        self.axes = {name: axes[name] for name in self.makers if name in axes}

    def _backward_nodes(self) -> Iterator[Node]:
        """A port's gradient of any stage's output can replace ours, as its outputs can."""
        shares: defaultdict[str, list[str]] = defaultdict(list)
        for stage in reversed(self.stages):
            if not (stage.varying or stage.weights):
                continue
            own = GRADIENT + stage.name
            yield Node(None, tuple(shares[stage.name]), (own,), _total, passes=0)

            tensors = self.model.parameters.tensors
            weights = {name: tensors[name] for name in tensors if name.startswith(stage.weights)}
            outputs = [GRADIENT + name for name in weights]
            for source in stage.inputs[: stage.varying]:
                outputs.append(f"{GRADIENT}{source} through {stage.name}")
                shares[source].append(outputs[-1])
            compute = partial(_backward, stage, list(weights.values()))
            yield Node(stage, (own, *stage.inputs), tuple(outputs), compute, passes=3)


def _forward(stage: Stage, choices: Conventions, backend: Backend, *inputs: Array) -> list[Array]:
    return [stage.function(choices, *(Tensor(x, backend) for x in inputs)).data]


def _backward(
    stage: Stage,
    weights: list[Tensor],
    choices: Conventions,
    backend: Backend,
    seed: Array,
    *inputs: Array,
) -> list[Array]:
    tensors = [Tensor(x, backend, requires_grad=i < stage.varying) for i, x in enumerate(inputs)]
    return gradients(stage.function(choices, *tensors), weights + tensors[: stage.varying], seed)


def _total(choices: Conventions, backend: Backend, *shares: Array) -> list[Array]:
    """The loss has no shares: its own gradient is 1."""
    return [np.sum(shares, axis=0) if shares else np.ones(())]
