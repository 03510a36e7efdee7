"""Folding a record by a period, so that like times line up (TSSM, equation 1)."""

import numpy as np

from sensorcast.data.clock import DAY, HOUR, SHORTEST_MONTH, Clock
from sensorcast.errors import UserError, unknown

PERIODS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "year": 365 * DAY}
HOURS_PER_YEAR = 8784  # a leap year's; other years leave 29 February empty


def periods_before(wall: np.ndarray, period: str, lags: np.ndarray) -> np.ndarray:
    """(time, lag): the same clock time `lag` periods earlier. 29 February pairs with 28 February."""
    wall = wall.astype("datetime64[s]")[:, None]
    if period != "year":
        return wall - lags * np.timedelta64(PERIODS[period], "s")
    month, day = wall.astype("datetime64[M]"), wall.astype("datetime64[D]")
    earlier = month - 12 * lags.astype("timedelta64[M]")
    last_day = (earlier + np.timedelta64(1, "M")).astype("datetime64[D]") - np.timedelta64(1, "D")
    return np.minimum(earlier.astype("datetime64[D]") + (day - month), last_day) + (wall - day)


def counterparts(times: np.ndarray, clock: Clock, period: str, lags: np.ndarray, first: int = 0) -> np.ndarray:
    """(step, lag): the step `lag` periods before each step from `first` on; negative before the record begins.

    A row starts at that step and runs on in real time, so it crosses New Year and 29 February like any other window.
    """
    if period not in PERIODS:
        raise unknown("period", period, PERIODS)
    if PERIODS[period] < clock.seconds:
        raise UserError(f"Steps of {clock.freq} cannot be folded by {period}. Choose a longer period.")
    wall = np.maximum.accumulate(clock.wall(times))  # sorted even where clocks go back
    earlier = periods_before(wall[first:], period, lags)
    if clock.seconds >= SHORTEST_MONTH:
        earlier += np.timedelta64(1, "D")  # so that a month's end on 28 February finds one on the 29th
    steps = np.searchsorted(wall, earlier, side="right") - 1
    before = (earlier - wall[0]).astype(np.int64) // clock.seconds
    return np.where(lags == 0, np.arange(first, len(times))[:, None], np.where(steps < 0, before, steps))


def year_positions(times: np.ndarray, first_year: int) -> np.ndarray:
    """Where hourly `times` lie in a flattened (year, hour) store: a date has the same hour slot in every year."""
    years = times.astype("datetime64[Y]")
    hour = (times - years).astype("timedelta64[h]").astype(np.int64)
    days = ((years + np.timedelta64(1, "Y")).astype("datetime64[D]") - years).astype(np.int64)
    skipped = 24 * ((days == 365) & (hour >= 59 * 24))
    return (years.astype(np.int64) + 1970 - first_year) * HOURS_PER_YEAR + hour + skipped
