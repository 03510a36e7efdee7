"""Training and scoring inside BasicTS."""

from sensorcast.runners.runner import FoldedForecastingRunner, SimpleTimeSeriesForecastingRunner

__all__ = ["FoldedForecastingRunner", "SimpleTimeSeriesForecastingRunner"]
