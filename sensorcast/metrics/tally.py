"""What every pooled statistic shares: float64 sums, so that neither batch size nor rank count changes a score."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sensorcast.metrics.distribution import Distribution


@dataclass(frozen=True)
class Outcome:
    """A batch of forecasts beside the truth, as (window, lead, series), in the data's units less their levels."""

    number: int  # of its first window in the split
    site: Tensor
    slot: Tensor  # its origin's place among the split's origins
    inputs: Tensor  # scaled
    prediction: Tensor
    targets: Tensor
    mask: Tensor
    distribution: Distribution | None = None
    members: Tensor | None = None  # (member, window, lead, series)


class Tally:
    def __init__(self, device: torch.device, **shapes: tuple[int, ...]) -> None:
        self.sums = {name: torch.zeros(shape, dtype=torch.float64, device=device) for name, shape in shapes.items()}

    def add(self, outcome: Outcome) -> None:
        raise NotImplementedError

    def pool(self, name: str, values: Tensor, axes: int | tuple[int, ...] = 0) -> None:
        self.sums[name] += values.sum(axes, dtype=torch.float64)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.sums[name].cpu().numpy()


def ratio(above: float | np.ndarray, below: float | np.ndarray) -> float | None:
    """None where a score is undefined. Arrays are summed first."""
    total = float(np.sum(below))
    return float(np.sum(above)) / total if total else None
