"""Applying a run's scaling and masks to tensors, the same way in training, in `predict` and in an exported model."""

import torch
from torch import Tensor, nn

from sensorcast.data.statistics import Scaling
from sensorcast.data.windows import Framing
from sensorcast.ops.tracing import is_exporting

NULL_TOLERANCE = 5e-5  # the STID release's
ANGLE = "WND_ANGLE"  # the one station variable that is a direction


def is_not_null(raw: Tensor, null: float) -> Tensor:
    return (raw - null).abs() > NULL_TOLERANCE


class Scaler(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, scaling: Scaling, framing: Framing) -> None:
        super().__init__()
        self.gap = framing.null if framing.null_is_gap else None
        self.register_buffer("mean", torch.tensor(scaling.mean, dtype=torch.float32))
        self.register_buffer("std", torch.tensor(scaling.std, dtype=torch.float32))

    def forward(self, raw: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """Scaled values, zero in the gaps, and their mask. Series lie on the last axis."""
        mask = observed if self.gap is None else observed & is_not_null(raw, self.gap)
        return torch.where(mask, (raw - self.mean) / self.std, 0.0), mask

    def undo(self, scaled: Tensor) -> Tensor:
        return torch.addcmul(self.mean, scaled, self.std)


def possible_weather(values: Tensor) -> Tensor:
    """A station's five variables, with a direction from 0 to 360 and a wind rate that is not negative."""
    low = values.new_tensor([-torch.inf, -torch.inf, 0, 0, -torch.inf])
    return values.clamp(low, values.new_tensor([torch.inf, torch.inf, 360, torch.inf, torch.inf]))


def fill_gaps(values: Tensor, mask: Tensor) -> Tensor:
    """Along axis 1, a gap takes the last value before it, or else the first after. An empty series is unchanged."""
    if mask.is_cpu and not is_exporting() and mask.all():  # on a GPU, asking would wait for the device
        return values
    for backward in (False, True):
        shift = 1
        while shift < values.shape[1]:  # the reach doubles each time, and every step exports to ONNX
            earlier, seen = (_shifted(x, -shift if backward else shift) for x in (values, mask))
            values, mask, shift = torch.where(mask, values, earlier), mask | seen, 2 * shift
    return values


def _shifted(x: Tensor, shift: int) -> Tensor:
    """`x` moved along axis 1. The steps that are uncovered keep their own values."""
    return torch.cat([x[:, :shift], x[:, :-shift]] if shift > 0 else [x[:, -shift:], x[:, shift:]], dim=1)
