"""BasicTS 1.1.0's own forecasters. Three are adapted; all keep their state-dict keys."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.models.adapting import with_adapter
from sensorcast.models.builtin_settings import builtin_name, builtin_settings, classes  # noqa: F401


class BlindDecoder(nn.Module):
    """BasicTS's Informer decodes the true targets, so it learns to copy them.

    This gives the decoder what the paper does: the end of the input, then zeros.
    """

    label_len: int

    def forward(self, inputs: Tensor, inputs_timestamps: Tensor, targets_timestamps: Tensor) -> Any:
        blank = inputs.new_zeros(len(inputs), targets_timestamps.shape[1], inputs.shape[2])
        start = torch.cat([inputs[:, -self.label_len :], blank], dim=1)
        calendar = torch.cat([inputs_timestamps[:, -self.label_len :], targets_timestamps], dim=1)
        return super().forward(inputs, start, inputs_timestamps, calendar)


class SharedLoss(nn.Module):
    """FITS returns a loss of its own, which knows no mask. Without it FITS trains on the config's, like the rest."""

    output_len: int

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs, inputs.new_zeros(len(inputs), self.output_len, inputs.shape[2]))["prediction"]


def build_builtin(name: str, param: Mapping[str, Any], shape: Shape) -> nn.Module:
    """BasicTS's model `name`, with the settings `param` over those that suit `shape`."""
    settings = builtin_settings(name, param, shape)
    kind, config = classes(name)
    try:
        model = kind(config(**settings))
    except (AssertionError, ArithmeticError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"BasicTS cannot build {name} from {settings}: {error}. Change MODEL.PARAM.") from error
    if name == "HI":  # with no parameter it counts as fitted, and needs no callback to stop its training
        model.fake_param.requires_grad_(False)
        model._required_callbacks = []
    if name == "Informer":
        model.label_len = settings["label_len"]
        return with_adapter(model, BlindDecoder)
    return with_adapter(model, SharedLoss) if name == "FITS" and "loss" not in param else model
