"""STID and TSSM forecasters for BasicTS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sensorcast.errors import UserError

if TYPE_CHECKING:
    from sensorcast.forecasting.fitting import fit
    from sensorcast.forecasting.forecaster import Forecaster, load, predict, save

__all__ = ["Forecaster", "UserError", "fit", "load", "predict", "save"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'sensorcast' has no attribute {name!r}")
    return getattr(import_module(f"sensorcast.forecasting.{'fitting' if name == 'fit' else 'forecaster'}"), name)
