"""Judging a port's arrays in the order of computing, so that each fault is reported once."""

import math
from collections.abc import Mapping, Sequence

from ...autograd import Array
from .case import Case
from .departures import Departure, candidates
from .diagnosis import Hypothesis, Search
from .graph import Node
from .locate import locate
from .precision import BF16_SUMS, coarsest
from .results import AGREES, DIFFERS, FOLLOWS, INVALID, TOO_COARSE, Cause, Check
from .run import Run
from .stages import NETWORK, Stage
from .supplied import FEW, Supplied
from .tolerance import excess, rms, tolerance

WIDEST = 0.25  # of an array's size: a wider tolerance shows nothing


class Checker:
    def __init__(
        self,
        case: Case,
        supplied: Mapping[str, Supplied],
        stated: str,
        declared: Sequence[Departure],
    ) -> None:
        self.supplied, self.stated = supplied, stated
        usable = {name: x.values for name, x in supplied.items() if x.values is not None}
        self.declared = Run(case.graph, usable | case.inputs).departing(*declared)
        self.diagnosed = self.declared  # with the faults that have been named as well
        self.hypotheses: list[Hypothesis] = []
        self.tentative: list[tuple[Check, Hypothesis]] = []  # fits of too few numbers to be sure
        self.cleared: set[Node] = set()
        self.named: dict[str, frozenset[Stage]] = {}  # for an array, the stages at fault
        self.suspects: dict[str, frozenset[Node]] = {}  # for an array that nothing explains

    def check(self, name: str) -> Check:
        theirs, flaw = self.supplied[name].values, self.supplied[name].flaw
        if theirs is None:
            self.suspects[name] = frozenset([self.declared.graph.makers[name]])
            return Check(name, INVALID, notes=[flaw])
        check = self._judge(name, theirs)
        if flaw:
            rest = "; the values themselves agree" if check.status == AGREES else ""
            check.status, check.notes = INVALID, [flaw + rest, *check.notes]
        return check

    def _judge(self, name: str, theirs: Array) -> Check:
        precision, stages = self._precision(name, theirs), self.declared.stages(name)
        check = Check(name, DIFFERS, precision)
        check.stages = [stage.name for stage in self.declared.graph.stages if stage in stages]
        ours = self.declared.ours(name)
        if ours.dtype.kind == "f" and 0 < (size := rms(ours)) < math.inf:
            allowed = tolerance(self.declared, name, precision).typical
            check.error = rms(theirs - ours) / size
            check.tolerance = allowed / size if math.isfinite(allowed) else None

        if excess(self.declared, name, theirs, precision) <= 1:
            check.status = AGREES if (check.tolerance or 0) <= WIDEST else TOO_COARSE
            if name == "assignment" and (theirs != ours).any():
                check.notes.append("not our assignment, but as cheap")
            if check.status == AGREES:
                self._clear(name)
        elif self._accounted_for(name, theirs, precision):
            check.status = FOLLOWS
            check.follows = [array for array, at_fault in self.named.items() if at_fault & stages]
            self._clear(name)
        elif earlier := self._unexplained_before(name):
            check.status, check.follows = FOLLOWS, earlier
        else:
            self._diagnose(check, theirs, precision)
        return check

    def _precision(self, name: str, theirs: Array) -> str:
        """The coarsest among the array, the port's inputs to it and the port's arithmetic."""
        path, makers = self.declared.path(name), self.declared.graph.makers
        inputs = {source for node in path for source in node.inputs if source in makers}
        precisions = [self.supplied[x].precision for x in (name, *inputs) if x in self.supplied]
        # Mixed precision leaves all but the network in float32.
        in_network = any(stage.part in NETWORK for stage in self.declared.stages(name))
        stated = "float32" if self.stated == "bf16" and not in_network else self.stated
        precision = coarsest([stated, *precisions])
        if precision == "bf16" and name.endswith((".norm.weight", ".norm.bias")):
            return precision if excess(self.diagnosed, name, theirs, precision) <= 1 else BF16_SUMS
        return precision

    def _accounted_for(self, name: str, theirs: Array, precision: str) -> bool:
        """By the faults named so far, or by a tentative fit, which this array then confirms."""
        if excess(self.diagnosed, name, theirs, precision) <= 1:
            return True
        for check, hypothesis in self.tentative if theirs.size > FEW else ():
            if excess(self.diagnosed.departing(*hypothesis), name, theirs, precision) <= 1:
                self._name(check, [hypothesis])
                return True
        return False

    def _name(self, check: Check, fits: list[Hypothesis]) -> None:
        check.causes, *check.possible = (list(map(Cause.of, hypothesis)) for hypothesis in fits)
        check.notes = []
        self.hypotheses += fits
        self.diagnosed = self.diagnosed.departing(*fits[0])
        self.named[check.name] = frozenset().union(*(departure.stages for departure in fits[0]))
        self.tentative = [fit for fit in self.tentative if fit[0] is not check]
        self.suspects.pop(check.name, None)
        self._clear(check.name)

    def _clear(self, name: str) -> None:
        """An array that is accounted for vouches for all that led to it, unless it is small."""
        ours = self.declared.ours(name)
        if ours.size > FEW and ours.dtype.kind == "f":
            self.cleared |= self.declared.path(name)

    def _unexplained_before(self, name: str) -> list[str]:
        """Arrays whose unknown fault may lie on this one's path, forward or backward."""
        path, stages = self.declared.path(name), self.declared.stages(name)
        return [
            array
            for array, nodes in self.suspects.items()
            if any(node in path or (node.passes == 1 and node.stage in stages) for node in nodes)
        ]

    def _diagnose(self, check: Check, theirs: Array, precision: str) -> None:
        name, run = check.name, self.diagnosed
        doubtful = run.path(name) - self.cleared or frozenset([run.graph.makers[name]])
        # Cleared stages come second: an array can agree and yet be blind to their faults.
        scopes = run.stages(name) - {node.stage for node in self.cleared}, run.stages(name)
        options = (x for stages in scopes for x in candidates(stages, self.declared.departures))
        search = Search(run, name, theirs, precision)
        diagnosis = search.diagnose(list(dict.fromkeys(options)), self._likely(*scopes))

        if diagnosis.certain:
            self._name(check, diagnosis.fits)
            return
        check.possible = [list(map(Cause.of, hypothesis)) for hypothesis in diagnosis.fits]
        self.tentative += [(check, hypothesis) for hypothesis in diagnosis.fits]
        self.suspects[name] = doubtful
        if not diagnosis.fits:
            tried = "in the catalogue" if diagnosis.exhaustive else "that was tried"
            check.notes.append(f"nothing {tried} explains it")
        check.notes += locate(run, name, theirs, precision)
        if len(doubtful) > 3:
            check.notes.append("supply the arrays before it to narrow this down")

    def _likely(self, *scopes: frozenset[Stage]) -> list[Hypothesis]:
        """What has explained other arrays, moved to these stages: each alone, then all at once."""
        likely: dict[Hypothesis, None] = {}
        everything = tuple(
            dict.fromkeys(each for hypothesis in self.hypotheses for each in hypothesis)
        )
        for stages in scopes:
            for hypothesis in (*self.hypotheses, everything):
                moved = (Departure.within(stages, x.setting, x.value, x.part) for x in hypothesis)
                likely[tuple(dict.fromkeys(x for x in moved if x.stages))] = None
        return [hypothesis for hypothesis in likely if hypothesis]
