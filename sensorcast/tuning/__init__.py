"""Searching for a model's settings on validation data, with Optuna."""

from sensorcast.tuning.best_config import tune
from sensorcast.tuning.trials import Tuned, search

__all__ = ["Tuned", "search", "tune"]
