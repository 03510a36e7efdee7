"""Losses, and the pooled statistics that scores are made from."""

from sensorcast.metrics.masked import masked_mae, masked_mape, masked_mse, masked_rmse, masked_wape

__all__ = ["masked_mae", "masked_mape", "masked_mse", "masked_rmse", "masked_wape"]
