"""From rows in any order, some repeated, to one row per step."""

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.grid import Grid
from sensorcast.reading.layout import Layout
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import count
from sensorcast.reading.reading import Reading


def widen(layout: Layout, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """(row, series) values and each row's step. A series that repeats a time gets a further row for it."""
    if layout.ids is None:
        return layout.values, grid.positions
    columns = layout.values.shape[1]
    labels = len(layout.series) // columns
    rows, positions = grid.positions, np.arange(len(grid.times))
    slots = grid.positions * labels + layout.ids
    filled = np.zeros(len(positions) * labels, bool)
    filled[slots] = True
    if filled.sum() < len(slots):
        turns = pd.Series(slots).groupby(slots, sort=False).cumcount().to_numpy()
        distinct, rows = np.unique(turns * len(grid.times) + grid.positions, return_inverse=True)
        positions = distinct % len(grid.times)
        check_shape(len(positions), len(layout.series))
    values = np.full((len(positions), labels, columns), np.nan, np.float32)
    values[rows, layout.ids] = layout.values
    return values.reshape(len(positions), -1), positions


def arrange(values: np.ndarray, positions: np.ndarray, grid: Grid, series: list[str], reading: Reading) -> np.ndarray:
    """(step, series) values."""
    steps = len(grid.times)
    if len(positions) == steps and (np.diff(positions) == 1).all():
        return np.ascontiguousarray(values)
    arranged = np.full((steps, len(series)), np.nan, np.float32)
    arranged[positions] = values
    repeated = np.bincount(positions)[positions] > 1
    if not repeated.any():
        return arranged
    groups = pd.DataFrame(values[repeated].astype(float)).groupby(positions[repeated])
    low, high = groups.min(), groups.max()
    differ = (low < high).to_numpy()
    rule = reading.options.duplicates
    if differ.any() and not rule:
        row, at = np.argwhere(differ)[0]
        time = grid.clock.index(grid.times[[low.index[row]]])[0]
        raise UserError(
            f"The time {time} is repeated with different values, such as {low.iat[row, at]:g} and "
            f"{high.iat[row, at]:g} for {series[at]!r}. {_mend(time, int(differ.any(axis=1).sum()), steps, reading)}"
        )
    arranged[low.index] = groups.agg(rule or "first").to_numpy()
    how = f", keeping the {rule} of values that differ" if differ.any() else ""
    reading.notes.append(f"Merged the rows of {count(len(low), 'repeated time')}{how}.")
    return arranged


def _mend(time: pd.Timestamp, repeats: int, steps: int, reading: Reading) -> str:
    settle = "--duplicates first, last or mean"
    if 2 * repeats > steps:
        return f"If a column names the series, give it with --series-column; if not, give {settle}."
    if time.tz is None and not reading.known and time.hour in (23, 0, 1, 2, 3) and time.month in (2, 3, 4, 9, 10, 11):
        return f"If the clocks went back then, name the zone, as in --timezone Europe/Berlin; if not, give {settle}."
    return f"Say which to keep with {settle}."
