"""From a model's scaled output to a forecast. Scoring, `predict` and an exported model all come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from sensorcast.data.scaling import Scaler
from sensorcast.metrics.distribution import Distribution, normal_multiples

OUTPUTS = ("prediction", "spread", "quantiles", "members")  # a model's outputs that have an axis of leads
AT_ZERO = 1e-4  # in deviations. A forecast of zero comes back from scaling and unscaling within this


@dataclass(frozen=True)
class Forecast:
    """As (window, lead, series), in the data's units less each series' level."""

    prediction: Tensor
    distribution: Distribution | None = None
    members: Tensor | None = None  # (member, window, lead, series)


def to_forecast(
    output: Mapping[str, Any], scaler: Scaler, nonnegative: Tensor | None, levels: Sequence[float] | None
) -> Forecast:
    """Unscale a model's output, and keep it within what is possible.

    Args:
        output: What `call_model` returned.
        scaler: The run's scaler, which also knows each series' bounds.
        nonnegative: (window, series), true where the forecast must not fall below zero; or None for nowhere.
        levels: The levels of the model's `quantiles`, if it gives them.
    """
    median = scaler.undo(output["prediction"].float().contiguous())
    distribution = None
    if "quantiles" in output:
        assert levels is not None
        knots = scaler.undo(output["quantiles"].float().contiguous())
        if nonnegative is not None:
            knots, median = (_exact_zeros(x, scaler, nonnegative) for x in (knots, median))
        distribution = Distribution(median, knots - knots[list(levels).index(0.5)], normal_multiples(levels))
    elif "spread" in output:
        distribution = Distribution.of_spread(median, output["spread"].float() * scaler.std)

    lowest = scaler.lowest if scaler.bounded else None
    highest = scaler.highest if scaler.bounded else None
    if nonnegative is not None:
        lowest = torch.where(nonnegative[:, None], torch.maximum(scaler.zero, scaler.lowest), scaler.lowest)
    return Forecast(
        prediction=median if lowest is None else torch.minimum(torch.maximum(median, lowest), scaler.highest),
        distribution=distribution and replace(distribution, lowest=lowest, highest=highest),
        members=scaler.undo(output["members"].float()) if "members" in output else None,
    )


def _exact_zeros(values: Tensor, scaler: Scaler, nonnegative: Tensor) -> Tensor:
    """So that a series which is mostly zero has real chances of being exactly that."""
    near = (values - scaler.zero).abs() < AT_ZERO * scaler.std
    return torch.where(near & nonnegative[:, None], scaler.zero, values)
