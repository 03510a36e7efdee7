"""Training our models under BasicTS's own launcher and runner. docs/launcher.md has an example for each."""

from sensorcast.launcher.dataset import FitStatistics, HistoryDataset
from sensorcast.launcher.model_config import ModelConfig

__all__ = ["FitStatistics", "HistoryDataset", "ModelConfig"]
