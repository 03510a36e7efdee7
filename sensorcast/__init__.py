"""STID and TSSM forecasters for BasicTS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sensorcast.errors import UserError as UserError

if TYPE_CHECKING:
    from sensorcast.comparing.backtesting import backtest as backtest
    from sensorcast.forecasting.fitting import fit as fit
    from sensorcast.forecasting.forecaster import Forecaster as Forecaster
    from sensorcast.forecasting.forecaster import load as load
    from sensorcast.forecasting.forecaster import predict as predict
    from sensorcast.forecasting.forecaster import save as save
    from sensorcast.forecasting.scoring.score import score as score
    from sensorcast.forecasting.updating import update as update
    from sensorcast.tuning import tune as tune

_HOMES = {
    "Forecaster": "forecasting.forecaster",
    "backtest": "comparing.backtesting",
    "fit": "forecasting.fitting",
    "load": "forecasting.forecaster",
    "predict": "forecasting.forecaster",
    "update": "forecasting.updating",
    "save": "forecasting.forecaster",
    "score": "forecasting.scoring.score",
    "tune": "tuning",
}
__all__ = ["UserError", *_HOMES]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'sensorcast' has no attribute {name!r}")
    return getattr(import_module(f"sensorcast.{_HOMES[name]}"), name)
