"""Readers, stores, calendars and batches."""

from sensorcast.data.names import TimeSeriesForecastingDataset, ZScoreScaler

__all__ = ["TimeSeriesForecastingDataset", "ZScoreScaler"]
