"""The results for all arrays, and they and the catalogue as text."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from .catalogue import CATALOGUE, CHOICE, CONTRADICTS
from .conventions import OURS
from .graph import GRADIENT
from .results import AGREES, DIFFERS, FOLLOWS, INVALID, NOT_CHECKED, TOO_COARSE, Cause, Check


@dataclass
class Report:
    checks: list[Check]
    declared: list[Cause]
    blind_spots: list[str]  # of a port that passed: faults that it could still have
    notes: list[str]

    @property
    def passed(self) -> bool:
        return not self.failures and any(check.status == AGREES for check in self.checks)

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status in (DIFFERS, FOLLOWS, INVALID)]

    @property
    def causes(self) -> list[str]:
        """Every named cause, once."""
        return list(dict.fromkeys(cause.name for check in self.checks for cause in check.causes))

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def as_dict(self) -> dict[str, Any]:
        """Ready for `json.dumps`."""
        return {"passed": self.passed, "causes": self.causes, **asdict(self)}

    def __str__(self) -> str:
        paragraphs = ["\n".join(_rows(self.checks)), *_findings(self.checks)]
        if self.declared:
            lines = [f"{cause.name}. {CONTRADICTS[cause.contradicts]}" for cause in self.declared]
            paragraphs.append(_paragraph("Checked on your own terms:", lines))
        if self.blind_spots:
            heading = "At this precision, these arrays cannot rule out:"
            paragraphs.append(_paragraph(heading, [", ".join(self.blind_spots)]))
        counts = Counter(check.status for check in self.checks)
        tally = ", ".join(f"{status}: {count}" for status, count in counts.most_common())
        if TOO_COARSE in counts:
            paragraphs.append(f"{TOO_COARSE}: within a tolerance so wide that it shows nothing.")
        verdict = "PASSED" if self.passed else "FAILED" if self.failures else "INCONCLUSIVE"
        return "\n\n".join([*paragraphs, *self.notes, f"{verdict} ({tally})"])


def catalogue_table() -> str:
    return "\n\n".join(
        _paragraph(
            f"{setting}={getattr(OURS, setting)} (source: {entry.source}; "
            f"in {', '.join(entry.parts)})",
            [f"{value}: {meaning}" for value, meaning in entry.others.items()],
        )
        for setting, entry in CATALOGUE.items()
    )


def _rows(checks: list[Check]) -> Iterator[str]:
    """Gradients are many, so those with nothing of their own to say share a row."""
    groups: dict[tuple[str, str], list[Check]] = {}
    for check in checks:
        shared = check.name.startswith(GRADIENT) and check.status not in (DIFFERS, INVALID)
        if check.status != NOT_CHECKED:
            groups.setdefault((GRADIENT if shared else check.name, check.status), []).append(check)

    rows = [("array", "result", "precision", "error", "tolerance", "")]
    for (_, status), group in groups.items():
        worst = max(group, key=lambda check: (check.error or 0) / (check.tolerance or 1))
        label = worst.name if len(group) == 1 else f"{len(group)} gradients (the worst)"
        figures = ["" if x is None else f"{x:.1e}" for x in (worst.error, worst.tolerance)]
        remark = " + ".join(cause.name for cause in worst.causes)
        if status == FOLLOWS:
            remark = "from " + _some(list(dict.fromkeys(n for c in group for n in c.follows)), 1)
        elif status == AGREES:
            remark = "; ".join(worst.notes)
        precision = "" if worst.error is None else str(worst.precision)
        rows.append((label, status, precision, figures[0], figures[1], remark))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    if unchecked := [check.name for check in checks if check.status == NOT_CHECKED]:
        yield f"not checked: {_some(unchecked)}"


def _findings(checks: list[Check]) -> Iterator[str]:
    """One paragraph for each fault, however many arrays show it."""
    places: dict[tuple[str, ...], list[str]] = {}
    for check in checks:
        if check.status in (DIFFERS, INVALID):
            places.setdefault(tuple(_explanation(check)), []).append(check.name)
    for lines, names in places.items():
        yield _paragraph(f"{_some(names)}:", list(lines))


def _explanation(check: Check) -> Iterator[str]:
    for cause in check.causes:
        yield f"{cause.name}: {cause.meaning}. {CONTRADICTS[cause.contradicts]}"
        yield f"Fix: {cause.fix}" + _or_declare(cause)
    for hypothesis in check.possible:
        opening = "These numbers equally fit" if check.causes else "Too few numbers to be sure of"
        yield f"{opening} " + " + ".join(f"{c.name} ({c.meaning})" for c in hypothesis) + "."
    for note in check.notes:
        yield f"{note[0].upper()}{note[1:]}."


def _or_declare(cause: Cause) -> str:
    declarable = cause.contradicts == CHOICE and "declare" not in cause.fix
    return f" Or keep yours: --declare {cause.name}" if declarable else ""


def _paragraph(heading: str, lines: list[str]) -> str:
    wrapper = textwrap.TextWrapper(100, "  ", "    ", break_on_hyphens=False)
    return "\n".join([heading, *map(wrapper.fill, lines)])


def _some(names: list[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")
