"""The tables of an experiment, from whichever of its runs have finished."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from ..errors import UserError
from ..evaluation.scores import NAMES
from ..evaluation.table import unfamiliar_notes
from ..training.folder import METRICS, RunFolder
from ..training.recipe import Recipe
from ..training.timing import training_seconds
from .grid import REAL_MOTION, UNSEEN_ROOM, stored_runs, turn_at
from .paper import REPORTED, REPORTED_BY_PEOPLE, TABLES
from .table import Metrics, Row, Table, control_rows, write_tables

Results = dict[str, dict[str, Metrics]]  # by variant, then by test group
Runs = Sequence[tuple[RunFolder, Recipe]]

FULL = "soundmhpe"
SHARED = ("preset", "seed", "init", "data", "minutes", "placement", "motion", "lab")
WITH_COSTS = (*NAMES, "steps", "training_seconds")
KINDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(NAMES, (int, float, type(None))),
    "by_people": dict,
    "controls": dict,
    "simulated": bool,
    "test_groups": list,
}


def write_report(out: Path) -> Path:
    """Write `out/tables`, and return the page that holds them all."""
    if not _finished(out):
        raise UserError(f"no run of an experiment has finished in {out}")
    with turn_at(out):  # so that the last to write has seen every run
        runs = _finished(out)
        (first, recipe), results = runs[0], _results(runs, METRICS)
        for folder, other in runs:
            if any(getattr(other, name) != getattr(recipe, name) for name in SHARED):
                raise UserError(f"{first.path} and {folder.path} were run with different options")
        every = [metrics for folds in results.values() for metrics in folds.values()]
        tables = _tables(runs, results, simulated=every[0]["simulated"])
        return write_tables(out / "tables", _introduction(recipe, every), tables)


def _finished(out: Path) -> Runs:
    return [run for run in stored_runs(out) if (run[0].path / METRICS).exists()]


def _results(runs: Runs, file: str) -> Results:
    results: Results = {}
    for folder, recipe in runs:
        if (folder.path / file).exists():
            metrics = folder.read_json(file)
            wrong = [k for k, kind in KINDS.items() if not isinstance(metrics.get(k, ...), kind)]
            if wrong:
                raise UserError(
                    f"{folder.path / file} has no usable {wrong[0]}: remove it, to redo it"
                )
            metrics["training_seconds"] = training_seconds(folder, metrics.get("steps", 0))
            results.setdefault(recipe.variant, {})[metrics["test_groups"][0]] = metrics
    return results


def _introduction(recipe: Recipe, every: Sequence[Metrics]) -> str:
    devices = sorted({f"{metrics.get('device')} in {metrics.get('dtype')}" for metrics in every})
    length = f", {recipe.minutes:g} minutes" if recipe.minutes else ""
    text = (
        f"# Experiments\n\nData: {recipe.describe_data()}{length}. Preset `{recipe.preset}`, "
        f"seed {recipe.seed}. Device: {'; '.join(devices)}.\n"
        "Each figure is the mean over the test groups named, ± the standard deviation among them."
    )
    if every[0]["simulated"]:
        text += "\nFigures on simulated audio do not reproduce the paper's."
    return text


def _tables(runs: Runs, results: Results, *, simulated: bool) -> Iterator[Table]:
    for name, (title, others) in TABLES.items():
        rows = [
            row._replace(paper=REPORTED.get(row.label)) for row in _rows(results, [*others, FULL])
        ]
        if name == "comparison":
            yield Table(name, title, rows, simulated, WITH_COSTS)
        else:
            yield Table(name, title, rows if results.keys() & others else [], simulated)

    ours = [variant for variant in results if variant not in REPORTED]
    crowds = _by_people(results, [*TABLES["comparison"][1], FULL, *ours])
    yield Table("people", "By number of people", crowds, simulated)
    for file, title in ((UNSEEN_ROOM, "In the unseen room"), (REAL_MOTION, "On real motion")):
        further = _results(runs, file)
        shares = {v: fmean(m.get("unfamiliar") or 0 for m in further[v].values()) for v in further}
        notes = [note for v in shares for note in unfamiliar_notes(shares[v], f"`{v}`'s sound")]
        table = Table(Path(file).stem, title, _rows(further, list(further)), simulated)
        yield replace(table, note=" ".join(notes))

    rows = _rows(results, [FULL, *ours]) if ours else []
    beyond = Table("plus", "Beyond the paper", rows, simulated, WITH_COSTS)
    yield replace(beyond, note=" ".join(_ratios(results, ours)))


def _rows(results: Results, variants: Sequence[str]) -> list[Row]:
    """Those of `variants` that have results, and the controls."""
    rows = [Row(variant, results[variant]) for variant in variants if variant in results]
    if not rows:
        return []
    example = FULL if FULL in results else rows[0].label
    return rows + control_rows(example, results[example])


def _by_people(results: Results, variants: Sequence[str]) -> list[Row]:
    rows = []
    for whole in _rows(results, variants):
        parts = {group: metrics["by_people"] for group, metrics in whole.folds.items()}
        for n in sorted({int(n) for part in parts.values() for n in part} - {0}):
            folds = {group: part[str(n)] for group, part in parts.items() if str(n) in part}
            label = f"{whole.label}, {n} {'person' if n == 1 else 'people'}"
            rows.append(Row(label, folds, REPORTED_BY_PEOPLE.get((whole.label, n))))
    return rows


def _ratios(results: Results, variants: Sequence[str]) -> Iterator[str]:
    for variant in variants:
        if groups := [group for group in results[variant] if group in results.get(FULL, {})]:
            own, full = (fmean(results[v][g]["mpjpe_mm"] for g in groups) for v in (variant, FULL))
            yield (
                f"Over groups {', '.join(groups)}, the MPJPE of `{variant}` is "
                f"{own / full:.2f} of that of `{FULL}`."
            )
