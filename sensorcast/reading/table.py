"""From a user's file or DataFrame to values on a regular grid of times."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sensorcast.data.clock import Clock
from sensorcast.errors import UserError
from sensorcast.reading.formats import load
from sensorcast.reading.grid import place
from sensorcast.reading.layout import find_layout
from sensorcast.reading.names import listing, name_key
from sensorcast.reading.options import ReadOptions
from sensorcast.reading.outliers import set_aside
from sensorcast.reading.reading import NO_OPTIONS, Known, Reading
from sensorcast.reading.rows import arrange, widen
from sensorcast.reading.timing import find_times

__all__ = ["Known", "Table", "name_key", "read_table"]


@dataclass(frozen=True)
class Table:
    values: np.ndarray  # (step, series) float32, NaN in gaps
    times: np.ndarray  # (step,) datetime64[s], in UTC when the clock has a zone
    clock: Clock
    series: list[str]
    notes: list[str]  # what was understood, in sentences for the user
    options: ReadOptions  # what was settled, for `Known.options`


def read_table(
    source: str | Path | pd.DataFrame, options: ReadOptions = NO_OPTIONS, known: Known | None = None
) -> Table:
    """Read a wide or long table. With `known` it is read on a run's clock, and keeps its empty series."""
    reading = Reading(options, known)
    cells = load(source, reading)
    if not len(cells.frame):
        raise UserError("The table has no rows of data.")
    cells, stamps, timing = find_times(cells, reading)
    layout = find_layout(cells, stamps.wall, timing, reading)
    series = layout.series
    grid = place(stamps, layout.ids, len(series), reading)
    values, positions = widen(layout, grid)
    set_aside(values, series, reading)  # before repeated rows are merged, lest a mean hide a marker
    values = arrange(values, positions, grid, series, reading)
    if not known:
        values, series = _without_empty(values, series, reading)
    return Table(values, grid.times, grid.clock, series, reading.notes, reading.settled)


def _without_empty(values: np.ndarray, series: list[str], reading: Reading) -> tuple[np.ndarray, list[str]]:
    seen = np.isfinite(values).sum(axis=0)
    if not seen.any():
        raise UserError(f"Every value of {listing(series)} is missing, so there is nothing to learn from.")
    if not seen.all():
        reading.notes.append(f"Left out the series with no values: {listing(np.array(series)[seen == 0].tolist())}.")
        values, series = np.ascontiguousarray(values[:, seen > 0]), [series[at] for at in np.flatnonzero(seen)]
    if gaps := values.size - int(seen.sum()):
        reading.notes.append(f"Missing values: {gaps:,} of {values.size:,} ({gaps / values.size:.1%}).")
    return values, series
