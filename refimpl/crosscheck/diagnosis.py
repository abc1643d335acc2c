"""Looking for the departures from our conventions that reproduce a port's numbers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ...autograd import Array
from .departures import Departure
from .precision import coarsest
from .run import Run
from .stages import NETWORK
from .tolerance import excess, rms, tolerance

Hypothesis = tuple[Departure, ...]

# Effort is counted, not timed, so that a report is the same on every machine.
MOST_TRIALS = 400
MOST_PASSES = 140  # through the network, with the whole batch
PROMISING = 12  # pairs
CLOSE = 20  # tolerances; a hypothesis's own tolerance can be that much wider than ours
LUCK = 0.02  # the highest chance of an accidental fit at which a cause is named


@dataclass
class Diagnosis:
    fits: list[Hypothesis] = field(default_factory=list)  # these numbers cannot tell them apart
    certain: bool = False
    exhaustive: bool = True  # no single departure and no pair was left untried


class Search:
    """For one array. Hypotheses are ranked cheaply, and the close ones then judged in full."""

    def __init__(self, run: Run, name: str, theirs: Array, precision: str) -> None:
        self.run, self.name, self.theirs, self.precision = run, name, theirs, precision
        path, self.one_window = run.path(name), run.by_window(name)
        self.discrete = run.ours(name).dtype.kind != "f"
        self.network_passes = sum(n.passes for n in path if n.stage and n.stage.part in NETWORK)

        # float32 is twice as fast, and enough unless the fault is as small as its rounding.
        coarse = coarsest([precision, "float32"])
        gross = self.network_passes and excess(run, name, theirs, coarse) > CLOSE
        self.screen = "float32" if gross else "float64"
        self.allowed = tolerance(run, name, coarse if gross else precision).typical
        self.growth = max(1, rms(theirs) / (rms(run.ours(name)) or 1))
        self.residuals: dict[Hypothesis, Array] = {}  # of no departure, and of each alone
        self.distances: dict[frozenset[Departure], float] = {}
        self.error = self._distance(())
        if self.one_window and self.error <= self.allowed:  # the fault spares the first window
            self.one_window, self.distances = False, {}
            self.error = self._distance(())

    def diagnose(self, candidates: Sequence[Departure], likely: Sequence[Hypothesis]) -> Diagnosis:
        """`likely` hypotheses, which have explained other arrays, are tried first."""
        for hypothesis in likely:
            if self._fits(hypothesis):
                return Diagnosis([hypothesis], certain=True)
        budget = self._budget()
        singles: list[Hypothesis] = [(departure,) for departure in candidates]
        if fits := [single for single in singles[:budget] if self._fits(single)]:
            return self._weigh(fits)
        for hypothesis in self._combinations(singles[:budget], likely):
            if len(self.distances) > budget:
                return Diagnosis(exhaustive=False)
            if self._fits(hypothesis):
                return self._weigh([hypothesis])
        return Diagnosis()

    def _budget(self) -> int:
        whole = sum(stage.part in NETWORK for stage in self.run.graph.stages)
        share = 1 / len(self.theirs) if self.one_window else 1
        cost = max(self.network_passes, 1) * share / whole
        return min(MOST_TRIALS, int(MOST_PASSES / cost))

    def _combinations(
        self, singles: list[Hypothesis], likely: Sequence[Hypothesis]
    ) -> Iterator[Hypothesis]:
        """Promising pairs; then the closest, extended while that helps; then all pairs."""
        ranked = sorted(singles, key=self._distance)
        yield from self._adding_up(ranked)

        def extended(base: Hypothesis) -> list[Hypothesis]:
            settings = {departure.setting for departure in base}
            return [base + single for single in ranked if single[0].setting not in settings]

        base: Hypothesis = ()
        options = [*likely, *ranked]
        while options and self._distance(min(options, key=self._distance)) < self._distance(base):
            base = min(options, key=self._distance)
            options = extended(base) if len(base) < 3 else []
            yield from options
        for single in ranked:
            yield from extended(single)

    def _adding_up(self, singles: list[Hypothesis]) -> list[Hypothesis]:
        """The pairs that would come closest if their effects simply added."""
        singles = [single for single in singles if self._distance(single) < math.inf]
        if len(singles) < 2:
            return []
        shifted = np.array([self.residuals[x] - self.residuals[()] / 2 for x in singles], float)
        products = shifted @ shifted.T
        squares = np.add.outer(products.diagonal(), products.diagonal()) + 2 * products
        pairs = sorted(combinations(range(len(singles)), 2), key=squares.__getitem__)
        hypotheses = (singles[i] + singles[j] for i, j in pairs)
        return [pair for pair in hypotheses if pair[0].setting != pair[1].setting][:PROMISING]

    def _distance(self, hypothesis: Hypothesis) -> float:
        key = frozenset(hypothesis)
        if key not in self.distances:
            ours = self.run.departing(*hypothesis).ours(self.name, self.screen, self.one_window)
            residual = (self.theirs[:1] if self.one_window else self.theirs) - ours
            if len(hypothesis) < 2:
                self.residuals[hypothesis] = residual.ravel()
            distance = rms(residual)
            self.distances[key] = distance if math.isfinite(distance) else math.inf
        return self.distances[key]

    def _fits(self, hypothesis: Hypothesis) -> bool:
        """It must agree, and each departure must halve the error, not nudge it under the bound."""
        distance = self._distance(hypothesis)
        if distance > CLOSE * self.allowed * self.growth and not self.discrete:
            return False
        lesser = (hypothesis[:i] + hypothesis[i + 1 :] for i in range(len(hypothesis)))
        if any(self._distance(rest) <= 2 * distance for rest in lesser):
            return False
        return excess(self.run.departing(*hypothesis), self.name, self.theirs, self.precision) <= 1

    def _weigh(self, fits: list[Hypothesis]) -> Diagnosis:
        """Among many hypotheses, one may fit a single number or a few indices by accident."""
        if self.discrete:
            return Diagnosis(fits, certain=not self.network_passes)
        best = min(map(self._distance, fits))
        fits = [fit for fit in fits if self._distance(fit) <= max(1.5 * best, self.allowed / 1e3)]
        allowed = tolerance(self.run.departing(*fits[0]), self.name, self.precision).typical
        luck = (len(self.distances) - 1) * allowed / self.error
        return Diagnosis(fits, certain=self.theirs.size > 1 or luck < LUCK)
