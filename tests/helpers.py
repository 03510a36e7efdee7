"""Tiny data, configs and models for tests that train."""

import json
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from basicts.runners.callback import BasicTSCallback
from torch import nn

from sensorcast.cli import main
from sensorcast.config import load_config
from sensorcast.data.clock import Clock
from sensorcast.data.panel import table_panel
from sensorcast.runners import launch
from sensorcast.runs import Run, load_checkpoint

WIDTHS = {"embed_dim": 4, "node_dim": 4, "temp_dim_tid": 4, "temp_dim_diw": 4, "num_layer": 1, "kernel": "twin"}
TINY = {
    "DATASET.NAME": "Tiny",
    "DATASET.PARAM.input_len": 6,
    "DATASET.PARAM.output_len": 4,
    "SCALER.TYPE": "sensorcast.scaler:ZScoreScaler",
    "SCALER.PARAM.rescale": True,
    "MODEL.ARCH": "sensorcast.baselines.STID.arch:STID",
    "MODEL.PARAM": WIDTHS,
    "METRICS.FUNCS": {name: name for name in ("MAE", "RMSE", "MAPE", "WAPE")},
    "METRICS.NULL_VAL": 0.0,
    "TRAIN.NUM_EPOCHS": 2,
    "TRAIN.PRECISION": "float32",
    "TRAIN.OPTIM.PARAM": {"lr": 0.01},
    "TRAIN.DATA.BATCH_SIZE": 32,
    "EVAL.HORIZONS": [1, 4],
}
STEPS_PER_EPOCH = 3  # 160 steps give 91 training windows


def tiny_values(steps=160, series=3, seed=0):
    """A daily wave at a different level for each series, with some zero readings."""
    random = np.random.default_rng(seed)
    wave = np.sin(2 * np.pi * np.arange(steps) / 24)[:, None] + 0.2 * random.standard_normal((steps, series))
    return ((50 + 20 * wave) * (1 + np.arange(series)) * (random.random((steps, series)) > 0.05)).astype(np.float32)


def hours(steps):
    return pd.date_range("2020-01-01", periods=steps, freq="h", name="time")


def tiny_panel(values=None):
    values = tiny_values() if values is None else values
    return table_panel("Tiny", values, hours(len(values)).to_numpy(), Clock("h"), list("abcdefgh"[: values.shape[1]]))


def tiny_config(changes=None):
    return load_config(TINY, changes)


def tiny_files(folder):
    """The tiny config as a file, with its table beside it."""
    pd.DataFrame(tiny_values(), hours(160), list("abc")).to_csv(folder / "table.csv")
    (folder / "tiny.py").write_text(f"CFG = {TINY | {'DATASET.PARAM.path': 'table.csv'}!r}\n")
    return folder / "tiny.py"


def train(out, changes=None, values=None, gpus="cpu"):
    return launch.train(tiny_config(changes), out, gpus, tiny_panel(values))


def evaluate(checkpoint, out, changes=None, values=None, gpus="cpu"):
    return launch.evaluate(tiny_config(changes), checkpoint, out, gpus, tiny_panel(values))


def command(*words):
    main([str(word) for word in words])


def read(folder, name):
    return json.loads((folder / name).read_text())


def scores(folder, part="test"):
    """Flat, and without those that are undefined, as pytest.approx needs."""
    found = read(folder, f"{part}_metrics.json")
    return {
        f"{row}/{name}": value for row, values in found.items() for name, value in values.items() if value is not None
    }


def curve(folder, name):
    return [epoch.get(name) for epoch in read(folder, "training.json")["epochs"]]


def best_weights(folder):
    return load_checkpoint(folder / Run.open(folder).facts["checkpoint"])["model_state_dict"]


def last_weights(folder):
    return load_checkpoint(max(folder.glob("*_[0-9][0-9][0-9].pt")))["model_state_dict"]


def assert_same_run(one, other, tolerance=0.0):
    for weights in (best_weights, last_weights):
        torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=tolerance)
    for name in ("epoch", "train_loss", "val_MAE"):
        np.testing.assert_allclose(*(np.array(curve(run, name), float) for run in (one, other)), rtol=tolerance)
    np.testing.assert_allclose(*(list(scores(run).values()) for run in (one, other)), rtol=tolerance)


def contents(folder):
    """The bytes of every file but the log, which any command may add to, and the checksums."""
    files = (
        path for path in folder.rglob("*") if path.is_file() and path.name not in ("log.txt", ".lock", "checksums.json")
    )
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class Line(nn.Module):
    """The least model that learns. Tests subclass it to watch or change one thing."""

    @staticmethod
    def sizes(shape):
        return {"input_len": shape.input_len, "output_len": shape.output_len}

    def __init__(self, config):
        super().__init__()
        self.layer = nn.Linear(config["input_len"], config["output_len"])

    def forward(self, inputs):
        return self.layer(inputs.transpose(1, 2)).transpose(1, 2)


class Spreading(Line):
    gives_quantiles: ClassVar = True

    def forward(self, inputs):
        prediction = super().forward(inputs)
        return {"prediction": prediction, "spread": prediction.new_ones(2, *prediction.shape)}


def using(model):
    return {"MODEL.ARCH": model, "MODEL.PARAM": {}}


def watching(**hooks):
    """A callback from functions of the runner. Which functions they are is not part of a run's identity."""
    callback = BasicTSCallback()
    for name, hook in hooks.items():
        setattr(callback, name, lambda runner, hook=hook, **_: hook(runner))
    return callback


class Killed(BaseException):
    """Ends a run as a signal would: nothing in the product catches it."""


def kill_at(step):
    def hook(runner):
        if runner.global_steps == step:
            raise Killed

    return watching(on_step_end=hook)
