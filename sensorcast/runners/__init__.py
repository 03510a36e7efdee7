"""Training and scoring inside BasicTS."""

from sensorcast.installed import require_basicts

require_basicts()

from sensorcast.runners.runner import FoldedForecastingRunner, SimpleTimeSeriesForecastingRunner  # noqa: E402

__all__ = ["FoldedForecastingRunner", "SimpleTimeSeriesForecastingRunner"]
