"""Stands in for `basicts.scaler` of BasicTS 0.5. These scale channel 0 of (..., series, channel) tensors."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sensorcast.data.statistics import Scaling
from sensorcast.legacy.utils import load_dataset_data

__all__ = ["BaseScaler", "MinMaxScaler", "ZScoreScaler"]
ROUNDING = 4 * torch.finfo(torch.float32).eps


@dataclass
class BaseScaler:
    dataset_name: str
    train_ratio: float
    norm_each_channel: bool = True
    rescale: bool = True


class _Linear(BaseScaler):
    target_channel = 0
    null_val = math.nan

    def _training_values(self) -> np.ndarray:
        """(step, series), or (cell, 1) if all series share one scale."""
        values = load_dataset_data(self.dataset_name)[..., 0]
        values = values[: int(len(values) * self.train_ratio)]
        return values if self.norm_each_channel else values.reshape(-1, 1)

    def _shift_and_scale(self) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def transform(self, input_data: Tensor) -> Tensor:
        shift, scale = (one.to(input_data.device) for one in self._shift_and_scale())
        return _with_values(input_data, (input_data[..., 0] - shift) / scale)

    def inverse_transform(self, input_data: Tensor) -> Tensor:
        shift, scale = (one.to(input_data.device) for one in self._shift_and_scale())
        values = input_data[..., 0] * scale + shift
        if not math.isnan(self.null_val):  # a null that is scaled and unscaled must still be a null
            is_null = (values - self.null_val).abs() <= ROUNDING * (shift.abs() + abs(self.null_val))
            values = values.masked_fill(is_null, self.null_val)
        return _with_values(input_data, values)


def _with_values(data: Tensor, values: Tensor) -> Tensor:
    return torch.cat([values[..., None], data[..., 1:]], dim=-1)


class ZScoreScaler(_Linear):
    def __init__(self, dataset_name: str, train_ratio: float, norm_each_channel: bool, rescale: bool) -> None:
        super().__init__(dataset_name, train_ratio, norm_each_channel, rescale)
        values = self._training_values()
        deviation = np.nanstd(values, axis=0, dtype=float)
        self.mean = torch.tensor(np.nanmean(values, axis=0, dtype=float)).float()
        self.std = torch.tensor(np.where(deviation > 0, deviation, 1)).float()

    def _shift_and_scale(self) -> tuple[Tensor, Tensor]:
        return self.mean, self.std


class MinMaxScaler(_Linear):
    def __init__(
        self, dataset_name: str, train_ratio: float, norm_each_channel: bool = True, rescale: bool = True
    ) -> None:
        super().__init__(dataset_name, train_ratio, norm_each_channel, rescale)
        values = self._training_values()
        self.min = torch.tensor(np.nanmin(values, axis=0))
        self.max = torch.tensor(np.nanmax(values, axis=0))

    def _shift_and_scale(self) -> tuple[Tensor, Tensor]:
        return self.min, torch.where(self.max > self.min, self.max - self.min, 1)


class RunScaler(_Linear):
    """A run's `scaling`, as the `self.scaler` of a runner's old hooks."""

    def __init__(self, scaling: Scaling, rescale: bool, null_val: float) -> None:
        shared = len({*scaling.mean}) == len({*scaling.std}) == 1  # then it also suits a subset of the series
        super().__init__("", 1.0, not shared, rescale)
        self.null_val = null_val
        self.mean = torch.tensor(scaling.mean[0] if shared else scaling.mean, dtype=torch.float32)
        self.std = torch.tensor(scaling.std[0] if shared else scaling.std, dtype=torch.float32)

    def _shift_and_scale(self) -> tuple[Tensor, Tensor]:
        return self.mean, self.std
