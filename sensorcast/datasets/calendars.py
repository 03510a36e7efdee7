"""Clocks that give the calendar positions the STID release feeds its models."""

import numpy as np
import pandas as pd

from sensorcast.data.clock import Clock
from sensorcast.datasets.catalogue import SensorSet


def frequency(minutes: float) -> str:
    seconds = round(minutes * 60)
    length, unit = next(pair for pair in ((86_400, "D"), (3600, "h"), (60, "min"), (1, "s")) if seconds % pair[0] == 0)
    return unit if seconds == length else f"{seconds // length}{unit}"


def regular_times(start: str | pd.Timestamp, minutes: float, steps: int) -> np.ndarray:
    return pd.date_range(start, periods=steps, freq=frequency(minutes), unit="s").to_numpy()


def release_calendar(entry: SensorSet, times: np.ndarray) -> tuple[Clock, np.ndarray]:
    clock = Clock(frequency(entry.minutes))
    if entry.from_row is None:
        return clock, clock.calendar(times)
    slot, weekday = clock.calendar(times[:1])[0].tolist()
    clock = Clock(clock.freq, first_slot=slot, first_weekday=weekday if entry.from_row == "week" else 0)
    calendar = clock.calendar(times)
    calendar[:, 0] = np.arange(len(times)) % entry.slots  # differs from the clock only after a skipped or repeated time
    return clock, calendar
