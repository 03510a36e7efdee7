"""Clocks that give the calendar positions the STID release feeds its models."""

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY, Clock
from sensorcast.datasets.catalogue import SensorSet

UNIT_SECONDS = {"D": DAY, "h": 3600, "min": 60, "s": 1}


def frequency(minutes: float) -> str:
    """A step of so many `minutes` as pandas spells it, in the largest unit that fits."""
    seconds = round(minutes * 60)
    unit = next(unit for unit, length in UNIT_SECONDS.items() if seconds % length == 0)
    count = seconds // UNIT_SECONDS[unit]
    return unit if count == 1 else f"{count}{unit}"


def regular_times(start: str | pd.Timestamp, minutes: float, steps: int) -> np.ndarray:
    """So many `steps` from `start`, `minutes` apart."""
    return pd.date_range(start, periods=steps, freq=frequency(minutes), unit="s").to_numpy()


def release_calendar(listed: SensorSet, times: np.ndarray) -> tuple[Clock, np.ndarray]:
    """The clock of a `listed` set, and its (step, 2) calendar at `times`."""
    clock = Clock(frequency(listed.minutes))
    if listed.from_row is None:
        return clock, clock.calendar(times)
    slot, weekday = clock.calendar(times[:1])[0].tolist()
    clock = Clock(clock.freq, first_slot=slot, first_weekday=weekday if listed.from_row == "week" else 0)
    calendar = clock.calendar(times)
    calendar[:, 0] = np.arange(len(times)) % listed.slots  # differs from the clock after a skipped or repeated time
    return clock, calendar
