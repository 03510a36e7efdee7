"""Makes the synthetic runs in `3edfdf4/`. Run it in an empty folder, with the Python of a checkout of that commit."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import sensorcast
from sensorcast.cli import main

random = np.random.default_rng(0)
SHARED = {
    "DATASET.NAME": "Synthetic",
    "DATASET.PARAM.path": "table.csv",
    "DATASET.PARAM.input_len": 12,
    "DATASET.PARAM.output_len": 6,
    "SCALER.TYPE": "sensorcast.scaler:ZScoreScaler",
    "SCALER.PARAM.rescale": True,
    "TRAIN.NUM_EPOCHS": 2,
    "TRAIN.STEPS_PER_EPOCH": 15,
    "TRAIN.DATA.BATCH_SIZE": 16,
    "TRAIN.OPTIM.PARAM": {"lr": 0.01},
    "TRAIN.PRECISION": "float32",
    "VAL.STRIDE": 5,
    "TEST.STRIDE": 5,
    "EVAL.HORIZONS": [1, 6],
}
SCANS = {"dim": 8, "states": 2, "patch": 6, "levels": 1, "kernel": "twin"}
WIDTHS = {"embed_dim": 4, "node_dim": 4, "temp_dim_tid": 4, "temp_dim_diw": 4, "num_layer": 1, "kernel": "twin"}
CONFIGS = {
    "stid": {"MODEL.ARCH": "sensorcast.baselines.STID.arch.stid:STID", "MODEL.PARAM": WIDTHS},
    "stid_plus": {
        "MODEL.ARCH": "sensorcast.baselines.STID.arch.plus:STIDPlus",
        "MODEL.PARAM": {"width": 8, "num_layer": 1, "kernel": "twin"},
        "DATASET.PARAM.fold": {"day": 3, "week": 1},
    },
    "tssm": {
        "RUNNER": "sensorcast.runners.runner:FoldedForecastingRunner",
        "MODEL.ARCH": "sensorcast.baselines.TSSM.arch.tssm:TSSM",
        "MODEL.PARAM": SCANS,
        "DATASET.PARAM.fold": {"day": 3},
    },
    "tssm_plus": {
        "MODEL.ARCH": "sensorcast.baselines.TSSM.arch.plus:TSSMPlus",
        "MODEL.PARAM": SCANS | {"hidden": 8, "depth": 1},
        "TRAIN.LOSS": "sensorcast.baselines.TSSM.loss:balanced_mae",
        "DATASET.PARAM.path": "stations.csv",
        "DATASET.PARAM.fold": {"week": 1},
        "DATASET.PARAM.neighbours": 1,
        "SCALER.PARAM.rescale": False,
    },
}


def wave(times, mean, swing):
    daily = np.sin(2 * np.pi * times.hour.to_numpy() / 24)
    values = mean + swing * (daily + 0.3 * random.standard_normal(len(times)))
    return np.where(random.random(len(times)) < 0.02, np.nan, values.round(1))


def write_data():
    times = pd.date_range("2021-03-01", periods=720, freq="h", name="time")
    columns = {"north": wave(times, 50, 20), "south": wave(times, 200, 30), "east": wave(times, 3, 1)}
    pd.DataFrame(columns, times).to_csv("table.csv")
    weather = {"TMP": (8, 4), "DEW": (1, 2), "WND_ANGLE": (200, 50), "WND_RATE": (5, 2), "SLP": (1010, 5)}
    stations = []
    for name, latitude in (("A", 52.0), ("B", 52.5)):
        place = {"STATION": name, "DATE": times, "LATITUDE": latitude, "LONGITUDE": 5.0, "ELEVATION": 10.0}
        stations.append(pd.DataFrame(place | {key: wave(times, *sizes) for key, sizes in weather.items()}))
    pd.concat(stations).to_csv("stations.csv", index=False)


def record_forecasts(name, data):
    """From all the data, and from its last two days, for which a model that reads history needs the run's copy."""
    frame = pd.read_csv(data)
    times = frame["DATE" if "DATE" in frame else "time"]
    sensorcast.predict(name, frame).to_csv(f"{name}-all.csv", index=False)
    sensorcast.predict(name, frame[times >= "2021-03-29"]).to_csv(f"{name}-recent.csv", index=False)


def tidy():
    """Logs go, and so do the larger models' checkpoints for resuming."""
    for path in Path().glob("tssm*/*_00?.pt"):
        path.unlink()
    for path in [*Path().rglob("tensorboard"), *Path().rglob("__pycache__")]:
        shutil.rmtree(path)
    for path in [*Path().rglob("log.txt"), *Path().rglob("output.txt"), *Path().rglob(".lock")]:
        path.unlink()


if __name__ == "__main__":
    write_data()
    for name, own in CONFIGS.items():
        config = SHARED | own
        Path(f"{name}.py").write_text(f"CFG = {config!r}\n")
        main(["train", "-c", f"{name}.py", "--gpus", "cpu", "--out", name])
        record_forecasts(name, config["DATASET.PARAM.path"])
    small = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 15, "MODEL.PARAM.width": 8, "MODEL.PARAM.kernel": "twin"}
    sensorcast.fit(pd.read_csv("table.csv"), 6, "fit", settings=small | {"TRAIN.PRECISION": "float32"}, gpus="cpu")
    record_forecasts("fit", "table.csv")
    main(["compare", "-c", "stid.py", "--models", "STID", "HI", "ridge", "--seeds", "1", "--out", "comparison"])
    tidy()
