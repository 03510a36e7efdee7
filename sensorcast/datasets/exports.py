"""A prepared table's files: plain pickles, and the layout that BasicTS 1.1's own data sets read."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.data.statistics import fit_scaling, moments
from sensorcast.datasets.catalogue import get_regular_settings
from sensorcast.datasets.descriptions import BASICTS_DESCRIPTION, BASICTS_SPLITS, DAY_OF_WEEK, OUR_MARK, TIME_OF_DAY
from sensorcast.reading.pickles import write_pickle

DATA = "data.pkl"
SCALER = "scaler.pkl"
GRAPH = "adj_mx.pkl"


def write_pickles(folder: Path, panel: Panel, ratios: Sequence[float], each_series: bool) -> None:
    """Write `panel` in `folder`, scaled on the first of the split's `ratios`, as a whole or for `each_series`."""
    raw, observed = panel.block(0)
    training = slice(int(panel.steps * ratios[0]))
    scaling = fit_scaling([moments(raw[training], observed[training])], each_series)
    scaled = raw - scaling.mean.astype(np.float32)
    scaled /= scaling.std.astype(np.float32)
    np.copyto(scaled, 0, where=~observed)
    arrays = {
        "values": scaled,
        "mask": observed,
        "calendar": panel.calendar,
        "raw": raw,
        "times": panel.times,
        "series": np.array(panel.series),
    }
    write_pickle(folder / DATA, arrays)
    write_pickle(folder / SCALER, {"mean": scaling.mean, "std": scaling.std})
    if panel.graph is not None:
        write_pickle(folder / GRAPH, panel.graph)


def write_basicts(folder: Path, panel: Panel, ratios: Sequence[float], each_series: bool) -> None:
    """Write `panel` in `folder` as BasicTS lays it out, split by `ratios`. `each_series` goes into its settings."""
    values, observed = panel.block(0)
    settings = {key.lower(): value for key, value in get_regular_settings(panel.name).items()}
    settings |= {"train_val_test_ratio": list(ratios), "norm_each_channel": each_series}
    stamps = (panel.calendar / panel.clock.sizes).astype(np.float32)
    description = OUR_MARK | {
        "name": panel.name,
        "frequency (minutes)": panel.clock.seconds // 60,
        "shape": values.shape,
        "timestamps_shape": stamps.shape,
        "timestamps_description": [TIME_OF_DAY, DAY_OF_WEEK],
        "num_time_steps": panel.steps,
        "num_vars": len(panel.series),
        "has_graph": panel.graph is not None,
        "regular_settings": settings,
    }
    # Not `write_json`, since BasicTS spells a null value as a bare NaN.
    (folder / BASICTS_DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
    if not observed.all():
        values = np.where(observed, values, np.float32(settings["null_val"]))
    bounds = np.cumsum([int(panel.steps * ratio) for ratio in ratios[:2]])
    for kind, whole in (("data", values), ("timestamps", stamps)):
        for split, part in zip(BASICTS_SPLITS, np.split(whole, bounds), strict=True):
            np.save(folder / f"{split}_{kind}.npy", part)
