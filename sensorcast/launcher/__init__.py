"""Training our models under BasicTS's own launcher and runner. docs/launcher.md has an example for each."""

from sensorcast.installed import require_basicts

require_basicts()

from sensorcast.launcher.dataset import FitStatistics, HistoryDataset  # noqa: E402
from sensorcast.launcher.model_config import ModelConfig  # noqa: E402

__all__ = ["FitStatistics", "HistoryDataset", "ModelConfig"]
