"""What a run already knows about the data that it forecasts."""

from dataclasses import dataclass

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.data.schema import Schema
from sensorcast.reading.options import NO_OPTIONS, ReadOptions


@dataclass(frozen=True)
class Expected:
    """Times are in the terms of `Panel.times`."""

    schema: Schema
    anchor: np.datetime64 | None = None  # any time on the run's grid
    options: ReadOptions = NO_OPTIONS  # what the fit settled. They are hints, which a new file may overrule
    history: Panel | None = None  # by which the new values are judged
    last_steps: int | None = None  # how many steps before the origin are wanted. Earlier rows may be skipped
    origin: np.datetime64 | None = None  # the first step to be forecast; None for the one after the last target value
    future: bool = False  # the table holds known inputs, and need hold no target
