"""From rows in any order, some repeated, to one value for each step and series."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.context import Reading
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import count
from sensorcast.reading.timeline import Timeline

_CHANGE_HOURS = (23, 0, 1, 2, 3)  # when clocks go back, somewhere
_CHANGE_MONTHS = (2, 3, 4, 9, 10, 11)


class Slots:
    """Gives each row a slot of its own. A step has as many slots as its most repeated id has rows, and at least one."""

    def __init__(self, timeline: Timeline, ids: np.ndarray, id_count: int) -> None:
        self.timeline = timeline
        self.ids = ids
        self.id_count = id_count
        self.slots = timeline.positions
        self.depths = np.ones(len(timeline.times), np.int64)
        places = ids * len(self.depths) + timeline.positions
        taken = np.zeros(id_count * len(self.depths), bool)
        taken[places] = True
        if np.count_nonzero(taken) < len(places):
            turns = pd.Series(places).groupby(places, sort=False).cumcount().to_numpy()
            np.maximum.at(self.depths, timeline.positions, turns + 1)
            self.slots = (np.cumsum(self.depths) - self.depths)[timeline.positions] + turns

    def before(self, time: np.datetime64 | None) -> int:
        """How many slots lie before `time`; all of them, for None."""
        return int(self.depths[: None if time is None else np.searchsorted(self.timeline.times, time)].sum())

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From (row, column) `values` to (slot, id * column), with NaN where there is no row."""
        size = int(self.depths.sum())
        check_shape(size, self.id_count * values.shape[1] if size > len(self.depths) else 0)
        if self.id_count == 1 and size == len(values) and (np.diff(self.slots) == 1).all():
            return values
        spread = np.full((size, self.id_count, values.shape[1]), np.nan)
        spread[self.slots, self.ids] = values
        return spread.reshape(size, -1)

    def merge(self, values: np.ndarray, rule: str | None, name: Callable[[int], str], reading: Reading) -> np.ndarray:
        """From (slot, series) `values` to (step, series).

        Values that share a step and differ are settled by `rule`, or refused with the `name` of their series.
        """
        if len(values) == len(self.depths):
            return values
        steps = np.repeat(np.arange(len(self.depths)), self.depths)
        repeated = self.depths[steps] > 1
        groups = pd.DataFrame(values[repeated]).groupby(steps[repeated])
        merged = values[np.cumsum(self.depths) - self.depths]
        merged[self.depths > 1] = (groups.sum(min_count=1) if rule == "sum" else groups.agg(rule or "first")).to_numpy()
        if reading.options.resample:
            return merged
        low = groups.min()
        high = groups.max()
        differ = (low < high).to_numpy()
        if differ.any() and not rule:
            row, at = np.argwhere(differ)[0]
            time = self.timeline.clock.index(self.timeline.times[[low.index[row]]])[0]
            mostly = 2 * differ.any(axis=1).sum() > len(self.depths)
            raise UserError(
                f"The time {time} is repeated with different values, such as {low.iat[row, at]:.10g} and "
                f"{high.iat[row, at]:.10g} for {name(at)!r}. {_mend(time, mostly, reading)}"
            )
        if overlaps := int((groups.count() > 1).any(axis=1).sum()):
            how = f", keeping the {rule} of values that differ" if differ.any() else ""
            reading.note(f"Merged the rows of {count(overlaps, 'repeated time')}{how}.")
        return merged


def _mend(time: pd.Timestamp, mostly_repeated: bool, reading: Reading) -> str:
    settle = "--duplicates first, last or mean"
    if mostly_repeated:
        return (
            "If a column names the series, give it with --series-column (or `file`, if each file is one); "
            f"if not, give {settle}, or --resample mean or sum with --freq."
        )
    if time.tz is None and not reading.expected and time.hour in _CHANGE_HOURS and time.month in _CHANGE_MONTHS:
        return f"If the clocks went back then, name the zone, as in --timezone Europe/Berlin; if not, give {settle}."
    return f"Say which to keep with {settle}."
