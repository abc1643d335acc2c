"""A recipe's data, split for testing on one group or on each of several in turn."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...autograd import Backend
from ..data.dataset import Dataset
from ..data.folder import open_dataset
from ..data.simulated import simulated_dataset
from ..errors import UserError
from ..formats.manifest import read_manifest
from ..layout import Layout
from ..simulate import TakePlan, plan_takes
from .recipe import Recipe


class Fold(NamedTuple):
    training: Dataset
    test: Dataset


def list_groups(recipe: Recipe) -> list[str]:
    takes = read_manifest(Path(recipe.data)).takes if recipe.data else _plans(recipe)
    return sorted({take.group for take in takes})


def find_group(fold: str | None, groups: list[str]) -> str:
    """By name; or by number from 0, unless the names are numbers themselves."""
    named = {group: group for group in groups}
    if not any(map(str.isdigit, groups)):
        named |= {str(number): group for number, group in enumerate(groups)}
    if fold is not None and fold not in named:
        raise UserError(f"there is no fold {fold}: give one of {', '.join(named)}")
    return groups[0] if fold is None else named[fold]


def load_folds(
    recipe: Recipe, layout: Layout, backend: Backend, groups: Sequence[str]
) -> dict[str, Fold]:
    """The fold that tests on each of `groups`. They share one copy of the features."""
    if recipe.data:
        cache = Path(recipe.cache) if recipe.cache else None
        data = open_dataset(Path(recipe.data), layout, backend, cache=cache)
        return {group: Fold(*data.split(group)) for group in groups}

    plans = _plans(recipe)
    tested = {plan.name for plan in _tests(recipe, plans, groups)}
    needed = [plan for plan in plans if plan.name in tested or {plan.group} != set(groups)]
    data = simulated_dataset(needed, layout, backend)
    tests = data.only(take for take in data.takes if take.name in tested)
    return {group: Fold(data.split(group)[0], of_group(tests, group)) for group in groups}


def simulate_tests(
    recipe: Recipe, layout: Layout, backend: Backend, groups: Sequence[str], **conditions: Any
) -> Dataset:
    """The test takes of `groups` again, in another `room` or with other `motion`."""
    return simulated_dataset(_tests(recipe, _plans(recipe, **conditions), groups), layout, backend)


def of_group(data: Dataset, group: str) -> Dataset:
    return data.only(take for take in data.takes if take.group == group)


def _plans(recipe: Recipe, **conditions: Any) -> list[TakePlan]:
    own = {
        name: getattr(recipe, name) for name in ("minutes", "placement", "seed", "motion", "lab")
    }
    return plan_takes(**own | conditions, take_seconds=recipe.settings.take_seconds)


def _tests(recipe: Recipe, plans: list[TakePlan], groups: Sequence[str]) -> list[TakePlan]:
    """The first takes of each group, as many as the preset tests on."""
    preset = recipe.settings
    most = round(min(preset.test_minutes * 60 / preset.take_seconds, len(plans)))
    return [plan for group in groups for plan in [p for p in plans if p.group == group][:most]]
