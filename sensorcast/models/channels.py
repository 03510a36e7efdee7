"""A batch as the (batch, step, series, channel) tensors that models of BasicTS 0.5 read.

Our order of channels is the value, the time of day, the day of the week, the known inputs, and then the past inputs.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from sensorcast.data.shape import Shape
from sensorcast.errors import UserError

USUAL_CHANNELS = 3  # the value and its calendar
CALENDAR_FIELDS = ("inputs_timestamps", "targets_timestamps")
FURTHER_FIELDS = ("known", "past")


def features_in_our_order(features: Sequence[int] | None, order: Sequence[int]) -> list[int] | None:
    """`FORWARD_FEATURES`, for data whose channels have the places `order` in ours."""
    if features and max(features) >= len(order):
        raise UserError(
            f"MODEL.FORWARD_FEATURES asks for channel {max(features)}, and the data has 0 to {len(order) - 1}."
        )
    return [order[feature] for feature in features] if features else None


def stacked_channels(batch: Mapping[str, Tensor], targets: Tensor, order: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The look-back and the horizon of `batch`, with the channels in `order`.

    `targets` are the horizon's values. A past input is zero there, since no forecast may see its future.
    """
    inputs = batch["inputs"]
    history = [inputs, *batch["inputs_timestamps"][:, :, None].unbind(-1)]
    future = [targets, *batch["targets_timestamps"][:, :, None].unbind(-1)]
    if max(order) >= USUAL_CHANNELS:
        length = inputs.shape[1]
        history += [*batch["known"][:, :length].unbind(-1), *batch["past"].unbind(-1)]
        future += [*batch["known"][:, length:].unbind(-1), *[torch.zeros_like(targets)] * batch["past"].shape[-1]]
    return (
        torch.stack([history[channel].expand_as(inputs) for channel in order], dim=-1),
        torch.stack([future[channel].expand_as(targets) for channel in order], dim=-1),
    )


def blank_batch(shape: Shape) -> dict[str, Tensor]:
    """Two windows of zeros with the sizes in `shape`, for a model that makes its parameters on its first call."""
    past, future, series = shape.input_len, shape.output_len, shape.series
    return {
        "inputs": torch.zeros(2, past, series),
        "inputs_mask": torch.ones(2, past, series, dtype=torch.bool),
        "inputs_timestamps": torch.zeros(2, past, 2),
        "targets_timestamps": torch.zeros(2, future, 2),
        "known": torch.zeros(2, past + future, series, len(shape.known)),
        "past": torch.zeros(2, past, series, len(shape.past)),
    }
