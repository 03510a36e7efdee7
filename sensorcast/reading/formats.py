"""From a file of any supported format, or any library's frame, to a sheet."""

import csv
import io
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sensorcast.errors import UserError, unknown
from sensorcast.reading import limits, sizes
from sensorcast.reading.context import Reading
from sensorcast.reading.delimited import TOP_ROWS, NameTest, parse_text, read_delimited
from sensorcast.reading.finding import DataFile, reporting
from sensorcast.reading.header import NoTableError, find_header
from sensorcast.reading.names import listing, name_key
from sensorcast.reading.options import NO_OPTIONS, ReadOptions
from sensorcast.reading.sheet import Sheet, arrow_to_pandas, from_frame

_TEXT = {".csv", ".tsv", ".psv", ".tab", ".txt", ".dat"}
_UNSUPPORTED = {".xls", ".xlsb", ".ods", ".numbers", ".pkl", ".pickle", ".json", ".zip", ".bz2", ".xz", ".feather"}


def as_pandas(frame: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow `frame` as a pandas one."""
    if isinstance(frame, pd.DataFrame | pd.Series):
        return frame.to_frame() if isinstance(frame, pd.Series) else frame
    import narwhals

    wrapped = narwhals.from_native(frame, pass_through=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, narwhals.DataFrame):
        raise UserError(f"Cannot read a {type(frame).__name__}. Give a path, or a pandas, Polars or Arrow table.")
    return arrow_to_pandas(wrapped.to_arrow())


def load_sheet(path: Path, options: ReadOptions = NO_OPTIONS, header: bool | None = None) -> Sheet:
    """The table in the one file at `path`, read with `options`. `header` is as for `read_delimited`."""
    reading = Reading(options)
    reading.header = header
    return replace(load_sheets([DataFile(path)], reading)[0][1], options=options)


def parquet_names(stream: IO[bytes], label: str) -> list[str]:
    """The columns of the Parquet file `stream`, which messages call `label`, from its description alone."""
    from pyarrow.parquet import read_schema

    with reporting(label):
        return list(read_schema(stream).names)


def read_parquet(data: bytes, label: str, wanted: NameTest | None = None) -> Sheet:
    """The `wanted` columns, or all, of the Parquet file `data`, which messages call `label`."""
    with reporting(label):
        sizes.measure_parquet(io.BytesIO(data), sizes.Tally())
        return _read_parquet(io.BytesIO(data), label, Reading(), wanted)


def load_sheets(files: list[DataFile], reading: Reading) -> list[tuple[DataFile, Sheet]]:
    """Each of `files` that holds a table, with its sheet. All are measured before any is loaded."""
    for file in files:
        if file.named and file.suffix in _UNSUPPORTED:
            raise UserError(f"Cannot read {file.suffix} files. Save {file.label} as CSV, Parquet or .xlsx.")
    tables = [file for file in files if file.named or file.suffix in _TEXT or file.suffix in _FORMATS]
    tally = sizes.Tally()
    text_files = [file for file in tables if file.suffix not in _FORMATS]
    if sum(file.most_bytes() for file in text_files) > min(limits.MAX_BYTES, limits.MAX_CELLS):
        for file in text_files:
            with file.open() as stream:
                sizes.measure_text(stream, tally)
    for file in tables:
        if file.suffix in _FORMATS:
            with file.open() as stream:
                _FORMATS[file.suffix][0](stream, tally)

    loaded = []
    for file in tables:
        read = _FORMATS[file.suffix][1] if file.suffix in _FORMATS else _read_text
        try:
            with file.open() as stream:
                loaded.append((file, read(stream, file.label, reading)))
        except NoTableError:
            if file.named:
                raise
    return loaded


def _read_text(stream: IO[bytes], label: str, reading: Reading) -> Sheet:
    return read_delimited(stream.read(), label, header=reading.header, reading=reading)


def _read_parquet(stream: IO[bytes], label: str, reading: Reading, wanted: NameTest | None = None) -> Sheet:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream)
    limits.check_shape(file.metadata.num_rows, file.metadata.num_columns - 1)
    nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
    if nested:
        reading.note(f"Left out the columns that hold lists or records: {listing(nested)}.")
    flat = [name for name in file.schema_arrow.names if name not in nested and (wanted is None or wanted(name))]
    frame = arrow_to_pandas(file.read(flat if nested or wanted else None))
    frame.attrs = {}  # pandas would copy them at every step
    sheet = from_frame(frame, label)
    sheet.attributes = json.loads((file.metadata.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
    return sheet


def _read_hdf(stream: IO[bytes], label: str, reading: Reading) -> Sheet:
    from sensorcast.reading.hdf import read_frame

    return from_frame(read_frame(stream, reading.options.sheet, label), label)


def _read_excel(stream: IO[bytes], label: str, reading: Reading) -> Sheet:
    """A sheet goes through the text reader, since it has the same titles, units and totals."""
    from openpyxl import load_workbook

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and charts, which are not read
        with closing(load_workbook(stream, read_only=True, data_only=True)) as book:
            pages = {page.title: page for page in book.worksheets}

            def tables() -> list[str]:
                tops = {name: list(islice(_excel_rows(page), TOP_ROWS)) for name, page in pages.items()}
                headers = {name: header for name, top in tops.items() if (header := find_header(top))}
                return [name for name, header in headers.items() if header.dated] or list(headers)

            rows = list(_excel_rows(pages[_choose("sheet", list(pages), tables, reading)]))
    width = max(map(len, rows), default=0)
    _check_excel_cells(len(rows) * width)
    text = io.StringIO()
    # Padded, a note beside the table is one more column. An empty row is skipped, except in a lone column.
    csv.writer(text).writerows(row and row + [""] * (width - len(row)) for row in rows)
    return replace(parse_text(text.getvalue().encode(), label, reading, ",", reading.header), line_word="row")


def _excel_rows(page: Any) -> Iterator[list[str]]:
    """The rows as text, each as far as its last filled cell."""
    page.reset_dimensions()  # some writers record them wrongly
    tally = sizes.Tally()
    for row in page.iter_rows(values_only=True):
        cells = ["" if cell is None else str(cell) for cell in row]
        tally.add(sum(map(len, cells)), len(cells))
        _check_excel_cells(tally.cells)
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _check_excel_cells(cells: int) -> None:
    if cells > limits.MAX_EXCEL_CELLS:
        raise UserError(
            f"The sheet spans more than the limit of {limits.MAX_EXCEL_CELLS:,} cells. "
            "Clear what lies far from the table, or save it as CSV."
        )


def _read_npy(stream: IO[bytes], label: str, reading: Reading) -> Sheet:
    return _from_array(np.lib.format.read_array(stream, allow_pickle=False), label, reading)


def _read_npz(stream: IO[bytes], label: str, reading: Reading) -> Sheet:
    with np.load(stream, allow_pickle=False) as archive:
        arrays = {name: array for name, array in archive.items() if isinstance(array, np.ndarray)}

    def tables() -> list[str]:
        numeric = [name for name, array in arrays.items() if array.dtype.kind in "fiuV" and array.ndim]
        return ["data"] if "data" in numeric else numeric

    sheet = _from_array(arrays[_choose("array", list(arrays), tables, reading)], label, reading)
    for array in arrays.values():
        if array.dtype.kind == "M" and array.shape == (sheet.rows,):
            sheet.frame.index = pd.DatetimeIndex(array)
    return sheet


def _from_array(array: np.ndarray, label: str, reading: Reading) -> Sheet:
    if not 1 <= array.ndim <= 3 or not array.size:
        raise UserError(f"The array has the shape {array.shape}. Save it as (time, series).")
    if array.ndim == 3:
        reading.note(f"The array has the shape {array.shape}: time, series, channel. Read the first channel.")
        array = array[:, :, 0]
    limits.check_shape(len(array), array.size // len(array))
    frame = pd.DataFrame(array.astype(array.dtype.newbyteorder("="), copy=False), copy=False)
    return replace(from_frame(frame, label), numbered_columns=False)


def _choose(noun: str, names: list[str], tables: Callable[[], list[str]], reading: Reading) -> str:
    """The sheet or array that was asked for, else the only one of `names` that is among `tables`."""
    by_key = {name_key(name): name for name in names}
    wanted = reading.options.sheet or reading.hints.sheet
    if wanted and name_key(wanted) in by_key:
        return by_key[name_key(wanted)]
    if reading.options.sheet:
        raise unknown(noun, reading.options.sheet, names)
    found = names if len(names) == 1 else tables()
    if not found:
        raise NoTableError(f"No {noun} of the file holds a table of numbers.")
    if len(found) > 1:
        raise UserError(f"More than one {noun} holds a table: {listing(found)}. Choose one with --sheet.")
    if len(names) > 1:
        reading.note(f"Read the {noun} {found[0]!r}.")
    return found[0]


Measure = Callable[[IO[bytes], sizes.Tally], None]
Read = Callable[[IO[bytes], str, Reading], Sheet]
_FORMATS: dict[str, tuple[Measure, Read]] = {
    **dict.fromkeys((".parquet", ".pq"), (sizes.measure_parquet, _read_parquet)),
    **dict.fromkeys((".xlsx", ".xlsm"), (sizes.measure_zip, _read_excel)),
    **dict.fromkeys((".h5", ".hdf", ".hdf5"), (sizes.measure_hdf, _read_hdf)),
    ".npy": (sizes.measure_npy, _read_npy),
    ".npz": (sizes.measure_npz, _read_npz),
}
