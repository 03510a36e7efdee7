"""The config that `fit` makes for the data: a split, a model, and a budget that suits their size."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sensorcast.config import Config, load_config, with_changes
from sensorcast.data.clock import DAY
from sensorcast.data.panel import Panel
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.families import families
from sensorcast.models.choosing import with_model

HELD_OUT = 0.15  # for validation, and as much for the test
MOST_ROWS = {"VAL": 60_000, "TEST": 1_000_000}  # forecasts of one series each; past these, origins are thinned
FEWEST_ORIGINS = 200
ROWS_AT_ONCE = 8192


def common_period(panel: Panel) -> tuple[int, int]:
    """The steps in which more than half as many stations report as ever do at once."""
    if not panel.schema.sites:
        return 0, panel.steps
    first, stop = (np.bincount(edge, minlength=panel.steps + 1) for edge in panel.spans.T)
    reporting = (first - stop).cumsum()
    common = np.flatnonzero(2 * reporting > reporting.max())
    if not len(common):
        raise UserError("The stations have no observations.")
    return int(common[0]), int(common[-1]) + 1


def split_steps(panel: Panel, horizon: int) -> tuple[int, int, int]:
    """Where validation starts, where the test starts, and where it ends."""
    first, stop = common_period(panel)
    year = 365 * DAY // panel.clock.seconds if panel.schema.sites else panel.steps
    length = max(horizon + 1, min(int(HELD_OUT * (stop - first)), year))
    if stop - first - 2 * length < 2 * horizon + 2:
        raise UserError(
            f"The data covers {stop - first:,} steps, and a horizon of {horizon:,} needs {4 * horizon + 4:,} to train, "
            "validate and test on. Lower --horizon, or give more data."
        )
    return stop - 2 * length, stop - length, stop


def _stride(origins: int, rows_each: int, most: int, slots: int) -> int:
    """It shares no factor with the day or the week, so that the origins fall at every time of them."""
    stride = max(1, min(origins * rows_each // most, origins // FEWEST_ORIGINS))
    while math.gcd(stride, 7 * slots) > 1:
        stride += 1
    return stride


def plan(panel: Panel, horizon: int, model: Any, changes: Mapping[str, Any]) -> tuple[Config, Shape]:
    if isinstance(horizon, bool) or not isinstance(horizon, int | np.integer) or horizon < 1:
        raise UserError(f"The horizon must be a whole number of steps, 1 or more, not {horizon!r}.")
    clock, sites, (val, test, stop) = panel.clock, len(panel.values), split_steps(panel, int(horizon))
    # Stations count by the years that each has on average, since some may be far older than the rest.
    training = int(np.diff(panel.spans.clip(max=val)).mean()) if panel.schema.sites else val
    sizes = len(panel.series), *clock.sizes, clock.season, clock.seconds, training, sites * bool(panel.schema.sites)
    shape = Shape(0, int(horizon), *sizes)
    family = max(families().values(), key=lambda one: one.suits(shape))
    edges = [val, test, stop][: 2 + (stop < panel.steps)]
    flat = {
        "DATASET.NAME": panel.name,
        "DATASET.PARAM.output_len": int(horizon),
        "DATASET.PARAM.split_dates": [str(time).replace("T", " ") for time in clock.wall(panel.times[edges])],
        "DATASET.PARAM.overlap": "inputs",
        "SCALER.TYPE": "sensorcast.scaler:ZScoreScaler",
        "MODEL.ARCH": "none yet",
        **family.budget(shape),
    }
    for part, most in MOST_ROWS.items():
        flat[f"{part}.STRIDE"] = _stride(test - val, sites * len(panel.series), most, clock.sizes[0])
        flat[f"{part}.DATA.BATCH_SIZE"] = min(256, max(1, ROWS_AT_ONCE // len(panel.series)))
    # The model's recipe follows the look-back, which the user may have set.
    lengths = {key: value for key, value in changes.items() if key == "DATASET.PARAM.input_len"}
    base = load_config(flat, lengths)
    config = with_model(base, model or family.default, shape)
    if not config["DATASET.PARAM.lookback"] or config["DATASET.PARAM.lookback"] > training // 2:
        config["DATASET.PARAM.lookback"] = None  # short data cannot spare a longer one
    return with_changes(config, changes), shape
