"""A sheet is a table as it was stored: named columns of typed cells, whose rows know where they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sensorcast.errors import UserError, unknown
from sensorcast.reading.columns import NUMBER_KINDS, TEXT, distinct_text
from sensorcast.reading.context import Reading
from sensorcast.reading.limits import check_shape
from sensorcast.reading.names import JOIN, name_key, tidy
from sensorcast.reading.numbers import read_numbers
from sensorcast.reading.options import NO_OPTIONS, ReadOptions
from sensorcast.reading.stamps import NONE, read_stamps

FRAME_LABEL = "The DataFrame"
_TEXT_TYPES = {pa.string(): TEXT, pa.large_string(): TEXT}


@dataclass
class Sheet:
    """Columns go by position, since names may be empty or repeat. The frame's index counts only if it holds times."""

    frame: pd.DataFrame
    names: list[str]
    labels: list[str]  # what messages call each file that gave rows
    lines: pd.Index  # (row,) each row's number in its file, from 1
    files: np.ndarray | None = None  # (row,) each row's place in `labels`, if there are several
    line_word: str = "row"
    delimiter: str | None = None  # None unless the cells came from text
    sample: list[str] = field(default_factory=list)  # numbers as the text had them, which may show the decimal mark
    short_lines: list[int] = field(default_factory=list)  # that had fewer cells than the header
    numbered_columns: bool = False  # the names were whole numbers, not text
    attributes: dict[str, Any] = field(default_factory=dict)  # the `DataFrame.attrs` that a Parquet file keeps
    options: ReadOptions = NO_OPTIONS  # for `numbers` and `times`

    @property
    def rows(self) -> int:
        return len(self.lines)

    @cached_property
    def keys(self) -> list[str]:
        return [name_key(name) for name in self.names]

    @cached_property
    def kinds(self) -> list[str]:
        """NumPy's letter for each column's type."""
        return [dtype.kind for dtype in self.frame.dtypes.tolist()]

    def is_numeric(self, at: int) -> bool:
        return self.kinds[at] in NUMBER_KINDS

    def find(self, name: str) -> int | None:
        """The position of the column `name`. Letter case matters only where two columns differ in nothing else."""
        if name in self.names:
            return self.names.index(name)
        return self.keys.index(name_key(name)) if name_key(name) in self.keys else None

    def position(self, at: int | str, noun: str = "column") -> int:
        """The position of a column given by position or name. An unknown name is refused as an unknown `noun`."""
        found = self.find(at) if isinstance(at, str) else at
        if found is None:
            raise unknown(noun, str(at), self.names[:50])
        return found

    def chosen(self, option: str, reading: Reading) -> list[int]:
        """The columns that `option` names, or else those that the run remembers for it, if this sheet has them."""
        given = getattr(reading.options, option)
        wanted = given or getattr(reading.hints, option)
        if not wanted:
            return []
        parts = [wanted] if self.find(wanted) is not None else wanted.split("+")
        if given:
            return [self.position(part, option.replace("_", " ")) for part in parts]
        found = [at for at in map(self.find, parts) if at is not None]
        return found if len(found) == len(parts) or option == "value_column" else []

    def column(self, at: int | str) -> pd.Series:
        position = self.position(at)
        if position not in self._columns:
            self._columns[position] = self.frame.iloc[:, position]
        return self._columns[position]

    @cached_property
    def _columns(self) -> dict[int, pd.Series]:
        return {}

    def take(self, rows: np.ndarray | slice) -> "Sheet":
        """The sheet with only `rows`: a mask, positions or a slice."""
        files = None if self.files is None else self.files[rows]
        return replace(self, frame=self.frame.iloc[rows], lines=self.lines[rows], files=files)

    def with_column(self, name: str, cells: Any) -> "Sheet":
        """The sheet with one more column, called `name`, at its right."""
        column = pd.Series(cells, self.frame.index)
        return replace(self, frame=pd.concat([self.frame, column], axis=1), names=[*self.names, name])

    def line(self, row: int) -> int:
        return int(self.lines[row])

    def place(self, row: int) -> str:
        """Where `row` stands, for a message: "meters.csv, line 12"."""
        label = self.labels[0 if self.files is None else self.files[row]]
        return f"{label}, {self.line_word} {self.line(row)}"

    def text(self, at: int | str) -> tuple[np.ndarray, list[str]]:
        """Each row's place among the column's distinct cells, and those cells. An absent cell is ""."""
        return distinct_text(self.column(at))

    def numbers(self, at: int | str, blanks: Sequence[str] = ()) -> np.ndarray:
        """(row,) float64, with NaN for a gap or for one of the words `blanks`. Any other word is refused."""
        return self.matrix([at], blanks)[:, 0]

    def matrix(self, columns: Sequence[int | str], blanks: Sequence[str] = ()) -> np.ndarray:
        """(row, column) float64, read as `numbers` reads one column."""
        reading = Reading(replace(self.options, missing=(*self.options.missing, *blanks)))
        values, _ = read_numbers(self, [self.position(at) for at in columns], reading, required=True)
        for marker in reading.gap_numbers:
            values[values == marker] = np.nan
        return values

    def times(self, at: int | str) -> np.ndarray:
        """(row,) datetime64[s], in UTC if offsets are written. A cell that is no time is refused."""
        column = self.column(at)
        stamps = read_stamps(column, Reading(self.options), self.names[self.position(at)])
        if stamps is None or (stamps.wall == NONE).any():
            row = 0 if stamps is None else int(np.argmax(stamps.wall == NONE))
            cell = "" if pd.isna(column.iloc[row]) else str(column.iloc[row])
            raise UserError(f"{self.place(row)}: {cell!r} is not a time. Write it like 2024-01-31 08:00.")
        offsets = 0 if stamps.offsets is None else np.where(stamps.offsets == NONE, 0, stamps.offsets)
        return (stamps.wall - offsets).view("datetime64[s]")


def from_frame(frame: pd.DataFrame, label: str = FRAME_LABEL) -> Sheet:
    """A sheet from a pandas `frame`, which messages call `label`. An index of names becomes columns."""
    index = frame.index
    if isinstance(index, pd.PeriodIndex):
        frame = frame.set_axis(index.to_timestamp())
    elif not isinstance(index, pd.DatetimeIndex) and (index.name is not None or index.dtype.kind != "i"):
        levels = [level for level, name in enumerate(index.names) if name is None or name not in frame.columns]
        frame = frame.rename_axis([name or "" for name in index.names]).reset_index(levels, allow_duplicates=True)
    check_shape(len(frame), frame.shape[1] - 1)
    names = frame.columns.tolist()
    if isinstance(frame.columns, pd.MultiIndex):
        names = [JOIN.join(str(part) for part in name if part != "") for name in names]
    numbered = bool(names) and isinstance(names[-1], int)
    lines = pd.RangeIndex(1, len(frame) + 1)
    return Sheet(frame, [tidy(name) for name in names], [label], lines, numbered_columns=numbered)


def arrow_to_pandas(table: pa.Table) -> pd.DataFrame:
    """Text stays in Arrow's memory, and dates and decimals get types that NumPy has."""
    for at, kind in enumerate(table.schema.types):
        if pa.types.is_decimal(kind) or pa.types.is_null(kind):
            table = table.set_column(at, table.field(at).name, table.column(at).cast(pa.float64()))
    return table.to_pandas(
        pa.system_memory_pool(), date_as_object=False, use_threads=False, types_mapper=_TEXT_TYPES.get
    )
