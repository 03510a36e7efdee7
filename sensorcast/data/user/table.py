"""From a user's file or DataFrame to values on a regular grid of times."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sensorcast.data.clock import Clock
from sensorcast.data.user.names import name_key
from sensorcast.data.user.options import ReadOptions

__all__ = ["Known", "Table", "name_key", "read_table"]


@dataclass(frozen=True)
class Known:
    """What a run already knows about the data it forecasts."""

    clock: Clock
    series: list[str]
    anchor: np.datetime64 | None = None  # any time on the run's grid, in the terms of `Table.times`
    options: ReadOptions = ReadOptions()  # `Table.options` from the fit: hints, which the new file may overrule


@dataclass(frozen=True)
class Table:
    values: np.ndarray  # (step, series) float32, NaN in gaps
    times: np.ndarray  # (step,) datetime64[s], in UTC when the clock has a zone
    clock: Clock
    series: list[str]
    notes: list[str]
    options: ReadOptions


def read_table(
    source: str | Path | pd.DataFrame, options: ReadOptions = ReadOptions(), known: Known | None = None
) -> Table:
    frame = source if isinstance(source, pd.DataFrame) else pd.read_csv(source)
    if not isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.set_index(pd.DatetimeIndex(frame.iloc[:, 0])).iloc[:, 1:]
    clock = known.clock if known else Clock(pd.infer_freq(frame.index[:3]))
    frame = frame.asfreq(clock.freq)
    times = frame.index.to_numpy().astype("datetime64[s]")
    return Table(frame.to_numpy(np.float32), times, clock, [str(name) for name in frame.columns], [], options)
