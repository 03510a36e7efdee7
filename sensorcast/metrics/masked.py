"""Errors over one batch, as losses. In `METRICS.FUNCS` they name scores, which are pooled in `errors.py`."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from sensorcast.config.code import is_ours, resolve
from sensorcast.data.scaling import is_not_null
from sensorcast.errors import unknown


def _errors(prediction: Tensor, target: Tensor, null_val: float, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Errors, zero where not scored, and the mask. A NaN forecast stays NaN."""
    if mask is None:
        mask = ~target.isnan() if math.isnan(null_val) else is_not_null(target, null_val)
    return (prediction - target.nan_to_num()) * mask, mask


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return values.sum() / mask.count_nonzero().clamp(min=1)


def masked_mae(
    prediction: Tensor, target: Tensor, null_val: float = math.nan, targets_mask: Tensor | None = None
) -> Tensor:
    errors, mask = _errors(prediction, target, null_val, targets_mask)
    return _mean(errors.abs(), mask)


def masked_mse(
    prediction: Tensor, target: Tensor, null_val: float = math.nan, targets_mask: Tensor | None = None
) -> Tensor:
    errors, mask = _errors(prediction, target, null_val, targets_mask)
    return _mean(errors.square(), mask)


def masked_rmse(
    prediction: Tensor, target: Tensor, null_val: float = math.nan, targets_mask: Tensor | None = None
) -> Tensor:
    return masked_mse(prediction, target, null_val, targets_mask).clamp(min=1e-30).sqrt()


def masked_mape(
    prediction: Tensor, target: Tensor, null_val: float = math.nan, targets_mask: Tensor | None = None
) -> Tensor:
    errors, mask = _errors(prediction, target, null_val, targets_mask)
    mask = mask * is_not_null(target, 0.0)
    return _mean((errors / torch.where(mask != 0, target, 1.0)).abs() * mask, mask)


def masked_wape(
    prediction: Tensor, target: Tensor, null_val: float = math.nan, targets_mask: Tensor | None = None
) -> Tensor:
    errors, mask = _errors(prediction, target, null_val, targets_mask)
    return errors.abs().sum() / (target.nan_to_num() * mask).abs().sum().clamp(min=1e-30)


BY_NAME = {"MAE": masked_mae, "MSE": masked_mse, "RMSE": masked_rmse, "MAPE": masked_mape, "WAPE": masked_wape}


def find_metric(given: Any) -> Callable[..., Tensor]:
    """The function that a config means. BasicTS's functions of the same names are taken as ours."""
    given = resolve(given)
    if isinstance(given, str):
        if given not in BY_NAME:
            raise unknown("metric", given, BY_NAME)
        return BY_NAME[given]
    if inspect.isfunction(given) and is_ours(given.__module__):
        return BY_NAME.get(given.__name__.removeprefix("masked_").upper(), given)
    return given


def pooled_name(function: Callable[..., Tensor]) -> str | None:
    return next((name for name, known in BY_NAME.items() if known is function), None)


@lru_cache(maxsize=64)
def parameter_names(function: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def apply_metric(function: Any, result: Mapping[str, Any], null: float | None) -> Tensor:
    """Call a loss or metric in the style of BasicTS 1.1, of the STID release or of `torch.nn`."""
    names = parameter_names(type(function).forward if isinstance(function, torch.nn.Module) else function)
    prediction, targets, mask = result["prediction"], result["targets"], result["targets_mask"]
    null_val = math.nan if null is None else null
    if "targets_mask" not in names:
        if "null_val" in names:
            targets = torch.where(mask != 0, targets, null_val)
        else:
            prediction, targets = prediction[mask != 0], targets[mask != 0]
    given = {**result, "null_val": null_val, "prediction": prediction, "input": prediction}
    given |= {"targets": targets, "target": targets}
    arguments = {name: given[name] for name in names if name in given}
    return function(**arguments) if arguments.keys() & {"prediction", "input"} else function(prediction, targets)
