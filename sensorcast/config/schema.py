"""The config as one typed object, and its flat and nested dict forms."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from easydict import EasyDict

from sensorcast.config.code import as_json, resolve, words_in
from sensorcast.config.importing import UserModules
from sensorcast.config.rules import COUNT, DICT, REQUIRED, Setting, Shapes
from sensorcast.config.sections import IGNORED, Sections
from sensorcast.errors import UserError, unknown
from sensorcast.legacy.configs import UNSUPPORTED, require_unused

RATIO_TOLERANCE = 1e-6
OWN_PARAM = ("DATASET.PARAM.", "SCALER.PARAM.")


def _declared(kind: type, prefix: str = "") -> Iterator[tuple[str, Setting]]:
    for field in dataclasses.fields(kind):
        if "section" in field.metadata:
            yield from _declared(field.metadata["section"], f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.metadata["setting"]


KEYS: dict[str, Setting] = dict(_declared(Sections))
SECTIONS = {key[:at] for key in KEYS for at, letter in enumerate(key) if letter == "."}
RECIPE_KEYS = tuple(key for key, declared in KEYS.items() if declared.recipe)
BUDGET_KEYS = tuple(key for key, declared in KEYS.items() if declared.budget)


class Config(Sections, Mapping[str, Any]):
    """A run's settings, read by attribute: `config.TRAIN.NUM_EPOCHS`. Make one with `load_config`.

    It is also a mapping from dotted keys, so `config["TRAIN.NUM_EPOCHS"]` and `config | {"ENV.SEED": 2}` work.
    """

    __slots__ = ()

    @classmethod
    def unchecked(cls, flat: Mapping[str, Any]) -> "Config":
        """The defaults with the values of `flat`, as a run stored them. Keys that are not ours are left out."""
        config = cls()
        for key in KEYS.keys() & flat.keys():
            config._put(key, flat[key])
        return config

    def _put(self, key: str, value: Any) -> None:
        section, _, name = key.rpartition(".")
        holder = attrgetter(section)(self) if section else self
        setattr(holder, name, plain(value))

    def __getitem__(self, key: str) -> Any:
        if key not in KEYS:
            raise KeyError(key)
        return attrgetter(key)(self)

    def __setitem__(self, key: str, value: Any) -> None:
        for inner, item in flatten({key: value}).items():
            self._put(inner, item)

    def __iter__(self) -> Iterator[str]:
        return iter(KEYS)

    def __len__(self) -> int:
        return len(KEYS)

    def __or__(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with exactly these keys replaced. `with_changes` also checks it, and changes what follows."""
        return Config.unchecked({**self, **flatten(changes)})

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (UserModules(), dict(self))

    def copy(self) -> "Config":
        return Config.unchecked(self)

    def shaping(self, *kinds: Shapes) -> dict[str, Any]:
        """The keys, with their values, that shape any of `kinds`: `config.shaping("weights", "scores")`."""
        return {key: self[key] for key, declared in KEYS.items() if declared.shapes in kinds}

    def recipe(self) -> dict[str, Any]:
        """The keys, with their values, that belong to the model and how it is trained."""
        return {key: self[key] for key in RECIPE_KEYS}

    def without_recipe(self) -> "Config":
        """A copy with no model, and the defaults for the rest of the recipe. Give it a recipe with `with_changes`."""
        return Config.unchecked({key: value for key, value in self.items() if key not in RECIPE_KEYS})

    def budget(self) -> dict[str, Any]:
        """The keys, with their values, that limit training."""
        return {key: self[key] for key in BUDGET_KEYS}


def _unpickled(modules: object, flat: Mapping[str, Any]) -> Config:
    """Unpickling `modules`, which came first, has made the user's classes in `flat` importable."""
    return Config.unchecked(flat)


def flatten(tree: Mapping[str, Any], prefix: str = "", strict: bool = True) -> dict[str, Any]:
    """The dotted keys of `tree`, which may be nested, flat or both. `prefix` is the section that it lies in.

    A key that is not ours is refused if `strict`, and otherwise kept for `completed` to judge.
    """
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if key in IGNORED:
            continue
        if key in UNSUPPORTED:
            require_unused(key, value)
        elif key in KEYS:
            flat[key] = dict(value) if KEYS[key].rule is DICT and DICT.holds(value) else value
        elif key not in SECTIONS and strict:
            raise _unknown_key(key)
        elif key not in SECTIONS:
            is_section = isinstance(value, Mapping) and value and not key.startswith(OWN_PARAM)
            flat |= flatten(value, f"{key}.", strict) if is_section else {key: value}
        elif value is None:  # a section that is switched off
            flat |= {inner: KEYS[inner].default for inner in KEYS if inner.startswith(f"{key}.")}
        elif isinstance(value, Mapping):
            flat |= flatten(value, f"{key}.", strict)
        else:
            raise UserError(f"{key} must be a dict of settings, not {value!r}.")
    return flat


