"""From times to the integer calendar positions that models look up."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

HOUR = 3600
DAY = 24 * HOUR
SHORTEST_MONTH = 28 * DAY
MEAN_YEAR = 365.25 * DAY
FIRST_WEEKDAY_OF_1970 = 3  # a Thursday


@dataclass(frozen=True)
class Clock:
    """How a data set's rows sit in time. Its fields go into `run.json` as they are.

    A calendar has two columns. For steps up to a day they are the slot of the day and the weekday. Longer steps have
    the position in the year (month, or week) and a constant.
    """

    freq: str  # a pandas frequency: "15s", "5min", "h", "D", "7D", "MS", "QE", "YS"
    zone: str | None = None  # an IANA name or a fixed offset; when set, `times` arrays are in UTC
    first_slot: int = 0  # the slot of the wall-clock day that counts as slot 0
    first_weekday: int = 0  # the weekday that counts as 0; Monday is 0, so PEMS08 has 4

    @cached_property
    def seconds(self) -> int:
        """The usual length of a step; months and business days vary around it."""
        some_times = pd.date_range("2001-01-01", periods=8, freq=self.freq, unit="s")
        return int(np.median(np.diff(some_times.asi8)))

    @property
    def sizes(self) -> tuple[int, int]:
        """How many positions each column of the calendar has."""
        if self.seconds <= DAY:
            return math.ceil(DAY / self.seconds), 7
        return (12 if self.seconds >= SHORTEST_MONTH else 53), 1

    @property
    def season(self) -> int:
        """Steps in the shortest natural cycle: a day, else a week, else a year."""
        if self.seconds < DAY:
            return self.sizes[0]
        if self.seconds == DAY:
            return 5 if self.freq == "B" else 7
        return max(1, round(MEAN_YEAR / self.seconds))

    def index(self, times: np.ndarray) -> pd.DatetimeIndex:
        """`times` as the user would write them, in the data's own zone."""
        index = pd.DatetimeIndex(times)
        return index.tz_localize("UTC").tz_convert(self.zone) if self.zone else index

    def wall(self, times: np.ndarray) -> np.ndarray:
        """`times` as read off a local clock."""
        return (self.index(times).tz_localize(None).to_numpy() if self.zone else times).astype("datetime64[s]")

    def calendar(self, times: np.ndarray) -> np.ndarray:
        """(step, 2) integer positions."""
        wall = self.wall(times)
        if self.seconds <= DAY:
            days, rest = np.divmod(wall.astype(np.int64), DAY)
            slot = (rest // self.seconds - self.first_slot) % self.sizes[0]
            weekday = (days + FIRST_WEEKDAY_OF_1970 - self.first_weekday) % 7
            return np.stack([slot, weekday], axis=1)
        if self.sizes[0] == 12:
            slot = wall.astype("datetime64[M]").astype(np.int64) % 12
        else:
            slot = (wall - wall.astype("datetime64[Y]")).astype(np.int64) // (7 * DAY)
        return np.stack([slot, np.zeros_like(slot)], axis=1)

    def around(self, last: np.datetime64, before: int, after: int) -> np.ndarray:
        """`before` times that end with `last`, and `after` more.

        Steps under a day pass in real time, and longer ones by the local calendar.
        """
        if self.seconds < DAY:
            return last.astype("datetime64[s]") + np.arange(1 - before, after + 1) * np.timedelta64(self.seconds, "s")
        wall = self.wall(np.array([last]))[0]
        times = pd.date_range(end=wall, periods=before, freq=self.freq, unit="s")
        times = times.append(pd.date_range(wall, periods=after + 1, freq=self.freq, unit="s")[1:])
        if self.zone:
            local = times.tz_localize(self.zone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")
            times = local.tz_convert(None)
        return times.to_numpy().astype("datetime64[s]")

    def between(self, first: np.datetime64, last: np.datetime64) -> np.ndarray:
        """The steps from `first`, which is one, up to `last`."""
        steps = int((last - first).astype("timedelta64[s]").astype(np.int64)) // self.seconds
        spare = 2 + steps // 10  # months vary in length
        times = self.around(first, 1, steps + spare)
        return times[times <= last]
