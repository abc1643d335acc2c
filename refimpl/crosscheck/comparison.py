"""Comparing a port's arrays with a case, each stage on the port's own input to it."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..files import read_npz
from .blind_spots import blind_spots
from .case import HEADER, Case, read_case
from .checker import Checker
from .departures import parse
from .precision import PRECISIONS, ROUNDOFF
from .report import Report
from .results import AGREES, INVALID, NOT_CHECKED, TOO_COARSE, Cause, Check
from .supplied import Supplied, read_supplied

File = str | PathLike[str]


def compare(
    case: Case | File,
    theirs: Mapping[str, Any] | File,
    *,
    precision: str | None = None,
    declare: Iterable[str] = (),
) -> Report:
    """Check any subset of a case's outputs, given by name or in an npz file.

    Each array's precision is read from its values. `precision` is for a port that computes more
    coarsely than its results show, as under autocast. `declare` lists conventions in which the
    port differs on purpose, such as `"mel_scale=htk"`.
    """
    if precision not in (None, *PRECISIONS):
        raise UserError(f"the precision is one of {', '.join(PRECISIONS)}, not {precision!r}")
    case = case if isinstance(case, Case) else read_case(case)
    theirs = theirs if isinstance(theirs, Mapping) else read_npz(Path(theirs))
    declarations = [declare] if isinstance(declare, str) else declare
    declared = [parse(text, case.graph.stages) for text in declarations]
    unknown = [_unknown(name, case) for name in theirs if name not in case]
    if not any(name in case.graph.axes for name in theirs):
        hint = f"; {unknown[0].name}: {unknown[0].notes[0]}" if unknown else ""
        raise UserError(f"nothing to compare: none of the arrays is an output of the case{hint}")

    supplied = read_supplied(case, theirs, precision or "float64")
    checker = Checker(case, supplied, precision or "float64", declared)
    checks = [*unknown, *_changed_inputs(case, supplied)]
    with np.errstate(all="ignore"):  # a port's values can be anything, and NaN never agrees
        for name in case.graph.axes:
            checks.append(checker.check(name) if name in supplied else Check(name, NOT_CHECKED))
    report = Report(checks, list(map(Cause.of, declared)), [], _copies(case, supplied))
    if report.passed:
        within = {c.name: str(c.precision) for c in checks if c.status in (AGREES, TOO_COARSE)}
        report.blind_spots = list(map(str, blind_spots(checker.declared, within)))
    return report


def assert_agrees(case: Case | File, theirs: Mapping[str, Any] | File, **options: Any) -> Report:
    """`compare` for a test suite: unless it passes, raise an `AssertionError` with the table."""
    report = compare(case, theirs, **options)
    if not report.passed:
        raise AssertionError(f"the cross-check failed\n{report}")
    return report


def _unknown(name: str, case: Case) -> Check:
    close = get_close_matches(str(name), case, 1)
    hint = f" (the nearest is {close[0]})" if close else ""
    return Check(str(name), INVALID, notes=[f"the case has no array of this name{hint}"])


def _changed_inputs(case: Case, supplied: Mapping[str, Supplied]) -> list[Check]:
    """Inputs may be handed back, to check how they were loaded. That alone passes nothing."""
    checks = []
    for name, theirs in supplied.items():
        if name not in case.inputs or name == HEADER:
            continue
        bound = 2 * ROUNDOFF[theirs.precision]
        if theirs.values is None or theirs.flaw:
            checks.append(Check(name, INVALID, notes=[theirs.flaw]))
        elif not np.allclose(theirs.values, case[name], bound, 0, equal_nan=True):
            turned = np.allclose(theirs.values.ravel(), case[name].T.ravel(), bound, 0)
            how = "the transpose of" if turned else "not"
            checks.append(Check(name, INVALID, notes=[f"this input is {how} the case's"]))
    return checks


def _copies(case: Case, supplied: Mapping[str, Supplied]) -> list[str]:
    """Independent code hardly ever rounds just as ours does, unless it only adds or scales."""
    count = sum(
        theirs.values is not None and np.array_equal(theirs.values, case[name])
        for name, theirs in supplied.items()
        if name.startswith(("log_mel.", "encoder.", "decoder.", "poses", "gradients.encoder."))
    )
    if not count:
        return []
    return [f"Arrays equal to the case's, bit for bit: {count}. If copied, they check nothing."]
