"""Finding the models in `baselines/`. Each folder declares a `FAMILY` in its `family.py`; the core names none."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

from sensorcast.data.shape import Shape

Recipe = Callable[[Shape], dict[str, Any]]  # the dotted config keys that make one model suit the data


@dataclass(frozen=True)
class Entry:
    """One row of a comparison."""

    label: str
    model: str  # anything that `compare --models` takes
    changes: Mapping[str, Any] = field(default_factory=dict)  # as for `--set`
    weights_of: str | None = None  # the label of an earlier entry, whose weights are scored instead of training


@dataclass(frozen=True)
class Study:
    about: str
    config: str  # a shipped config, which `-c` replaces
    entries: Callable[[Mapping[str, Any]], Sequence[Entry]]  # from the flat config


@dataclass(frozen=True)
class Family:
    recipes: Mapping[str, Recipe]
    default: str  # the variant that `fit` uses
    suits: Callable[[Shape], int]  # `fit` picks the family that says the highest number
    budget: Recipe  # how `fit` sizes the look-back and the training for the data
    figures: str | None = None  # a module with `figures(run)`, for the report
    studies: Mapping[str, Study] = field(default_factory=dict)
    published: Mapping[tuple[str, int], Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    """By (data set, horizon), then model, then metric. Models are labelled with their source."""


@cache
def families() -> dict[str, Family]:
    package = import_module("sensorcast.baselines")
    folders = [module.name for module in pkgutil.iter_modules(package.__path__) if module.ispkg]
    return {name: import_module(f"{package.__name__}.{name}.family").FAMILY for name in folders}


def family_of(arch: str) -> Family | None:
    """The family of a class, as `run.json` names it."""
    return next((one for name, one in families().items() if arch.startswith(f"sensorcast.baselines.{name}.")), None)
