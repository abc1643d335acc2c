"""Check another implementation against this one, stage by stage, and name its mistakes.

>>> case = make_case("tiny")
>>> report = compare(case, {"log_mel.0": case["log_mel.0"] / 2.302585092994046})
>>> report.passed, report.causes
(False, ['logarithm=log10'])

Read `stages` first, then `run`, `comparison` and `diagnosis`.
"""

from .case import Case, read_case
from .comparison import assert_agrees, compare
from .export import make_case
from .report import Report
from .results import Cause, Check

__all__ = ["Case", "Cause", "Check", "Report", "assert_agrees", "compare", "make_case", "read_case"]
