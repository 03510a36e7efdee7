"""What the shipped configs share: a data set's protocol, and the release's two families of settings."""

from collections.abc import Sequence
from typing import Any

from sensorcast.config import nested
from sensorcast.data import TimeSeriesForecastingDataset, ZScoreScaler
from sensorcast.data.clock import DAY
from sensorcast.datasets.catalogue import CATALOGUE, get_regular_settings
from sensorcast.metrics import masked_mae, masked_mape, masked_mse, masked_rmse
from sensorcast.runners import SimpleTimeSeriesForecastingRunner

from .arch import STID, STIDPlus

CLIPPING_NORM = 5.0


def protocol(name: str) -> dict[str, Any]:
    """A data set's usual windows, split, scaling and scores, as the release has them.

    Args:
        name: A data set in the catalogue, such as "PEMS08".
    """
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


def traffic_model(
    *,
    layers: int = 3,
    embed_dim: int = 32,
    node_dim: int = 32,
    time_dim: int = 32,
    learning_rate: float = 0.002,
    weight_decay: float = 0.0001,
    milestones: Sequence[int] = (1, 50, 80),
    gamma: float = 0.5,
    input_dim: int = 3,
) -> dict[str, Any]:
    """The keys of STID and its optimiser. The defaults are the release's for PEMS08.

    Args:
        layers: How many residual blocks there are.
        embed_dim, node_dim, time_dim: The widths of the embedded history, the node identity and each time identity.
        learning_rate, weight_decay: Adam's.
        milestones, gamma: After each of these epochs, the learning rate is multiplied by `gamma`.
        input_dim: How many channels are embedded: the value, then the time of day, then the weekday.
    """
    widths = {"embed_dim": embed_dim, "node_dim": node_dim, "temp_dim_tid": time_dim, "temp_dim_diw": time_dim}
    identities = {"if_node": True, "if_T_i_D": True, "if_D_i_W": True}
    return {
        "MODEL.NAME": "STID",
        "MODEL.ARCH": STID,
        "MODEL.PARAM": {**identities, "input_dim": input_dim, "num_layer": layers, **widths},
        "MODEL.FORWARD_FEATURES": [0, 1, 2],
        "TRAIN.OPTIM.TYPE": "Adam",
        "TRAIN.OPTIM.PARAM": {"lr": learning_rate, "weight_decay": weight_decay},
        "TRAIN.LR_SCHEDULER.TYPE": "MultiStepLR",
        "TRAIN.LR_SCHEDULER.PARAM": {"milestones": list(milestones), "gamma": gamma},
        "TRAIN.CLIP_GRAD_PARAM.max_norm": CLIPPING_NORM,
    }


def long_model(**changes: Any) -> dict[str, Any]:
    """As `traffic_model`, with the release's defaults for long horizons."""
    model: dict[str, Any] = {"input_dim": 1, "layers": 1, "embed_dim": 2048, "time_dim": 8}
    optimiser: dict[str, Any] = {"learning_rate": 0.0005, "weight_decay": 0.0005, "milestones": (1, 3, 5), "gamma": 0.1}
    return traffic_model(**(model | optimiser | changes))


def plus_model(seconds: int, input_len: int, output_len: int) -> dict[str, Any]:
    """STID+ without its decoder, which is quicker on all the series of a long horizon at once."""
    decay = 0.08 * max(1, output_len / 12)  # a longer horizon leaves fewer independent windows to learn from
    if seconds < DAY:
        fold = {"day": 7, "week": 4}
    elif seconds == DAY:
        fold = {"week": 4}
    else:
        fold = {"year": 3}
    return {
        "DATASET.PARAM.fold": fold,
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
    """`plus_model` on the release's test windows. The other splits are trimmed so that no target is shared."""
    budget = {"TRAIN.NUM_EPOCHS": 20, "TRAIN.DATA.BATCH_SIZE": 16, "TRAIN.EARLY_STOPPING_PATIENCE": 6}
    flat: dict[str, Any] = protocol(name) | {"DATASET.PARAM.overlap": "inputs", **budget}
    model = plus_model(60 * CATALOGUE[name].minutes, flat["DATASET.PARAM.input_len"], flat["DATASET.PARAM.output_len"])
    return nested({"DESCRIPTION": f"STID+ on {name}", **flat, **model})


def _release(name: str, model: dict[str, Any]) -> Any:
    flat = protocol(name) | model
    flat["MODEL.PARAM"] |= {
        "num_nodes": CATALOGUE[name].series,
        "input_len": flat["DATASET.PARAM.input_len"],
        "output_len": flat["DATASET.PARAM.output_len"],
        "time_of_day_size": CATALOGUE[name].slots,
        "day_of_week_size": 7,
    }
    return nested({"DESCRIPTION": f"STID on {name}", **flat})


def traffic(name: str, **settings: Any) -> Any:
    """The whole config of STID on the data set `name`. `settings` are the arguments of `traffic_model`."""
    return _release(name, traffic_model(**settings))


def long_horizon(name: str, **settings: Any) -> Any:
    """As `traffic`, with the release's defaults for long horizons."""
    return _release(name, long_model(**settings))
