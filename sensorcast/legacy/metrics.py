"""Stands in for `basicts.metrics` of BasicTS 0.5."""

import math

from torch import Tensor
from torch.nn import functional

from sensorcast.data.scaling import is_not_null
from sensorcast.metrics.masked import masked_mae, masked_mape, masked_mse, masked_rmse, masked_wape

__all__ = ["masked_huber", "masked_mae", "masked_mape", "masked_mse", "masked_rmse", "masked_wape"]


def is_scored(target: Tensor, null_val: float) -> Tensor:
    """Where `target` is neither NaN nor `null_val`."""
    return ~target.isnan() if math.isnan(null_val) else is_not_null(target, null_val)


def masked_huber(
    prediction: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, null_val: float = math.nan
) -> Tensor:
    """Torch's Huber loss with its `reduction` and `delta`. As in BasicTS 0.5, an unscored target counts as no error."""
    scored = is_scored(target, null_val)
    return functional.huber_loss(prediction * scored, target.nan_to_num() * scored, reduction=reduction, delta=delta)
