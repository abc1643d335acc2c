"""The runs of an experiment, and where each keeps its results: OUT/VARIANT/fold-N."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import BaseFileLock, FileLock

from ..errors import UserError
from ..simulate.clips import deal_clips
from ..simulate.lab import DEFAULT_LAB
from ..training.folder import METRICS, OPTIONS, RunFolder
from ..training.folds import find_group, list_groups
from ..training.recipe import Recipe
from ..variants import VARIANTS

UNSEEN_ROOM, REAL_MOTION, ATTENTION = "unseen-room.json", "real-motion.json", "attention.png"


class Cell(NamedTuple):
    """One run of a grid."""

    recipe: Recipe
    group: str
    path: Path


@dataclass(frozen=True)
class Grid:
    out: Path
    options: Mapping[str, Any]  # those of `Recipe.new` that all runs share
    motion: str | None = None  # BVH files, for one more test

    def runs(self, variants: Sequence[str], folds: Sequence[str] | None = None) -> list[Cell]:
        """Each variant on each fold; by default on all folds. Bad options are refused here."""
        if self.motion:
            if "data" in self.options:
                raise UserError("--motion sets up a simulation, so it cannot go with --data")
            deal_clips(Path(self.motion))
        first = self.recipe(variants[0], None)
        _ = first.settings  # which checks the steps and the seed
        groups = list_groups(first)
        wanted = [find_group(fold, groups) for fold in folds] if folds else groups
        return [
            Cell(self.recipe(variant, group), group, self.out / variant / f"fold-{number}")
            for variant in dict.fromkeys(variants)
            for number, group in enumerate(groups)
            if group in wanted
        ]

    def recipe(self, variant: str, group: str | None) -> Recipe:
        return Recipe.new(**self.options, variant=variant, fold=group)

    @property
    def further_tests(self) -> dict[str, dict[str, Any]]:
        """The file for each, and how its takes are simulated."""
        tests: dict[str, dict[str, Any]] = {}
        if "data" not in self.options:
            with suppress(UserError):  # no partitions fit in a small room, or a measured one
                replace(self.options.get("lab", DEFAULT_LAB), partitions=True)
                tests[UNSEEN_ROOM] = {"room": "unseen"}
        if self.motion:
            tests[REAL_MOTION] = {"motion": self.motion}
        return tests

    def missing(self, run: Cell) -> list[str]:
        """The files that `run` has yet to write."""
        picture = [ATTENTION] if run.recipe.variant == "soundmhpe" else []
        names = [METRICS, *self.further_tests, *picture]
        return [name for name in names if not (run.path / name).exists()]

    def require_own(self) -> None:
        """Refuse a folder with runs of other settings, whose figures could not share a table."""
        for folder, stored in stored_runs(self.out):
            stored.refuse_old_simulator(folder.path)
            wanted = vars(self.recipe(folder.path.parent.name, stored.fold))
            clash = stored.difference(wanted | {"cache": stored.cache})
            if self.motion and (folder.path / REAL_MOTION).exists():
                motion = folder.read_json(REAL_MOTION).get("motion")
                if motion != self.motion:
                    clash = f"--motion {motion}, and now has --motion {self.motion}"
            if clash:
                raise UserError(
                    f"{folder.path} was run with {clash}: "
                    "give the same options, or choose another --out"
                )


def stored_runs(out: Path) -> Iterator[tuple[RunFolder, Recipe]]:
    """Every run that has been begun in `out`."""
    for variant in VARIANTS:
        for path in sorted((out / variant).glob(f"fold-*/{OPTIONS}")):
            yield RunFolder(path.parent), Recipe.read(path.parent)


def turn_at(out: Path) -> BaseFileLock:
    """Held for a moment by whichever process adds a run or writes the tables."""
    return FileLock(out / ".grid.lock")
