"""The one place where a model's name is looked up, for `compare`, `backtest`, `tune` and `fit --model`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sensorcast.config.code import resolve
from sensorcast.config.importing import shipped_folder
from sensorcast.config.loading import load_config
from sensorcast.config.schema import Config
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError, unknown
from sensorcast.families import Range, Recipe, Space, families
from sensorcast.models import boosting, builtin_settings, chronos2, older, references

USUAL_RATE = 0.002
LINEAR_RATE = 0.005  # the linear models need a higher rate to converge on the same budget
LINEAR = ("DLinear", "NLinear", "FITS", "SparseTSF")
USUAL_SPACE: Space = {
    "TRAIN.OPTIM.PARAM.lr": Range(2e-4, 2e-2, log=True),
    "TRAIN.OPTIM.PARAM.weight_decay": Range(1e-6, 1e-2, log=True),
}


@dataclass(frozen=True)
class NamedModel:
    """What a name stands for."""

    name: str  # MODEL.NAME
    recipe: Recipe | None  # its keys for any data; None if it runs only where it has a config
    config_for: Callable[[str], Config | None] = lambda dataset: None  # the config made for one of the known data sets
    as_published: bool = False  # that config's look-back and loss are kept too
    space: Space = field(default_factory=lambda: USUAL_SPACE)  # what `tune` searches
    most_forecasts: int | None = None  # if it is slow: how many forecasts of one series `fit` should score in a split


def model_name(config: Config) -> str:
    """The name of the model in `config`: `MODEL.NAME`, or else that of its class."""
    arch = config.MODEL.ARCH
    return config.MODEL.NAME or (arch.rpartition(":")[2] if isinstance(arch, str) else arch.__name__)


def is_config(model: Any) -> bool:
    """Whether `model` names a config file, or a shipped config such as `STID/PEMS08`."""
    text = str(model)
    return isinstance(model, str | Path) and (text.endswith(".py") or ("/" in text and ":" not in text))


def _usual_training(arch: Any, rate: float = USUAL_RATE) -> dict[str, Any]:
    return {
        "MODEL.ARCH": arch,
        "TRAIN.OPTIM.TYPE": "Adam",
        "TRAIN.OPTIM.PARAM": {"lr": rate},
        "TRAIN.LR_SCHEDULER.TYPE": "WarmupCosine",
        "TRAIN.CLIP_GRAD_PARAM.max_norm": 5.0,
    }


def _builtin_recipe(name: str, shape: Shape) -> dict[str, Any]:
    builtin_settings.classes(name)  # refuses what is broken
    recipe = _usual_training(builtin_settings.PREFIX + name, LINEAR_RATE if name in LINEAR else USUAL_RATE)
    if name == "TimeKAN":  # it takes only an even length
        recipe["DATASET.PARAM.lookback"] = max(2, shape.input_len - shape.input_len % 2)
    return recipe


def _shipped_config(folder: str, name: str, dataset: str) -> Config | None:
    for stem in (dataset, f"{dataset}_plus"):
        path = shipped_folder() / folder / f"{stem}.py"
        if path.is_file() and model_name(config := load_config(path)) == name:
            return config
    return None


def registry() -> dict[str, NamedModel]:
    """Every name. Ours come first, then BasicTS 1.1's, then 0.5.8's. A prefix reaches a model whose name is taken."""
    models = {name: NamedModel(name, recipe, space={}) for name, recipe in references.RECIPES.items()}
    models["ridge"] = NamedModel("ridge", references.RECIPES["ridge"], space=references.RIDGE_SPACE)
    models["Boosting"] = NamedModel("Boosting", boosting.recipe, space=boosting.SPACE)
    models["Chronos2"] = NamedModel("Chronos2", chronos2.recipe, space={}, most_forecasts=chronos2.MOST_FORECASTS)
    for folder, family in families().items():
        for name, recipe in family.recipes.items():
            shipped = partial(_shipped_config, folder, name)
            models[name] = NamedModel(name, recipe, shipped, space=family.spaces.get(name, USUAL_SPACE))

    def add(prefix: str, short: str, **fields: Any) -> None:
        name = prefix + short if short in models else short
        models[name] = models[prefix + short] = NamedModel(name, **fields)

    for short in builtin_settings.NAMES:
        add(builtin_settings.PREFIX, short, recipe=partial(_builtin_recipe, short))
    for short in older.NAMES:
        add(older.PREFIX, short, recipe=None, config_for=partial(older.config_for, short), as_published=True)
    return models


def find_model(model: Any) -> NamedModel:
    """What `model` stands for. It is a name, a config, a class, or `path.py:Class`."""
    if is_config(model):
        config = load_config(model)
        return NamedModel(model_name(config), lambda shape: config.recipe())
    if isinstance(model, type) or ":" in str(model):
        arch = model if isinstance(model, type) else str(model)
        kind = resolve(arch)
        if not isinstance(kind, type):
            raise UserError(f"{model} is not a class. Name a torch module class, as path.py:Class.")
        return NamedModel(kind.__name__, lambda shape: _usual_training(arch))
    models = registry()
    if model in models:
        return models[model]
    if (shipped_folder() / str(model)).is_dir() and model and model not in families():
        raise UserError(
            f"baselines/{model} has no family.py to declare the name {model}. Add one, as docs/models.md shows, "
            f"or name one of its configs, as {model}/CONFIG."
        )
    raise unknown("model", str(model), models)
