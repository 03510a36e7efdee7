"""The reader's former calls, until `forecasting` has moved to `read_panel`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sensorcast.data.clock import Clock
from sensorcast.data.schema import Schema, Variable
from sensorcast.reading.expected import Expected
from sensorcast.reading.options import NO_OPTIONS, ReadOptions


@dataclass(frozen=True)
class Table:
    values: np.ndarray
    times: np.ndarray
    clock: Clock
    series: list[str]
    notes: list[str]
    options: ReadOptions


def Known(clock: Clock, series: list[str], anchor: Any = None, options: ReadOptions = NO_OPTIONS) -> Expected:
    return Expected(Schema(clock, tuple(map(Variable, series))), anchor, options)


def read_table(source: Any, options: ReadOptions = NO_OPTIONS, known: Expected | None = None) -> Table:
    from sensorcast.reading.panels import read_panel

    read = read_panel(source, options, expected=known, levels=False)
    panel = read.panel
    return Table(panel.values[0], panel.times, panel.clock, panel.series, read.notes, read.options)
