"""What the stages of one reading share: the cells, what was said about them, and what has been understood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.clock import Clock
from sensorcast.errors import unknown
from sensorcast.reading.names import fold, name_key
from sensorcast.reading.options import ReadOptions

NO_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Known:
    """What a run already knows about the data it forecasts."""

    clock: Clock
    series: list[str]
    anchor: np.datetime64 | None = None  # any time on the run's grid, in the terms of `Table.times`
    options: ReadOptions = NO_OPTIONS  # `Table.options` from the fit: hints, which the new file may overrule


@dataclass
class Cells:
    """A table as it was stored. Columns go by position, since names may be empty or repeat."""

    frame: pd.DataFrame
    names: list[str]
    delimiter: str | None = None
    decimal: str | None = None  # the mark that the top of a text file proves

    def column(self, position: int) -> pd.Series:
        return self.frame.iloc[:, position]

    @cached_property
    def keys(self) -> list[str]:
        return [fold(name) for name in self.names]

    @cached_property
    def kinds(self) -> list[str]:
        """NumPy's letter for each column's type."""
        return [dtype.kind for dtype in self.frame.dtypes.tolist()]

    def is_numeric(self, position: int) -> bool:
        return self.kinds[position] in "fiu"


class Reading:
    def __init__(self, options: ReadOptions, known: Known | None) -> None:
        self.known = known
        self.hints = known.options if known else NO_OPTIONS
        # These three describe the data, not how one file was saved, so they hold for every file of a run.
        self.options = replace(
            options,
            missing=tuple(dict.fromkeys(self.hints.missing + options.missing)),
            keep_outliers=options.keep_outliers or self.hints.keep_outliers,
            duplicates=options.duplicates or self.hints.duplicates,
        )
        self.notes: list[str] = []
        self.settled = replace(self.options, start=None, freq=None)

    def settle(self, **choices: Any) -> None:
        self.settled = replace(self.settled, **choices)

    def columns(self, option: str, cells: Cells) -> list[int]:
        """The columns that an option names, else those that the run remembers, if this table has them."""
        given = getattr(self.options, option)
        wanted = given or getattr(self.hints, option)
        if not wanted:
            return []
        parts = [wanted] if name_key(wanted) in cells.keys else wanted.split("+")
        absent = [part for part in parts if name_key(part) not in cells.keys]
        if absent and given:
            raise unknown(option.replace("_", " "), absent[0], cells.names[:50])
        return [] if absent else [cells.keys.index(name_key(part)) for part in parts]
