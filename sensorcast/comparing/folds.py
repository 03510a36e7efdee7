"""When a backtest fits, and from which origins it forecasts."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from sensorcast.data.clock import DAY
from sensorcast.data.panel import Panel
from sensorcast.errors import UserError
from sensorcast.forecasting.planning import FEWEST_STEPS, common_period
from sensorcast.forecasting.times import as_time, in_words

TESTED_SHARE = 1 / 3  # of the data, at its end, and at most a year
# Unless the user chooses the origins, they are thinned to keep within both of these.
MOST_ORIGINS = 400
MOST_VALUES = 5_000_000


def _seconds_into_day(text: Any) -> int:
    try:
        time = datetime.strptime(str(text), "%H:%M:%S" if str(text).count(":") == 2 else "%H:%M")
    except ValueError as error:
        raise UserError(f"--at takes times of day such as 06:00, not {text!r}.") from error
    return 3600 * time.hour + 60 * time.minute + time.second


def _at_times_of_day(panel: Panel, steps: np.ndarray, at: Sequence[Any]) -> np.ndarray:
    """Those of `steps` whose local time is among `at`. An hour that the clocks repeat counts once."""
    if panel.clock.seconds >= DAY:
        raise UserError("--at is for data with several steps a day. Use --every, or leave both out.")
    wall = panel.clock.wall(panel.times[steps]).astype(np.int64)
    wanted = [_seconds_into_day(text) for text in at]
    for text, seconds in zip(at, wanted, strict=True):
        if len(steps) and not (wall % DAY == seconds).any():
            example = in_words(panel.times[steps[0]], panel.clock)
            raise UserError(f"No step of the tested period is at {text}. Its steps start at {example}. Change --at.")
    once = np.unique(wall, return_index=True)[1]
    return np.sort(steps[once][np.isin(wall[once] % DAY, wanted)])


def _usual_spacing(panel: Panel, horizon: int, steps: int, folds: int) -> int:
    """One forecast starts where the last one ends, unless that gives too few or too many in `steps` steps."""
    if steps <= (folds - 1) * horizon:
        return max(1, (steps - 1) // max(1, folds - 1))
    values_each = horizon * len(panel.values) * len(panel.series)
    most = max(folds, min(MOST_ORIGINS, MOST_VALUES // values_each))
    multiple = math.ceil(steps / horizon / most)
    while math.gcd(multiple, 7 * panel.clock.sizes[0]) > 1:  # so that they fall at every time of the week
        multiple += 1
    return min(multiple * horizon, max(1, (steps - 1) // max(1, folds - 1)))


def fold_origins(
    panel: Panel, horizon: int, folds: int, first_fit: Any = None, at: Sequence[Any] = (), every: int | None = None
) -> list[np.ndarray]:
    """The steps of each fold's origins. A fold is fitted on the rows before its first.

    The arguments after `panel` are `backtest`'s.
    """
    first, end = common_period(panel)
    last = end - horizon
    if first_fit is None:
        tested = min(int(TESTED_SHARE * (end - first)), max(1, 365 * DAY // panel.clock.seconds))
        begin = min(end - tested, last - folds + 1)
    else:
        begin = int(np.searchsorted(panel.times, as_time(first_fit, panel.clock, "first-fit")))
    if begin - first < FEWEST_STEPS:
        mend = "Lower --folds or --horizon, or give more data." if first_fit is None else "Give a later --first-fit."
        raise UserError(f"The first fold would have fewer than {FEWEST_STEPS} steps to be fitted on. {mend}")
    steps = np.arange(begin, last + 1)
    if at and every:
        raise UserError("--at and --every both choose the origins. Leave one out.")
    if at:
        origins = _at_times_of_day(panel, steps, at)
    else:
        spacing = every or _usual_spacing(panel, horizon, len(steps), folds)
        origins = steps[::-spacing][::-1] if first_fit is None else steps[::spacing]
    if len(origins) < folds:
        raise UserError(
            f"Only {len(origins)} forecasts of {horizon} steps fit in the tested period, which is too few for "
            f"{folds} folds. Lower --folds, or give an earlier --first-fit."
        )
    return np.array_split(origins, folds)
