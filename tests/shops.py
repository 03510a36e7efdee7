"""Generated shops whose sales follow their inputs in known ways, and a model that reads every field it can."""

import numpy as np
import pandas as pd
import torch
from torch import nn

from sensorcast.data.clock import Clock
from sensorcast.data.panel import make_panel
from sensorcast.data.schema import Schema, Variable

BRIEF = {"TRAIN.NUM_EPOCHS": 1, "TRAIN.STEPS_PER_EPOCH": 4, "MODEL.PARAM.kernel": "twin"}
ROLES = {"value_column": "sales", "series_column": "shop", "known": ["heat", "offer"], "past": ["visits"]}
PER_DEGREE, PER_OFFER = 2.0, 15.0


def shops(steps, names=("north", "south"), freq="h", seed=0):
    random = np.random.default_rng(seed)
    times = pd.date_range("2023-01-02", periods=steps, freq=freq)
    heat = 10 + np.convolve(random.normal(0, 2, steps + 5), np.ones(6) / 2, "valid")
    tables = []
    for number, name in enumerate(names):
        offer = (random.random(steps) < 0.2).astype(float)
        wave = 10 * np.sin(2 * np.pi * times.hour / 24)
        sales = 100 + 20 * number + wave + PER_DEGREE * heat + PER_OFFER * offer + random.normal(0, 1, steps)
        columns = {"sales": sales, "heat": heat, "offer": offer, "visits": random.normal(50, 5, steps)}
        tables.append(pd.DataFrame({"time": times, "shop": name, **columns}))
    return pd.concat(tables, ignore_index=True).round({"sales": 2, "heat": 2, "visits": 1})


def panel_with_inputs(steps=24 * 40, series=3, zone=None, start="2023-03-01"):
    random = np.random.default_rng(0)
    inputs = (Variable("heat", "known"), Variable("sky", "known", categories=("a", "b")), Variable("visits", "past"))
    targets = tuple(Variable(f"s{number}") for number in range(series))
    schema = Schema(Clock("h", zone), targets, inputs, (Variable("size", "static"),), holidays="DE")
    together = random.normal(0, 5, (1, steps, 1))
    return make_panel(
        "shops",
        schema,
        pd.date_range(start, periods=steps, freq="h").to_numpy(),
        50 + together + random.normal(0, 1, (1, steps, series)),
        inputs={
            "heat": random.normal(10, 3, (1, steps, 1)),
            "sky": random.integers(2, size=(1, steps, 1)),
            "visits": random.normal(50, 5, (1, steps, series)),
        },
        static={"size": np.arange(series, dtype=float)[None]},
    )


class ReadsEverything(nn.Module):
    """Any value that reaches it moves its forecast."""

    @staticmethod
    def sizes(shape):
        return {"output_len": shape.output_len}

    def __init__(self, config):
        super().__init__()
        self.output_len = config["output_len"]
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, inputs, history, known, known_history, past, nearby, static, series, zero, nonnegative):
        totals = [inputs.sum(1), history.sum((1, 2)), known_history.sum((1, 2, 4)), static.sum(2), zero, nonnegative]
        totals += [field.sum((1, 3)) for field in (known, past, nearby)]
        return (self.gain * sum(totals) / 1000)[:, None].expand(-1, self.output_len, -1)


READS_EVERYTHING = {
    "DATASET.PARAM.fold": {"day": 2, "week": 1},
    "DATASET.PARAM.neighbours": 2,
    "DATASET.PARAM.local_clock": True,
    "DATASET.PARAM.floor": True,
    "MODEL.ARCH": ReadsEverything,
    "MODEL.PARAM": {},
}