def _unknown_key(key: str) -> UserError:
    return unknown("config key", key, [*KEYS, *SECTIONS, *IGNORED])


def is_read_by(runner: Any, key: str) -> bool:
    """Whether the code of the user's `runner` mentions `key`, which is not one of ours."""
    parts = key.split(".")
    first_unknown = next(part for at, part in enumerate(parts) if ".".join(parts[: at + 1]) not in SECTIONS)
    return first_unknown in words_in(resolve(runner))


def _keep_for_own_class(config: Config, key: str, value: Any) -> None:
    """Keep a key that is not ours for the user's dataset, scaler or runner. If none could read it, it is a slip."""
    if key.startswith(OWN_PARAM):
        section, _, name = key.split(".", 2)
        holder = getattr(config, section)
        if holder.TYPE is None or str(as_json(holder.TYPE)).startswith("sensorcast."):
            raise _unknown_key(key)
        holder.OWN[name] = plain(value)
        return
    if not is_read_by(config.RUNNER, key):
        raise _unknown_key(key)
    config.RUNNER_OWN[key] = plain(value)


def nested(flat: Mapping[str, Any]) -> Any:
    """The dotted keys of `flat` in the form that a config file's `CFG` has: an `EasyDict` of sections."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = value
    return EasyDict(tree)


def plain(value: Any) -> Any:
    """`value` with Python's own numbers and dicts. A checkpoint that held NumPy's or EasyDict could not be opened."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if type(value) in (dict, EasyDict, Counter):  # MultiStepLR counts its milestones
        items = {plain(key): plain(item) for key, item in value.items()}
        return Counter(items) if type(value) is Counter else items
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value


def completed(flat: Mapping[str, Any]) -> Config:
    """A checked config with the dotted keys of `flat`, and the defaults for the rest."""
    config = Config.unchecked(flat)
    for key in flat.keys() - KEYS.keys():
        _keep_for_own_class(config, key, flat[key])
    if config.DATASET.NAME is REQUIRED and config.DATASET.PARAM.dataset_name:
        config.DATASET.NAME = config.DATASET.PARAM.dataset_name
    for key, value in config.items():
        if value is REQUIRED:
            raise UserError(f"The config lacks {key}. Add it.")
        if not KEYS[key].rule.holds(value):
            raise UserError(f"{key} must be {KEYS[key].rule.words}, not {value!r}.")
    if config.METRICS.NULL_VAL is not None and math.isnan(config.METRICS.NULL_VAL):
        config.METRICS.NULL_VAL = None  # NaN is always a gap
    _check_data(config)
    _check_scoring(config)
    return config


def _check_data(config: Config) -> None:
    param = config.DATASET.PARAM
    ratios = param.train_val_test_ratio
    if len(ratios) != 3 or abs(sum(ratios) - 1) > RATIO_TOLERANCE:
        raise UserError(f"DATASET.PARAM.train_val_test_ratio must be three shares that add up to 1, not {ratios}.")
    for period, rows in param.fold.items():
        if not COUNT.holds(rows):
            raise UserError(f"DATASET.PARAM.fold.{period} must be {COUNT.words}, not {rows!r}.")
    for key, used in (("EVAL.MEMBERS", config.EVAL.MEMBERS > 1), ("DATASET.PARAM.stack", param.stack)):
        if used and len(param.fold) != 1:
            raise UserError(f"{key} needs history folded by one period, such as DATASET.PARAM.fold={{'year': 7}}.")


def _check_scoring(config: Config) -> None:
    longest = max(config.EVAL.HORIZONS or [0])
    length = config.DATASET.PARAM.output_len * config.EVAL.ROUNDS
    if longest > length:
        raise UserError(f"EVAL.HORIZONS asks for step {longest}, past the output length of {length}. Lower it.")
    if taken := sorted(config.METRICS.FUNCS.keys() & {"loss", "time"}):
        raise UserError(f"METRICS.FUNCS.{taken[0]} has the name of one of the runner's own meters. Rename it.")
    targets = [*config.METRICS.FUNCS, "loss"]
    if config.METRICS.TARGET not in targets:
        raise unknown("METRICS.TARGET", config.METRICS.TARGET, targets)
    if config.EVAL.SPLITS is not None and not config.EVAL.SPLITS:
        raise UserError("EVAL.SPLITS is empty. Name 'val', 'test' or both.")
