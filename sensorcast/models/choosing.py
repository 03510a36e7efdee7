"""Putting another model into a config, which keeps its data, scores and budget."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from sensorcast.config.code import resolve
from sensorcast.config.loading import with_changes
from sensorcast.config.schema import Config
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.registry import NamedModel, find_model, model_name

BATCH_SIZE = "TRAIN.DATA.BATCH_SIZE"
INPUT_LEN = "DATASET.PARAM.input_len"


def is_chained(config: Config) -> bool:
    """Whether the runner of `config` trains each past row to forecast the next."""
    return bool(getattr(resolve(config.RUNNER), "chained", False))


def forecasts_per_window(config: Config) -> int:
    """How many forecasts one training window of `config` gives."""
    return max(1, sum(config.DATASET.PARAM.fold.values())) if is_chained(config) else 1


def equal_batch(config: Config, base: Config) -> int:
    """The batch size at which `config` trains on as many forecasts in a step as `base` does."""
    forecasts = base.TRAIN.DATA.BATCH_SIZE * forecasts_per_window(base)
    return max(1, round(forecasts / forecasts_per_window(config)))


def resized_param(config: Config, input_len: int, output_len: int) -> dict[str, Any]:
    """The `MODEL.PARAM` of `config` for other lengths. An entry follows if it has a length's name and its value."""
    from sensorcast.models import foreign  # it imports BasicTS, which is slow

    data = config.DATASET.PARAM
    param = dict(config.MODEL.PARAM)
    # Graph WaveNet and MTGNN call the horizon `out_dim`. Beside another name for the horizon it counts channels.
    output_names = param.keys() & set(foreign.OUTPUT_LEN) or {"out_dim"}
    for name, value in config.MODEL.PARAM.items():
        if name in output_names and value == data.output_len:
            param[name] = output_len
        elif name in foreign.INPUT_LEN and value == data.input_len and data.lookback is None:
            param[name] = input_len
    return param


def _from_own_config(model: NamedModel, own: Config, base: Config, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that `model` takes from the config that was made for this data set."""
    keys = own.recipe()
    input_len = base.DATASET.PARAM.input_len
    if model.as_published:
        keys |= {"TRAIN.LOSS": own.TRAIN.LOSS, "TRAIN.LOSS_ARGS": own.TRAIN.LOSS_ARGS}
        if own.DATASET.PARAM.input_len != input_len and INPUT_LEN not in changes:
            input_len = keys["DATASET.PARAM.lookback"] = own.DATASET.PARAM.input_len
    if own.DATASET.PARAM.output_len == own.TRAIN.CL.PREDICTION_LENGTH:
        keys["TRAIN.CL.PREDICTION_LENGTH"] = base.DATASET.PARAM.output_len
    return keys | {"MODEL.PARAM": resized_param(own, input_len, base.DATASET.PARAM.output_len)}


def with_model(
    config: Config, name: Any, shape: Shape, changes: Mapping[str, Any] | None = None, own: Config | None = None
) -> Config:
    """`config` with another model. If it has that model already, the model stays as it is.

    Args:
        config: gives the data, the scores and the budget.
        name: anything that `find_model` takes.
        shape: the sizes of the data.
        changes: dotted keys, which are applied last.
        own: the config that was made for this model and data set, whose settings replace its recipe's.
    """
    changes = changes or {}
    swapped = config
    if name != model_name(config):
        model = find_model(name)
        if model.recipe is None and own is None:
            raise UserError(
                f"{model.name} runs by name only in `compare`, on a data set for which its authors wrote a config. "
                "For other data, copy one of their configs, change its data and sizes, and name that file."
            )
        shape = dataclasses.replace(shape, input_len=config.DATASET.PARAM.input_len)
        recipe = model.recipe(shape) if model.recipe else {}
        if own is not None:
            recipe |= _from_own_config(model, own, config, changes)
        swapped = with_changes(config.without_recipe(), recipe | {"MODEL.NAME": model.name})
    swapped = with_changes(swapped, changes)
    return swapped if BATCH_SIZE in changes else swapped | {BATCH_SIZE: equal_batch(swapped, config)}
