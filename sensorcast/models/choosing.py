"""Putting another model into a config, which keeps its data, scores and budget."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sensorcast.config.code import resolve
from sensorcast.config.loading import find_config, load_config, with_changes
from sensorcast.config.schema import KEYS, Config
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError, unknown
from sensorcast.families import Recipe, families
from sensorcast.models.builtin_settings import NAMES, classes
from sensorcast.runners.job import model_name
from sensorcast.runners.launch import runner_class

_OWNED = (
    "MODEL.",
    "RUNNER",
    *(f"DATASET.PARAM.{key}" for key in ("fold", "lookback", "stack", "neighbours", "null_is_gap", "local_clock")),
    *(f"TRAIN.{key}" for key in ("OPTIM.", "LR_SCHEDULER.", "CLIP_GRAD_PARAM.", "CL.")),
    *(f"TRAIN.{key}" for key in ("EMA", "HIDE", "CALLBACKS", "FINETUNE_FROM", "DATA.SERIES", "DATA.RECENCY", "REFIT")),
)
MODEL_KEYS = tuple(key for key in KEYS if key.startswith(_OWNED))
BATCH_SIZE = "TRAIN.DATA.BATCH_SIZE"
LINEAR = ("DLinear", "NLinear", "FITS", "SparseTSF")  # these need a higher rate to converge on the same budget


def recipes() -> dict[str, Recipe]:
    from sensorcast.models.references import RECIPES

    return {**RECIPES, **{name: recipe for family in families().values() for name, recipe in family.recipes.items()}}


def is_config(name: Any) -> bool:
    """Whether a model's name is that of a config file, or of a shipped config."""
    text = str(name)
    return isinstance(name, str | Path) and (text.endswith(".py") or ("/" in text and ":" not in text))


def _usual_training(name: str, arch: Any, rate: float = 0.002) -> dict[str, Any]:
    return {
        "MODEL.NAME": name,
        "MODEL.ARCH": arch,
        "TRAIN.OPTIM.TYPE": "Adam",
        "TRAIN.OPTIM.PARAM": {"lr": rate},
        "TRAIN.LR_SCHEDULER.TYPE": "WarmupCosine",
        "TRAIN.CLIP_GRAD_PARAM.max_norm": 5.0,
    }


def _recipe(name: Any, shape: Shape) -> dict[str, Any]:
    if is_config(name):
        own = load_config(find_config(name))
        return {key: own[key] for key in MODEL_KEYS}
    if isinstance(name, type) or ":" in str(name):
        kind = resolve(str(name) if isinstance(name, Path) else name)
        if not isinstance(kind, type):
            raise UserError(f"{name} is not a class. Name a torch module class, as path.py:Class.")
        return _usual_training(kind.__name__, name if isinstance(name, type) else str(name))
    known = recipes()
    if name in known:
        return {"MODEL.NAME": name, **known[name](shape)}
    if (short := str(name).removeprefix("basicts.")) not in NAMES:
        stock = (f"basicts.{one}" if one in known or short != name else one for one in NAMES)
        raise unknown("model", str(name), [*known, *stock])
    classes(short)  # refuses what is broken
    label = f"basicts.{short}" if short in known else short
    even = {"DATASET.PARAM.lookback": shape.input_len // 2 * 2 or 2} if short == "TimeKAN" else {}  # it takes no other
    return _usual_training(label, f"basicts.{short}", 0.005 if short in LINEAR else 0.002) | even


def forecasts_per_window(config: Config) -> int:
    return max(1, sum(config["DATASET.PARAM.fold"].values())) if runner_class(config).chained else 1


def equal_batch(config: Config, base: Config) -> int:
    """The batch size at which `config` trains on as many forecasts in a step as `base` does."""
    return max(1, round(base[BATCH_SIZE] * forecasts_per_window(base) / forecasts_per_window(config)))


def with_model(config: Config, name: Any, shape: Shape, changes: Mapping[str, Any] | None = None) -> Config:
    """`config` with the model `name`, and then `changes`. Its own model stays as it is; another brings its recipe."""
    swapped, changes = config, changes or {}
    if name != model_name(config):
        recipe = _recipe(name, dataclasses.replace(shape, input_len=config["DATASET.PARAM.input_len"]))
        swapped = with_changes(config | {key: KEYS[key][1] for key in MODEL_KEYS}, recipe)
    swapped = with_changes(swapped, changes)
    return swapped if BATCH_SIZE in changes else swapped | {BATCH_SIZE: equal_batch(swapped, config)}
