"""Calling a model with what it asks for by name. `protocol.py` says what it may return."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from sensorcast.errors import UserError
from sensorcast.metrics.masked import parameter_names
from sensorcast.models.protocol import Traits

HISTORY_KEYS = {"history": "DATASET.PARAM.fold", "neighbours": "DATASET.PARAM.neighbours"}


def fields_of(model: nn.Module) -> tuple[str, ...]:
    """The names of what `model` asks for."""
    unused = getattr(model, "unused_fields", Traits.unused_fields)  # this runs at every step, so it reads one trait
    return tuple(name for name in parameter_names(type(model).forward)[1:] if name not in unused)


def call_model(
    model: nn.Module, batch: Mapping[str, Any], output_len: int, step: int = 0, epoch: int | None = None
) -> dict[str, Any]:
    """The model's output as a dict, whose `prediction` has the right shape.

    Args:
        model: in training it may see the targets. Otherwise it gets zeros for them.
        batch: the fields that it may ask for.
        output_len: the steps that it must forecast.
        step, epoch: how far training has come, for a model that asks.
    """
    names = fields_of(model)
    inputs = batch["inputs"]
    wanted = (inputs.shape[0], output_len, inputs.shape[2])
    given = {**batch, "step": step, "epoch": epoch, "train": model.training}
    if not model.training:  # the future's values are withheld; its calendar is not
        given.pop("raw_targets", None)
        blanks = {"targets": inputs.dtype, "targets_mask": torch.bool}
        given |= {name: inputs.new_zeros(wanted, dtype=kind) for name, kind in blanks.items() if name in names}
    output = model(inputs, **{name: given[name] for name in names[1:] if name in given})
    result = dict(output) if isinstance(output, Mapping) else {"prediction": output}
    prediction = result.get("prediction")
    if not isinstance(prediction, Tensor) or prediction.shape != wanted:
        found = tuple(prediction.shape) if isinstance(prediction, Tensor) else type(prediction).__name__
        raise UserError(f"{type(model).__name__} must return a (batch, length, series) forecast {wanted}, not {found}.")
    return result
