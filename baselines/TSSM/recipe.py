"""TSSM's and TSSM+'s settings. A data set's file says only what differs."""

from typing import Any

from sensorcast.config import nested
from sensorcast.data import TimeSeriesForecastingDataset, ZScoreScaler
from sensorcast.datasets.catalogue import get_regular_settings
from sensorcast.metrics import masked_mae, masked_mse
from sensorcast.runners import FoldedForecastingRunner, SimpleTimeSeriesForecastingRunner

from .arch import TSSM, TSSMPlus
from .loss import balanced_mae


def _training(rate: float, decay: float) -> dict[str, Any]:
    return {
        "TRAIN.OPTIM.TYPE": "AdamW",
        "TRAIN.OPTIM.PARAM": {"lr": rate, "weight_decay": decay},
        "TRAIN.LR_SCHEDULER.TYPE": "WarmupCosine",
        "TRAIN.CLIP_GRAD_PARAM.max_norm": 1.0,
        "TRAIN.EMA": 0.995,
        "TRAIN.HIDE": 0.15,
    }


def tssm(fold: dict[str, int], rate: float = 0.006, **param: Any) -> dict[str, Any]:
    model = {"MODEL.NAME": "TSSM", "MODEL.ARCH": TSSM, "MODEL.PARAM": param}
    return {"RUNNER": FoldedForecastingRunner, "DATASET.PARAM.fold": fold, **model, **_training(rate, 0.01)}


def tssm_plus() -> dict[str, Any]:
    return {
        "RUNNER": SimpleTimeSeriesForecastingRunner,
        "DATASET.PARAM.fold": {"year": 2},
        "DATASET.PARAM.neighbours": 20,
        "MODEL.NAME": "TSSM+",
        "MODEL.ARCH": TSSMPlus,
        "TRAIN.LOSS": balanced_mae,
        **_training(0.002, 0.5),
    }


def budget(epochs: int, steps: int, batch: int, stride: int) -> dict[str, Any]:
    """A stride that shares no factor with 24 validates at every hour of the day."""
    sizes = {"TRAIN.DATA.BATCH_SIZE": batch, "VAL.STRIDE": stride}
    return {"TRAIN.NUM_EPOCHS": epochs, "TRAIN.STEPS_PER_EPOCH": steps, **sizes}


def _config(name: str, lengths: tuple[int, int], *settings: dict[str, Any]) -> Any:
    flat = {
        "ENV.SEED": 1,
        "DATASET.NAME": name,
        "DATASET.TYPE": TimeSeriesForecastingDataset,
        "DATASET.PARAM.input_len": lengths[0],
        "DATASET.PARAM.output_len": lengths[1],
        "DATASET.PARAM.overlap": "inputs",
        "SCALER.TYPE": ZScoreScaler,
        "METRICS.FUNCS": {"MAE": masked_mae, "MSE": masked_mse},
        "TRAIN.LOSS": masked_mae,
    }
    for more in settings:
        flat |= more
    return nested({"DESCRIPTION": f"{flat['MODEL.NAME']} on {name}", **flat})


def stations(name: str, *settings: dict[str, Any]) -> Any:
    """WEATHER-5K's protocol: train to 2021, validate on 2022, test on 2023, with windows wholly inside their year."""
    split = {"DATASET.PARAM.split_dates": ["2022-01-01", "2023-01-01"], "DATASET.PARAM.overlap": False}
    return _config(name, (48, 120), split, *settings)


def weekly(name: str, batch: int = 8) -> Any:
    """Hourly data folded by week, with four past weeks."""
    split = {"DATASET.PARAM.train_val_test_ratio": get_regular_settings(name)["TRAIN_VAL_TEST_RATIO"]}
    return _config(name, (48, 120), split, tssm({"week": 4}), budget(6, 200, batch, 5))


def reservoir(name: str) -> Any:
    """Folded by year. Like MC-ANN it tests on the year from July 2018; the year before validates."""
    split = {"DATASET.PARAM.split_dates": ["2017-07-01", "2018-07-01", "2019-07-01"], "SCALER.PARAM.rescale": True}
    return _config(name, (48, 120), split, tssm({"year": 7}), budget(10, 300, 32, 5))
