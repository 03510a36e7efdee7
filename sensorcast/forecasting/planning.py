"""The config that `fit` makes for the data: a split, a model, and a budget that suits their size."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sensorcast.config import Config, load_config, with_changes
from sensorcast.data.clock import DAY
from sensorcast.data.panel import Panel
from sensorcast.data.shape import Shape, shape_of
from sensorcast.errors import UserError
from sensorcast.families import families
from sensorcast.models.choosing import with_model
from sensorcast.models.registry import find_model
from sensorcast.runners.refit import wall_date

HELD_OUT = 0.1  # for validation, and as much for the test
FEWEST_STEPS = 3
USUAL_REFIT = 0.3
# How many forecasts of one series are scored. Past these, origins are thinned, but not to fewer than the second number.
MOST_SCORED = {"VAL": (4_000, 4), "TEST": (12_000, 12)}
ROWS_AT_ONCE = 4096  # forecasts of one series in a batch
INPUT_LEN = "DATASET.PARAM.input_len"


def common_period(panel: Panel) -> tuple[int, int]:
    """The steps in which over half of the sites report, of as many as ever do at once."""
    starting, stopping = (np.bincount(edge, minlength=panel.steps + 1) for edge in panel.spans.T)
    reporting = (starting - stopping).cumsum()
    common = np.flatnonzero(2 * reporting > reporting.max())
    if not len(common):
        raise UserError("The data has no observations.")
    return int(common[0]), min(int(common[-1]) + 1, panel.end)


def split_steps(panel: Panel, horizon: int) -> tuple[int, int, int]:
    """Where validation starts, where the test starts, and where it ends. Short data has no test, or neither."""
    first, stop = common_period(panel)
    steps = stop - first
    if steps < FEWEST_STEPS:
        raise UserError(f"The data covers {steps} steps, and a forecast needs at least {FEWEST_STEPS}. Give more data.")
    year = max(1, 365 * DAY // panel.clock.seconds)
    length = max(horizon + 1, min(int(HELD_OUT * steps), year))
    if steps - 2 * length >= 2 * horizon + 2:
        return stop - 2 * length, stop - length, stop
    if steps >= 3 * horizon + 1:
        return stop - horizon, stop, stop
    return stop, stop, stop


def _stride(origins: int, rows_each: int, most: int, fewest_origins: int, slots: int) -> int:
    """It shares no factor with the day or the week, so that the origins fall at every time of them."""
    stride = max(1, min(origins * rows_each // most, origins // fewest_origins))
    while math.gcd(stride, 7 * slots) > 1:
        stride += 1
    return stride


def _usual_budget(shape: Shape) -> dict[str, Any]:
    """For a model that brings no budget of its own, and trains on whole windows."""
    lookback = min(max(2 * shape.output_len, 24), 512)
    batch = min(64, max(4, ROWS_AT_ONCE // shape.series))
    windows = shape.training_steps * max(shape.stations, 1)
    return {
        INPUT_LEN: max(1, min(lookback, shape.training_steps // 4)),
        "TRAIN.NUM_EPOCHS": 12,
        "TRAIN.STEPS_PER_EPOCH": min(500, max(25, windows // batch)),
        "TRAIN.DATA.BATCH_SIZE": batch,
        "TRAIN.EARLY_STOPPING_PATIENCE": 4,
    }


def _split_keys(panel: Panel, edges: tuple[int, int, int]) -> dict[str, Any]:
    val, test, stop = edges
    dates = [wall_date(panel, val) if val < test else None, wall_date(panel, test) if test < stop else None]
    if stop < panel.steps:
        dates.append(wall_date(panel, stop))
    keys = {"DATASET.PARAM.split_dates": dates, "DATASET.PARAM.overlap": "inputs"}
    return keys | {"EVAL.SPLITS": ["val"]} if val < test == stop else keys


def _scoring_keys(panel: Panel, origins: int, most_forecasts: int | None) -> dict[str, Any]:
    """A slow model is scored on `most_forecasts` in each split."""
    keys: dict[str, Any] = {"EVAL.BY_SERIES": most_forecasts is None}
    rows_each = len(panel.values) * len(panel.series)
    for part, limits in MOST_SCORED.items():
        most, fewest_origins = (most_forecasts, 1) if most_forecasts else limits
        keys[f"{part}.STRIDE"] = _stride(origins, rows_each, most, fewest_origins, panel.clock.sizes[0])
        keys[f"{part}.DATA.BATCH_SIZE"] = min(256, max(1, ROWS_AT_ONCE // len(panel.series)))
    return keys


def plan(panel: Panel, horizon: int, model: Any, changes: Mapping[str, Any]) -> tuple[Config, Shape]:
    """The config for `model`, or for the one that suits the data if that is None, with the user's `changes`."""
    if isinstance(horizon, bool) or not isinstance(horizon, int | np.integer) or horizon < 1:
        raise UserError(f"The horizon must be a whole number of steps, 1 or more, not {horizon!r}.")
    horizon = int(horizon)
    val, test, stop = split_steps(panel, horizon)
    # Sites count by the steps that each has on average, since some may be far older than the rest.
    training_steps = int(np.diff(panel.spans.clip(max=val)).mean())
    shape = shape_of(panel.schema, 0, horizon, training_steps)
    model = model or max(families().values(), key=lambda family: family.suits(shape)).default
    own_budgets = [family.budget for family in families().values() if family.default == model]
    budget = (own_budgets[0] if own_budgets else _usual_budget)(shape)
    budget |= {INPUT_LEN: changes[INPUT_LEN]} if INPUT_LEN in changes else {}  # the model's recipe follows it

    base = {
        "DATASET.NAME": panel.name,
        "DATASET.PARAM.output_len": horizon,
        "DATASET.PARAM.floor": True,
        "SCALER.TYPE": "sensorcast.scaler:ZScoreScaler",
        "MODEL.ARCH": "none yet",
        **_split_keys(panel, (val, test, stop)),
        **_scoring_keys(panel, max(1, test - val - horizon + 1), find_model(model).most_forecasts),
    }
    config = with_model(load_config(base | budget), model, shape, budget if own_budgets else None)
    refit = {"TRAIN.REFIT": config.TRAIN.REFIT or USUAL_REFIT}
    return with_changes(config, refit | dict(changes)), shape
