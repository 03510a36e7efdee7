"""Applying a run's scaling and masks to tensors, the same way in training, in `predict` and in an exported model."""

import numpy as np
import torch
from torch import Tensor, nn

from sensorcast.data.schema import Schema
from sensorcast.data.statistics import Scaling
from sensorcast.data.windows import Framing
from sensorcast.ops.tracing import is_exporting

NULL_TOLERANCE = 5e-5  # the STID release's


def is_not_null(raw: Tensor, null: float | Tensor) -> Tensor:
    return (raw - null).abs() > NULL_TOLERANCE


class Scaler(nn.Module):
    """Between scaled values and values as a panel stores them: in the data's units, less each series' level."""

    mean: Tensor
    std: Tensor
    zero: Tensor  # how 0 is stored
    lowest: Tensor  # the bounds of what is possible, as stored; infinite where there are none
    highest: Tensor

    def __init__(self, scaling: Scaling, framing: Framing, schema: Schema) -> None:
        super().__init__()
        self.gap = framing.null if framing.null_is_gap else None
        lowest = np.array([-np.inf if target.lowest is None else target.lowest for target in schema.targets])
        highest = np.array([np.inf if target.highest is None else target.highest for target in schema.targets])
        self.bounded = bool(np.isfinite(lowest).any() or np.isfinite(highest).any())
        for name, values in {"mean": scaling.mean, "zero": 0.0, "lowest": lowest, "highest": highest}.items():
            self.register_buffer(name, torch.tensor(values - schema.levels, dtype=torch.float32))
        self.register_buffer("std", torch.tensor(scaling.std, dtype=torch.float32))

    def forward(self, raw: Tensor, observed: Tensor, series: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Scaled values, zero in the gaps, and their mask. The last axis holds all series, or else `series`."""
        if self.gap is not None:
            observed = observed & is_not_null(raw, self.gap + _of(self.zero, series))
        return torch.where(observed, self.scale(raw, series), 0.0), observed

    def scale(self, raw: Tensor, series: Tensor | None = None) -> Tensor:
        return (raw - _of(self.mean, series)) / _of(self.std, series)

    def undo(self, scaled: Tensor, series: Tensor | None = None) -> Tensor:
        return torch.addcmul(_of(self.mean, series), scaled, _of(self.std, series))


def _of(by_series: Tensor, series: Tensor | None) -> Tensor:
    return by_series if series is None else by_series[series]


def fill_gaps(values: Tensor, mask: Tensor) -> Tensor:
    """Along axis 1, a gap takes the last value before it, or else the first after. An empty series is unchanged."""
    if mask.is_cpu and not is_exporting() and mask.all():  # on a GPU, asking would wait for the device
        return values
    for backward in (False, True):
        shift = 1
        while shift < values.shape[1]:  # the reach doubles each time, and every step exports to ONNX
            earlier, seen = (_shifted(x, -shift if backward else shift) for x in (values, mask))
            values = torch.where(mask, values, earlier)
            mask = mask | seen
            shift *= 2
    return values


def _shifted(x: Tensor, shift: int) -> Tensor:
    """`x` moved along axis 1. The steps that are uncovered keep their own values."""
    return torch.cat([x[:, :shift], x[:, :-shift]] if shift > 0 else [x[:, -shift:], x[:, shift:]], dim=1)
