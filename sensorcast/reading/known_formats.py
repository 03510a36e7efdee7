"""Reading a file whose format is known, such as a benchmark's or an agency's. No reading options apply to it."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from sensorcast.errors import UserError
from sensorcast.reading.columns import TEXT_KINDS
from sensorcast.reading.sheet import Sheet

_NO_FRAME = pd.DataFrame()
_ADVICE_ON_OPTIONS = re.compile(r"(?<=\.) [A-Z][^.]* --[a-z].*", re.DOTALL)


class _PlainSheet(Sheet):
    """Columns that Arrow has typed already, handed on as they are. It has no frame, and no empty or short rows."""

    def __init__(self, table: pa.Table, label: str) -> None:
        lines = pd.RangeIndex(2, len(table) + 2)
        super().__init__(_NO_FRAME, table.column_names, [label], lines, line_word="line")
        self.table = table

    def numbers(self, at: int | str, blanks: Sequence[str] = ()) -> np.ndarray:
        return self.table[at].to_numpy()

    def times(self, at: int | str) -> np.ndarray:
        return self.table[at].to_numpy()

    def text(self, at: int | str) -> tuple[np.ndarray, list[str]]:
        column = self.table[at].combine_chunks()
        return column.indices.to_numpy(), [cell.strip() for cell in column.dictionary.to_pylist()]


def read_plain(
    data: bytes, label: str, delimiter: str, types: Mapping[str, pa.DataType], blanks: Sequence[str]
) -> Sheet | None:
    """The quick way for a file just as its publisher wrote it: it spares finding the header and the spellings.

    Args:
        data: the file's content, with the header on its first line.
        label: what messages call the file.
        delimiter: the character between cells.
        types: the type of each column that is wanted, by its name in the header.
        blanks: the words for a gap.

    Returns None if anything is out of the ordinary, and `read_delimited` then reads the file or says what is wrong.
    """
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),  # so that rows count lines
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=["", *blanks]),
        )
    except (pa.ArrowInvalid, KeyError):
        return None
    typed = [column for column in table.columns if not pa.types.is_dictionary(column.type)]
    times = [column for column in typed if pa.types.is_timestamp(column.type)]
    may_have_empty_rows = all(column.null_count for column in typed)
    if may_have_empty_rows or any(column.null_count for column in times):
        return None
    return _PlainSheet(table, label)


def read_plain_integers(data: bytes, label: str) -> Sheet | None:
    """As `read_plain`, for `data` that holds only whole numbers between spaces."""
    try:
        cells = np.loadtxt(io.BytesIO(data), np.int32, comments=None, ndmin=2) if data.strip() else None
    except ValueError:
        return None
    if cells is None or len(cells) != data.rstrip().count(b"\n") + 1:
        return None
    names = [str(at) for at in range(cells.shape[1])]
    return Sheet(pd.DataFrame(cells), names, [label], pd.RangeIndex(1, len(cells) + 1), line_word="line")


@contextmanager
def without_options(label: str) -> Iterator[None]:
    """Where the reader would advise an option, advise a change to the file called `label`."""
    try:
        yield
    except UserError as error:
        cause, advised = _ADVICE_ON_OPTIONS.subn("", str(error))
        if not advised:
            raise
        named = cause if label in cause else f"{label}: {cause}"
        raise UserError(f"{named} Correct it: write numbers like 1013.5, and times like 2024-01-31 08:00.") from error


def whole_rows(sheet: Sheet) -> Sheet:
    """`sheet` without its empty rows. A row with too few cells is refused, since the file may have been cut off."""
    if isinstance(sheet, _PlainSheet):
        return sheet
    blank = np.ones(sheet.rows, bool)
    for position in sorted(range(len(sheet.names)), key=lambda at: sheet.kinds[at] in TEXT_KINDS):  # text is slower
        if not blank.any():
            break
        if sheet.kinds[position] in TEXT_KINDS:
            codes, cells = sheet.text(position)
            blank &= (np.array(cells) == "")[codes]
        else:
            blank &= sheet.column(position).isna().to_numpy()
    kept = sheet.take(~blank) if blank.any() else sheet
    for line in sheet.short_lines:
        if line in kept.lines:
            raise UserError(f"{sheet.labels[0]}, line {line} has too few cells. Correct it, or fetch the file again.")
    return kept
