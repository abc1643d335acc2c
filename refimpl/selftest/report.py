"""Verdicts on the checks, and the table of them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...autograd import Backend
from .checks import Check
from .served_by import DEFINITION, KernelLog

PASSED, FAILED, SKIPPED = "ok", "FAILED", "skipped"
LINE = "{:<26}{:<17}{:>8}{:>9}  {:<9}{}"


class Row(NamedTuple):
    check: str
    part: str
    error: str
    limit: str
    verdict: str
    served_by: str


def judge(backend: Backend, check: Check) -> list[Row]:
    log, rows = KernelLog(backend, check), []
    if log.served_by() == DEFINITION:
        return [Row(check.name, "", "", "", SKIPPED, DEFINITION)]
    try:
        with log.recording() as logged, np.errstate(all="ignore"):
            for finding in check.compare(logged):
                kernel = log.served_by()
                agreed = SKIPPED if kernel == DEFINITION else PASSED
                numbers = f"{finding.error:.1e}", f"{finding.limit:.1e}"
                verdict = agreed if finding.passed else FAILED
                rows.append(Row(check.name, finding.part, *numbers, verdict, kernel))
    except Exception as error:  # whatever a library raises is a result, and the rest still runs
        cause = f"{log.served_by()} raised {type(error).__name__}: {error}"
        rows.append(Row(check.name, "", "", "", FAILED, cause))
    return rows


def report(backend: Backend, checks: Iterable[Check]) -> bool:
    """Print each row as soon as it is known. Returns whether none failed."""
    print(LINE.format("check", "part", "error", "limit", "verdict", "served by"))
    count = Counter[str]()
    for check in checks:
        for row in judge(backend, check):
            print(LINE.format(*row), flush=True)
            count[row.verdict] += 1
    print(f"{count[PASSED]} passed, {count[FAILED]} failed, {count[SKIPPED]} skipped.")
    if count[SKIPPED]:
        print("A skipped row has no kernel on this device: there is nothing to compare.")
    return not count[FAILED]
