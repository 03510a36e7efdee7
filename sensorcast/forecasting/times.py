"""A time that a user gives, such as an origin, on a run's clock."""

from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY, Clock
from sensorcast.errors import UserError


def parsed_time(given: Any, option: str) -> pd.Timestamp:
    """Text must have the year first, since 01/02 could be either month."""
    try:
        is_text = isinstance(given, str)
        time = pd.to_datetime(given.strip(), format="ISO8601") if is_text else pd.Timestamp(given)
        if pd.isna(time) or isinstance(given, int | float):
            raise ValueError
    except (TypeError, ValueError) as error:
        raise UserError(f"--{option} takes a time such as '2024-01-31 08:00', not {given!r}.") from error
    return time


def as_time(given: Any, clock: Clock, option: str) -> np.datetime64:
    """`given` in the terms of a panel's times. With no offset it is read off the local clock."""
    time = parsed_time(given, option)
    if time.tz is None and clock.zone:
        time = time.tz_localize(clock.zone, ambiguous="NaT", nonexistent="NaT")
        if pd.isna(time):
            raise UserError(f"The clocks of {clock.zone} skip or repeat {given}. Give --{option} with its UTC offset.")
    if time.tz is not None:
        time = time.tz_convert(None) if clock.zone else time.tz_localize(None)
    return time.to_datetime64().astype("datetime64[s]")


def step_after(time: np.datetime64, clock: Clock) -> np.datetime64:
    return clock.around(time, 1, 1)[-1]


def in_words(time: np.datetime64, clock: Clock) -> str:
    return str(clock.index(np.array([time]))[0])


def require_on_grid(origin: np.datetime64, anchor: np.datetime64, clock: Clock) -> None:
    """Refuse an origin that falls between the steps of the grid through `anchor`."""
    if clock.seconds < DAY:
        step = np.timedelta64(clock.seconds, "s")
        earlier = anchor + (origin - anchor) // step * step
    else:
        steps_back = max(0, int((anchor - origin).astype(np.int64))) // clock.seconds
        earlier = clock.between(clock.around(anchor, 2 * steps_back + 3, 0)[0], origin)[-1]
    if earlier != origin:
        near = " or ".join(in_words(time, clock) for time in (earlier, step_after(earlier, clock)))
        raise UserError(f"The origin {in_words(origin, clock)} lies between two of the run's steps. Give {near}.")
