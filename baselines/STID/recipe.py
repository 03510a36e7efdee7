"""The release's two families of configs, and STID+. A data set's file says only what differs."""

from typing import Any

from sensorcast.config import nested
from sensorcast.data import TimeSeriesForecastingDataset, ZScoreScaler
from sensorcast.data.clock import DAY
from sensorcast.datasets.catalogue import CATALOGUE, get_regular_settings
from sensorcast.metrics import masked_mae, masked_mape, masked_mse, masked_rmse
from sensorcast.runners import SimpleTimeSeriesForecastingRunner

from .arch import STID, STIDPlus


def protocol(name: str) -> dict[str, Any]:
    """A data set's usual windows, split, scaling and scores, as the release has them."""
    usual = get_regular_settings(name)
    short = usual["RESCALE"]
    scores = {"MAPE": masked_mape, "RMSE": masked_rmse} if short else {"MSE": masked_mse}
    horizons = [3, 6, 12] if short else [12, 24, 48, 96, 192, 288, 336]
    return {
        "RUNNER": SimpleTimeSeriesForecastingRunner,
        "ENV.SEED": 1,
        "DATASET.NAME": name,
        "DATASET.TYPE": TimeSeriesForecastingDataset,
        "DATASET.PARAM.train_val_test_ratio": usual["TRAIN_VAL_TEST_RATIO"],
        "DATASET.PARAM.input_len": usual["INPUT_LEN"],
        "DATASET.PARAM.output_len": usual["OUTPUT_LEN"],
        "DATASET.PARAM.overlap": True,
        "SCALER.TYPE": ZScoreScaler,
        "SCALER.PARAM.norm_each_channel": usual["NORM_EACH_CHANNEL"],
        "SCALER.PARAM.rescale": usual["RESCALE"],
        "METRICS.FUNCS": {"MAE": masked_mae, **scores},
        "METRICS.TARGET": "MAE",
        "METRICS.NULL_VAL": usual["NULL_VAL"],
        "TRAIN.LOSS": masked_mae,
        "TRAIN.NUM_EPOCHS": 100,
        "TRAIN.DATA.BATCH_SIZE": 64,
        "EVAL.HORIZONS": horizons if horizons[-1] == usual["OUTPUT_LEN"] else None,
    }


def _stid(param: dict[str, Any], rate: float, decay: float, milestones: list[int], gamma: float) -> dict[str, Any]:
    return {
        "MODEL.NAME": "STID",
        "MODEL.ARCH": STID,
        "MODEL.PARAM": {"if_node": True, "if_T_i_D": True, "if_D_i_W": True, **param},
        "MODEL.FORWARD_FEATURES": [0, 1, 2],
        "TRAIN.OPTIM.TYPE": "Adam",
        "TRAIN.OPTIM.PARAM": {"lr": rate, "weight_decay": decay},
        "TRAIN.LR_SCHEDULER.TYPE": "MultiStepLR",
        "TRAIN.LR_SCHEDULER.PARAM": {"milestones": milestones, "gamma": gamma},
        "TRAIN.CLIP_GRAD_PARAM.max_norm": 5.0,
    }


def traffic_model(layers: int = 3, node_dim: int = 32, milestones: tuple[int, ...] = (1, 50, 80)) -> dict[str, Any]:
    widths = {"embed_dim": 32, "node_dim": node_dim, "temp_dim_tid": 32, "temp_dim_diw": 32}
    return _stid({"input_dim": 3, "num_layer": layers, **widths}, 0.002, 1e-4, list(milestones), 0.5)


def long_model(node_dim: int = 32, gamma: float = 0.1) -> dict[str, Any]:
    widths = {"embed_dim": 2048, "node_dim": node_dim, "temp_dim_tid": 8, "temp_dim_diw": 8}
    return _stid({"input_dim": 1, "num_layer": 1, **widths}, 0.0005, 5e-4, [1, 3, 5], gamma)


def plus_model(seconds: int, input_len: int, output_len: int) -> dict[str, Any]:
    """One recipe for every data set. The step decides which periods are aligned."""
    decay = 0.08 * max(1, output_len / 12)  # a longer horizon leaves fewer independent windows to learn from
    return {
        "DATASET.PARAM.fold": {"day": 7, "week": 4}
        if seconds < DAY
        else {"week": 4}
        if seconds == DAY
        else {"year": 3},
        "DATASET.PARAM.lookback": max(input_len, 24),
        "DATASET.PARAM.null_is_gap": True,
        "MODEL.NAME": "STID+",
        "MODEL.ARCH": STIDPlus,
        "TRAIN.OPTIM.TYPE": "AdamW",
        "TRAIN.OPTIM.PARAM": {"lr": 0.004, "weight_decay": round(decay, 3)},
        "TRAIN.LR_SCHEDULER.TYPE": "WarmupCosine",
        "TRAIN.CLIP_GRAD_PARAM.max_norm": 5.0,
        "TRAIN.EMA": 0.995,
        "TRAIN.HIDE": 0.05,
    }


def plus(name: str) -> Any:
    """STID+ on the release's test windows. The other splits are trimmed so that no target is shared."""
    budget = {"TRAIN.NUM_EPOCHS": 20, "TRAIN.DATA.BATCH_SIZE": 16, "TRAIN.EARLY_STOPPING_PATIENCE": 6}
    flat: dict[str, Any] = protocol(name) | {"DATASET.PARAM.overlap": "inputs", **budget}
    model = plus_model(60 * CATALOGUE[name].minutes, flat["DATASET.PARAM.input_len"], flat["DATASET.PARAM.output_len"])
    return nested({"DESCRIPTION": f"STID+ on {name}", **flat, **model})


def _release(name: str, model: dict[str, Any]) -> Any:
    flat, entry = protocol(name) | model, CATALOGUE[name]
    lengths = {key: flat[f"DATASET.PARAM.{key}"] for key in ("input_len", "output_len")}
    flat["MODEL.PARAM"] |= {
        "num_nodes": entry.series,
        **lengths,
        "time_of_day_size": entry.slots,
        "day_of_week_size": 7,
    }
    return nested({"DESCRIPTION": f"STID on {name}", **flat})


def traffic(name: str, **model: Any) -> Any:
    return _release(name, traffic_model(**model))


def large_traffic(name: str, node_dim: int = 128) -> Any:
    return traffic(name, layers=4, node_dim=node_dim, milestones=(1, 30, 60, 80))


def long_horizon(name: str, **model: Any) -> Any:
    return _release(name, long_model(**model))
