"""Finding the models in `baselines/`. Each folder declares a `FAMILY` in its `family.py`; the core names none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError

PACKAGE = "sensorcast.baselines"
Recipe = Callable[[Shape], dict[str, Any]]  # the dotted config keys that make one model suit the data


@dataclass(frozen=True)
class Entry:
    """One row of a comparison."""

    label: str
    model: Any  # anything that `compare --models` takes
    changes: Mapping[str, Any] = field(default_factory=dict)  # as for `--set`
    weights_of: str | None = None  # the label of an earlier entry, whose weights are scored instead of training


@dataclass(frozen=True)
class Study:
    about: str
    config: str  # a shipped config, which `-c` replaces
    entries: Callable[[Mapping[str, Any]], Sequence[Entry]]  # from the base config


@dataclass(frozen=True)
class Range:
    """The values that `tune` may give a key. They are whole numbers if both ends are."""

    low: float
    high: float
    log: bool = False  # whether each factor of ten is equally likely


Space = Mapping[str, Range | Sequence[Any]]  # by dotted key: a range, or a list of choices


@dataclass(frozen=True)
class Family:
    """What the core knows of a folder. Only `recipes` is needed for `compare`, `backtest` and `fit --model`."""

    recipes: Mapping[str, Recipe]  # by the name that `--models` takes
    default: str = ""  # the recipe that `fit` uses
    suits: Callable[[Shape], int] = lambda shape: 0  # `fit` picks the family that says the highest number
    budget: Recipe = lambda shape: {}  # how `fit` sizes the look-back and the training for the data
    figures: str | None = None  # a module with `figures(run)`, for the report
    studies: Mapping[str, Study] = field(default_factory=dict)
    spaces: Mapping[str, Space] = field(default_factory=dict)  # what `tune` searches, by recipe
    published: Mapping[tuple[str, int], Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    """By (data set, horizon), then model, then metric. Models are labelled with their source."""


def _family(folder: str) -> Family:
    file = f"baselines/{folder}/family.py"
    try:
        family = getattr(import_module(f"{PACKAGE}.{folder}.family"), "FAMILY", None)
    except Exception as error:
        raise UserError(f"Cannot load {file}: {type(error).__name__}: {error}. Mend or remove it.") from error
    if not isinstance(family, Family):
        raise UserError(f"{file} must define FAMILY = Family(recipes=...), with Family from sensorcast.families.")
    return family


@cache
def families() -> dict[str, Family]:
    """By folder. A folder with no `family.py` gives no names, and its configs and classes still work by path."""
    places = import_module(PACKAGE).__path__
    files = sorted(file for place in places for file in Path(place).glob("*/family.py"))
    return {file.parent.name: _family(file.parent.name) for file in files}


def family_of(arch: str) -> Family | None:
    """The family of the class that `run.json` names as `arch`."""
    return next((family for name, family in families().items() if arch.startswith(f"{PACKAGE}.{name}.")), None)
