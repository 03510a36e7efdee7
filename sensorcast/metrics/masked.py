"""Errors over one batch, as losses. In `METRICS.FUNCS` they name scores, which are pooled in `errors.py`."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from sensorcast.config.code import is_ours, resolve
from sensorcast.data.scaling import is_not_null
from sensorcast.errors import UserError, unknown

ALIASES = {"input": "prediction", "target": "targets"}
ALWAYS_GIVEN = ("prediction", "targets", "targets_mask", "null_val", "inputs")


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
    if not callable(given):
        raise UserError(f"A loss or metric must be a function, a module or one of {', '.join(BY_NAME)}, not {given!r}.")
    if isinstance(given, type):  # such as torch.nn.L1Loss, without its brackets
        return given()
    if inspect.isfunction(given) and is_ours(given.__module__):
        return BY_NAME.get(given.__name__.removeprefix("masked_").upper(), given)
    return given


def pooled_name(function: Callable[..., Tensor]) -> str | None:
    return next((name for name, known in BY_NAME.items() if known is function), None)


@lru_cache(maxsize=64)
def parameter_names(function: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


@lru_cache(maxsize=64)
def _parameters(function: Any, skip: int) -> dict[str, inspect.Parameter]:
    every = list(inspect.signature(function).parameters.values())[skip:]
    return {one.name: one for one in every if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def _arguments(function: Any) -> dict[str, inspect.Parameter]:
    if inspect.isroutine(function) or isinstance(function, partial):
        return _parameters(function, 0)
    return _parameters(getattr(type(function), "forward", type(function).__call__), 1)


def _roles(function: Any) -> dict[str, str]:
    """What each argument is given. Where their names do not say, the first two are the forecast and the truth."""
    roles = {name: ALIASES.get(name, name) for name in _arguments(function)}
    absent = [role for role in ("prediction", "targets") if role not in roles.values()]
    unnamed = [name for name in list(roles)[:2] if roles[name] not in ALWAYS_GIVEN]
    return roles | dict(zip(unnamed, absent, strict=False))


def extra_arguments(function: Any) -> list[str]:
    """What a function needs beyond the batch, such as a model's other outputs. Only a training step has those."""
    roles = _roles(function)
    needed = (name for name, one in _arguments(function).items() if one.default is one.empty)
    return [name for name in needed if roles[name] not in ALWAYS_GIVEN]


def apply_metric(function: Any, result: Mapping[str, Any], null: float | None) -> Tensor:
    """Call a loss or metric in the style of BasicTS 1.1, of the STID release or of `torch.nn`."""
    prediction, targets, mask = result["prediction"], result["targets"], result["targets_mask"]
    if pooled_name(function):
        return function(prediction, targets, targets_mask=mask)
    roles, scored, null_val = _roles(function), mask != 0, math.nan if null is None else null
    # A function that masks by multiplying can make NaN gradients where nothing is scored. Detaching stops them.
    if "targets_mask" in roles:
        prediction = prediction.where(scored.any(), prediction.detach())
    elif "null_val" in roles:  # the release's tensors end in an axis of channels
        prediction = prediction.where(scored, prediction.detach())[..., None]
        targets = targets.where(scored, null_val)[..., None]
    elif not scored.all():
        prediction, targets = prediction[scored], targets[scored]
    given = {**result, "null_val": null_val, "prediction": prediction, "targets": targets}
    name = getattr(function, "__name__", type(function).__name__)
    if absent := [one for one in extra_arguments(function) if one not in given]:
        raise UserError(f"{name} takes `{absent[0]}`, which is neither in the batch nor among the model's outputs.")
    arguments = {argument: given[role] for argument, role in roles.items() if role in given}
    value = torch.as_tensor(function(**arguments) if roles else function(prediction, targets), device=mask.device)
    if value.numel() != 1:
        raise UserError(f"{name} must return one number, not a tensor of shape {tuple(value.shape)}. Take its mean.")
    return value.reshape(()).where(scored.any(), 0)
