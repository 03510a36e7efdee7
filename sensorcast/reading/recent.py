"""Skipping the rows that a forecast does not need, before any work is done on them."""

import numpy as np
import pandas as pd

from sensorcast.data.clock import DAY
from sensorcast.reading.expected import Expected
from sensorcast.reading.sheet import Sheet
from sensorcast.reading.stamps import TICKS

SPARE_STEPS = 50  # are read beyond those wanted when there is no origin, since the last rows may have no target
_FEW_ROWS = 2000  # are read as quickly as they are skipped


def last_rows(sheet: Sheet, timing: list[int] | None, expected: Expected, origin: np.datetime64 | None) -> Sheet:
    """The rows from a little before the steps that `expected` wants before `origin`, or before the last row.

    Rows are skipped only if the column `timing` holds typed times, which are quick to compare.
    """
    if timing is None or len(timing) > 1 or not expected.last_steps or sheet.rows < _FEW_ROWS:
        return sheet
    column = sheet.column(timing[0]) if timing else sheet.frame.index
    if column.dtype.kind != "M":
        return sheet
    index = pd.DatetimeIndex(column, copy=False)
    ticks = index.asi8
    clock = expected.schema.clock
    step = clock.seconds if clock.seconds < DAY else clock.seconds * 3 // 2  # business days and months vary
    reach = step * (expected.last_steps + (SPARE_STEPS if origin is None else 0) + 2)
    if clock.zone or index.tz:
        reach += DAY  # the run's times and these may be told in different zones
    end = int(ticks.max()) // TICKS[index.unit]
    if origin is not None:
        end = min(end, int(origin.astype("datetime64[s]").astype(np.int64)))
    start = max((end - reach) * TICKS[index.unit], pd.NaT.value + 1)
    rows = np.flatnonzero(ticks >= start)
    # Rows that crowd at the end may be a mistyped year, which only the rows before them show.
    if 2 * len(rows) > sheet.rows or ticks[rows].min() // TICKS[index.unit] > end - reach // 2:
        return sheet
    return sheet.take(slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows)
