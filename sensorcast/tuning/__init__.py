"""Searching for a model's settings on validation data, with Optuna."""

from sensorcast.installed import require_basicts

require_basicts()

from sensorcast.tuning.best_config import tune  # noqa: E402
from sensorcast.tuning.trials import Tuned, search  # noqa: E402

__all__ = ["Tuned", "search", "tune"]
