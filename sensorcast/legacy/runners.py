"""Stands in for `basicts.runners` of BasicTS 0.5."""

from torch import Tensor

from sensorcast import runners

__all__ = ["BaseTimeSeriesForecastingRunner", "NoBPRunner", "SimpleTimeSeriesForecastingRunner"]


class SimpleTimeSeriesForecastingRunner(runners.SimpleTimeSeriesForecastingRunner):
    """Always takes its steps through the old hooks, so that an old loss sees all that the model returns."""

    always_older = True


BaseTimeSeriesForecastingRunner = SimpleTimeSeriesForecastingRunner


class NoBPRunner(SimpleTimeSeriesForecastingRunner):
    """For a model that learns nothing."""

    def backward(self, loss: Tensor) -> None:
        pass
