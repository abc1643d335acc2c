"""Computing any array of the graph from the nearest arrays that are given."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ...autograd import Array
from .conventions import OURS
from .departures import Departure
from .graph import Graph, Node
from .precision import backend_for, rounded
from .stages import Stage


class Run:
    """`given` holds the case's inputs and a port's outputs. Each result is computed once."""

    def __init__(self, graph: Graph, given: Mapping[str, Array]) -> None:
        self.graph, self.given = graph, given
        self.departures: tuple[Departure, ...] = ()
        self._parent: Run | None = None
        self._changed: frozenset[Stage] = frozenset()  # from the parent
        self._results: dict[tuple[Node, str, bool], dict[str, Array]] = {}
        self._paths: dict[Node, frozenset[Node]] = {}
        for node in graph.nodes:
            before = (self.path(name) for name in node.inputs if name not in given)
            self._paths[node] = frozenset([node]).union(*before)

    def path(self, name: str) -> frozenset[Node]:
        """What has to run to get from given arrays to our value of `name`."""
        return self._paths[self.graph.makers[name]]

    def stages(self, name: str) -> frozenset[Stage]:
        return frozenset(node.stage for node in self.path(name) if node.stage)

    def by_window(self, name: str) -> bool:
        """Whether `name` can be computed for one window alone."""
        path = self.path(name)
        return all(node.passes == 1 and node.stage and node.stage.by_window for node in path)

    def departing(self, *departures: Departure) -> "Run":
        """The same with further departures. It shares the results that they leave alone."""
        child = copy(self)
        child.departures = self.departures + departures
        child._parent, child._results = self, {}
        child._changed = frozenset().union(*(departure.stages for departure in departures))
        return child

    def ours(self, name: str, precision: str = "float64", one_window: bool = False) -> Array:
        """Our value, whether or not `name` is given."""
        if self._parent and self._changed.isdisjoint(self.stages(name)):
            return self._parent.ours(name, precision, one_window)
        key = self.graph.makers[name], precision, one_window
        if key not in self._results:
            self._results[key] = self._compute(*key)
        return self._results[key][name]

    def _compute(self, node: Node, precision: str, one_window: bool) -> dict[str, Array]:
        changes: dict[str, Any] = {
            each.setting: each.value for each in self.departures if node.stage in each.stages
        }
        choices = replace(OURS, **changes)
        inputs = [self._input(name, precision, one_window) for name in node.inputs]
        with np.errstate(all="ignore"):  # a departure may overflow, or take the logarithm of 0
            results = node.compute(choices, backend_for(choices, precision), *inputs)
            narrowed = [rounded(x, precision) for x in results]
        return dict(zip(node.outputs, narrowed, strict=True))

    def _input(self, name: str, precision: str, one_window: bool) -> Array:
        if name not in self.given:
            return self.ours(name, precision, one_window)
        sliced = one_window and (name == "audio" or name in self.graph.makers)
        return rounded(self.given[name][:1] if sliced else self.given[name], precision)
