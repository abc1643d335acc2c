"""The catalogued faults that a port could have, and still have passed."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...autograd import Array
from .catalogue import CATALOGUE
from .departures import Departure, candidates
from .precision import ROUNDOFF
from .run import Run
from .stages import Stage
from .tolerance import excess, tolerance


def blind_spots(run: Run, precisions: Mapping[str, str]) -> Iterator[Departure]:
    """`precisions` are those of the arrays that agreed. In float64 nothing can hide."""
    stages = {name: run.stages(name) for name in precisions}

    def coarser_than(finest: str) -> frozenset[Stage]:
        names = [name for name in stages if ROUNDOFF[precisions[name]] > ROUNDOFF[finest]]
        return frozenset().union(*(stages[name] for name in names))

    in_bf16 = coarser_than("float32")
    for departure in candidates(coarser_than("float64")):
        if not CATALOGUE[departure.setting].subtle and departure.stages.isdisjoint(in_bf16):
            continue
        trial = run.departing(departure)
        affected = [name for name in stages if not departure.stages.isdisjoint(stages[name])]
        if any(_rules_out(run, trial, name, precisions[name]) for name in affected):
            continue
        if any(_changes(run, trial, name, precisions[name]) for name in affected):
            yield departure


def _rules_out(run: Run, trial: Run, name: str, precision: str) -> bool:
    """Whether the port's array is too far from what the trial gives. One window is enough."""
    if name == "assignment":
        return excess(trial, name, run.given[name], precision, against=run) > 1
    theirs = run.given[name][:1] if run.by_window(name) else run.given[name]
    return tolerance(run, name, precision).excess(theirs - _cheap_value(trial, name, precision)) > 1


def _changes(run: Run, trial: Run, name: str, precision: str) -> bool:
    return not np.array_equal(
        _cheap_value(run, name, precision), _cheap_value(trial, name, precision)
    )


def _cheap_value(run: Run, name: str, precision: str) -> Array:
    """Our value, as cheaply as a tolerance of that precision allows."""
    finer = "float64" if precision in ("float64", "float32") else "float32"
    return run.ours(name, finer, run.by_window(name))
