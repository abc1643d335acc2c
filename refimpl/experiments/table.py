"""A table of means and spreads over folds, as Markdown and as CSV."""

import csv
import io
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..evaluation.scores import NAMES
from ..evaluation.table import HEADINGS
from ..files import atomic
from .paper import Reported

Metrics = Mapping[str, Any]

TITLES = dict(zip(NAMES, HEADINGS, strict=True)) | {
    "oracle_mpjpe_mm": "oracle MPJPE",
    "steps": "steps",
    "training_seconds": "training, s",
}
PAPER = "The paper, on its real recordings (second-hand): MPJPE / PA-MPJPE / PCKh"


class Row(NamedTuple):
    label: str
    folds: Mapping[str, Metrics]  # by test group
    paper: Reported | None = None

    def summary(self, name: str) -> tuple[float | None, float | None]:
        """The mean and the sample's deviation. Neither is known unless every fold has the value."""
        values = [metrics.get(name) for metrics in self.folds.values()]
        known = [value for value in values if value is not None]
        if len(known) < len(values):
            return None, None
        return statistics.fmean(known), statistics.stdev(known) if len(known) > 1 else None


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file
    title: str
    rows: Sequence[Row]
    simulated: bool
    columns: Sequence[str] = NAMES
    note: str = ""

    def markdown(self) -> str:
        quoted = any(row.paper for row in self.rows)
        titles = [TITLES[name] + (", mm" if name.endswith("_mm") else "") for name in self.columns]
        lines = [
            ["", "test groups", *titles, PAPER],
            ["---", "---", *["---:"] * len(titles), "---"],
        ]
        for row in self.rows:
            cells = [_cell(row, name) for name in self.columns]
            groups = ", ".join(row.folds).replace("|", r"\|")
            lines.append([row.label, groups, *cells, _quotation(row.paper)])
        body = "\n".join(f"| {' | '.join(line if quoted else line[:-1])} |" for line in lines)
        heading = f"## {self.title}{' (simulated audio)' if self.simulated else ''}"
        return "\n\n".join(filter(None, [heading, body, self.note]))

    def csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        measured = [name + suffix for name in self.columns for suffix in ("", "_sd")]
        quoted = [f"paper_{name}" for name in Reported._fields]
        writer.writerow(["row", "simulated", "test_groups", *measured, *quoted])
        for row in self.rows:
            values = [value for name in self.columns for value in row.summary(name)]
            paper = row.paper or [None] * len(quoted)
            writer.writerow([row.label, self.simulated, " ".join(row.folds), *values, *paper])
        return text.getvalue()


def control_rows(variant: str, folds: Mapping[str, Metrics]) -> list[Row]:
    labels = {"mean_pose": "mean pose", "shuffled_signal": f"{variant} on another window's signal"}
    return [
        Row(f"control: {label}", {group: m["controls"][name] for group, m in folds.items()})
        for name, label in labels.items()
    ]


def write_tables(folder: Path, introduction: str, tables: Iterable[Table]) -> Path:
    """Write each table as CSV, and all of them in one Markdown page, whose path is returned."""
    folder.mkdir(exist_ok=True)
    parts = [introduction]
    for table in tables:
        if table.rows:
            parts.append(table.markdown())
            _write(folder / f"{table.name}.csv", table.csv())
        else:
            (folder / f"{table.name}.csv").unlink(missing_ok=True)  # of runs that were removed
    _write(page := folder / "tables.md", "\n\n".join(parts) + "\n")
    return page


def _write(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, "utf-8")


def _cell(row: Row, name: str) -> str:
    mean, deviation = row.summary(name)
    if mean is None:
        lost = name == "training_seconds" and row.summary("steps")[0]
        return "unknown" if lost else "–"
    if name == "steps":
        return f"{mean:,.0f}"
    digits = 1 if name.endswith(("_mm", "_seconds")) else 3
    return " ± ".join(f"{x:.{digits}f}" for x in (mean, deviation) if x is not None)


def _quotation(paper: Reported | None) -> str:
    figures = zip(paper or (), (1, 1, 2), strict=False)
    return " / ".join("–" if x is None else f"{x:.{digits}f}" for x, digits in figures) or "–"
