"""TSSM's and TSSM+'s settings. A data set's file says only what differs."""

from typing import Any

from sensorcast.config import nested
from sensorcast.data import TimeSeriesForecastingDataset, ZScoreScaler
from sensorcast.datasets.catalogue import STATION_SETS, get_regular_settings
from sensorcast.metrics import masked_mae, masked_mse
from sensorcast.runners import FoldedForecastingRunner, SimpleTimeSeriesForecastingRunner

from .arch import TSSM, TSSMPlus
from .loss import balanced_mae

LOOKBACK, HORIZON = 48, 120  # hours, as in the paper
VALIDATION_STRIDE = 49  # it shares no factor with 24, so every hour of the day is validated
PATIENCE = 4  # epochs without a better validation score
SCORING_BATCH = 256  # consecutive windows share most of the historical scan, so scoring takes many at once

# Our reading of the paper's equations.
FAITHFUL = {"keep_size": True, "early_position": False}
# What a small model gains from on validation data. `docs/tssm.md` lists these as departures.
SMALL = {"dim": 32, "states": 4, "patch": 24, "levels": 1, "changes": True, "future_gain": 0.25, "year_dropout": 0.3}
ACROSS_VARIABLES = {"two_way": True, "summary": 128}  # for a few variables, since the summary grows with their number
PLUS = {
    "scans": False,
    "keep_size": True,
    "fitted_gains": True,
    "upwind": True,
    "daily_cycle": True,
    "recent_rows": True,
    "fading": 6.0,
    "new_stations": True,
}


def optimiser(*, learning_rate: float, weight_decay: float) -> dict[str, Any]:
    """AdamW's two numbers."""
    return {"TRAIN.OPTIM.PARAM": {"lr": learning_rate, "weight_decay": weight_decay}}


def _training(*, learning_rate: float, weight_decay: float) -> dict[str, Any]:
    return {
        "TRAIN.OPTIM.TYPE": "AdamW",
        **optimiser(learning_rate=learning_rate, weight_decay=weight_decay),
        "TRAIN.LR_SCHEDULER.TYPE": "WarmupCosine",
        "TRAIN.CLIP_GRAD_PARAM.max_norm": 1.0,
        "TRAIN.EMA": 0.995,
        "TRAIN.HIDE": 0.15,
    }


def _tssm(fold: dict[str, int], param: dict[str, Any]) -> dict[str, Any]:
    model = {"MODEL.NAME": "TSSM", "MODEL.ARCH": TSSM, "MODEL.PARAM": param}
    return {"RUNNER": FoldedForecastingRunner, "DATASET.PARAM.fold": fold, **model}


def tssm(fold: dict[str, int], rate: float = 0.006, **param: Any) -> dict[str, Any]:
    """The small TSSM. `fold` is its period and past rows, `rate` its learning rate, and `param` its `MODEL.PARAM`."""
    return _tssm(fold, FAITHFUL | SMALL | param) | _training(learning_rate=rate, weight_decay=0.3)


def station_tssm(*, past_years: int, **param: Any) -> dict[str, Any]:
    """The small TSSM for a station's few variables. `param` changes its `MODEL.PARAM`."""
    return tssm({"year": past_years}, **ACROSS_VARIABLES | param) | {"TRAIN.LOSS": balanced_mae}


def full_tssm() -> dict[str, Any]:
    """The paper's size of about 5M parameters, its two levels and its loss."""
    model = _tssm({"year": 7}, FAITHFUL | {"dim": 352, "states": 16, "patch": 6})
    return model | {"TRAIN.LOSS": masked_mse} | _training(learning_rate=0.0005, weight_decay=0.01)


def tssm_plus(fold: dict[str, int] | None = None, **param: Any) -> dict[str, Any]:
    """TSSM+. It reads four past weeks, unless `fold` says otherwise. `param` changes its `MODEL.PARAM`."""
    return {
        "RUNNER": SimpleTimeSeriesForecastingRunner,
        "DATASET.PARAM.fold": {"week": 4} if fold is None else fold,
        "DATASET.PARAM.neighbours": 20,
        "MODEL.NAME": "TSSM+",
        "MODEL.ARCH": TSSMPlus,
        "MODEL.PARAM": PLUS | param,
        "TRAIN.LOSS": balanced_mae,
        **_training(learning_rate=0.002, weight_decay=0.5),
    }


def budget(epochs: int, steps_per_epoch: int, batch_size: int, stride: int = VALIDATION_STRIDE) -> dict[str, Any]:
    """The length of training. Every `stride`-th window of the validation period is scored after each epoch."""
    return {
        "TRAIN.NUM_EPOCHS": epochs,
        "TRAIN.STEPS_PER_EPOCH": steps_per_epoch,
        "TRAIN.DATA.BATCH_SIZE": batch_size,
        "TRAIN.EARLY_STOPPING_PATIENCE": PATIENCE,
        "VAL.STRIDE": stride,
    }


def _config(name: str, *settings: dict[str, Any]) -> Any:
    flat = {
        "ENV.SEED": 1,
        "DATASET.NAME": name,
        "DATASET.TYPE": TimeSeriesForecastingDataset,
        "DATASET.PARAM.input_len": LOOKBACK,
        "DATASET.PARAM.output_len": HORIZON,
        "DATASET.PARAM.overlap": "inputs",
        "SCALER.TYPE": ZScoreScaler,
        "METRICS.FUNCS": {"MAE": masked_mae, "MSE": masked_mse},
        "TRAIN.LOSS": masked_mae,
    }
    for more in settings:
        flat |= more
    return nested({"DESCRIPTION": f"{flat['MODEL.NAME']} on {name}", **flat})


def stations(name: str, *settings: dict[str, Any]) -> Any:
    """WEATHER-5K's protocol on the set `name`: one year validates and the next tests, with windows wholly inside."""
    year = STATION_SETS[name].validation_year
    edges = [f"{year + later}-01-01" for later in range(3 if name == "LongRecords" else 2)]  # some records run on
    split = {"DATASET.PARAM.split_dates": edges, "DATASET.PARAM.overlap": False}
    return _config(
        name, split, {"VAL.DATA.BATCH_SIZE": SCORING_BATCH, "TEST.DATA.BATCH_SIZE": SCORING_BATCH}, *settings
    )


def weekly(name: str, batch: int = 8) -> Any:
    """The hourly table `name`, folded by week, with four past weeks. A step trains on `batch` windows."""
    split = {"DATASET.PARAM.train_val_test_ratio": get_regular_settings(name)["TRAIN_VAL_TEST_RATIO"]}
    training = budget(epochs=6, steps_per_epoch=200, batch_size=batch, stride=5)
    return _config(name, split, tssm({"week": 4}), training)


def reservoir(name: str) -> Any:
    """Reservoir `name`, by year. As in MC-ANN, the year from July 2018 tests. The one before validates."""
    split = {"DATASET.PARAM.split_dates": ["2017-07-01", "2018-07-01", "2019-07-01"], "SCALER.PARAM.rescale": True}
    return _config(name, split, tssm({"year": 7}), budget(epochs=10, steps_per_epoch=300, batch_size=32, stride=5))
