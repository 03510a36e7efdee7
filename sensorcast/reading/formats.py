"""From a file of any supported format, or a DataFrame, to cells."""

import csv
import gzip
import io
import warnings
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.errors import UserError, unknown
from sensorcast.reading import limits
from sensorcast.reading.delimited import TOP_ROWS, read_delimited
from sensorcast.reading.header import find_header
from sensorcast.reading.names import JOIN, listing, name_key, tidy
from sensorcast.reading.reading import Cells, Reading

# What spreadsheets and loggers write. Offered more, the detector reads the few accents of a table as Cyrillic.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_UNSUPPORTED = {".xls", ".xlsb", ".ods", ".numbers", ".pkl", ".pickle", ".json", ".zip", ".bz2", ".xz", ".feather"}
_DAMAGED = (ValueError, EOFError, KeyError, SyntaxError, csv.Error, zipfile.BadZipFile, zlib.error)


def load(source: str | Path | pd.DataFrame, reading: Reading) -> Cells:
    if isinstance(source, pd.DataFrame | pd.Series):
        return _from_frame(source.to_frame() if isinstance(source, pd.Series) else source)
    if not isinstance(source, str | Path):
        raise UserError(f"Cannot read a {type(source).__name__}. Give a path or a pandas DataFrame.")
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise UserError(f"Cannot read {suffix} files. Save {path.name} as CSV, Parquet or .xlsx.")
    try:
        limits.check_bytes(path.stat().st_size)
        return _READERS.get(suffix, _read_text)(path, reading)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGED as error:
        raise UserError(f"Cannot read {path}, which is damaged or not what its name says: {error}") from error


def _from_frame(frame: pd.DataFrame) -> Cells:
    index = frame.index
    if isinstance(index, pd.PeriodIndex):
        frame = frame.set_axis(index.to_timestamp())
    elif not isinstance(index, pd.DatetimeIndex) and (index.name is not None or index.dtype.kind != "i"):
        frame = frame.rename_axis([name or "" for name in index.names]).reset_index(allow_duplicates=True)
    limits.check_shape(len(frame), frame.shape[1] - 1)
    names = frame.columns.tolist()
    if isinstance(frame.columns, pd.MultiIndex):
        names = [JOIN.join(str(part) for part in name if part != "") for name in names]
    return Cells(frame, [tidy(name) for name in names])


def _read_text(path: Path, reading: Reading) -> Cells:
    return read_delimited(_as_utf8(path, reading), reading)


def _as_utf8(path: Path, reading: Reading) -> bytes:
    from charset_normalizer import from_bytes

    if path.suffix.lower() == ".gz":
        with gzip.open(path) as stream:
            raw = stream.read(limits.MAX_BYTES + 1)
        limits.check_bytes(len(raw))
    else:
        raw = path.read_bytes()
    given, hint = reading.options.encoding, reading.hints.encoding
    try:
        text = (
            raw.decode(given) if given else from_bytes(raw, cp_isolation=["utf_8", hint] if hint else _ENCODINGS).best()
        )
    except (LookupError, UnicodeError) as error:
        raise UserError(f"Cannot read {path} as {given}: {error}. Correct --encoding.") from error
    if text is None:
        raise UserError(f"{path} is not text in a usual encoding. Save it as UTF-8, or give --encoding.")
    found = None if isinstance(text, str) else text.encoding
    if found == "utf_8":
        return raw.removeprefix(BOM_UTF8)  # spares a copy of the file
    if found == "cp1252":
        reading.notes.append("Read the text as Windows-1252. If names look wrong, give --encoding.")
    return str(text).removeprefix("\ufeff").encode()


def _read_parquet(path: Path, reading: Reading) -> Cells:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns - 1)
        return _from_frame(file.read().to_pandas())


def _read_hdf(path: Path, reading: Reading) -> Cells:
    from sensorcast.reading.hdf import read_frame

    return _from_frame(read_frame(path, reading.options.sheet))


def _read_excel(path: Path, reading: Reading) -> Cells:
    """A sheet goes through the text reader, since it has the same titles, units and totals."""
    from openpyxl import load_workbook

    _check_archive(path)
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and charts, which are not read
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            for sheet in sheets.values():
                sheet.reset_dimensions()  # some writers record them wrongly

            def tables() -> list[str]:
                headers = {name: find_header(list(islice(_rows(sheet), TOP_ROWS))) for name, sheet in sheets.items()}
                found = {name: header for name, header in headers.items() if header}
                return [name for name, header in found.items() if header.dated] or list(found)

            csv.writer(text).writerows(_rows(sheets[_choose("sheet", list(sheets), tables, reading)]))
    return read_delimited(text.getvalue().encode(), reading, ",")


def _rows(sheet: Any) -> Iterable[list[str]]:
    return (["" if cell is None else str(cell) for cell in row] for row in sheet.iter_rows(values_only=True))


def _read_npy(path: Path, reading: Reading) -> Cells:
    return _from_array(np.lib.format.open_memmap(path, mode="r"), reading)


def _read_npz(path: Path, reading: Reading) -> Cells:
    _check_archive(path)
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)

    def tables() -> list[str]:
        numeric = [name for name, array in arrays.items() if array.dtype.kind in "fiuV" and array.ndim]
        return ["data"] if "data" in numeric else numeric

    cells = _from_array(arrays[_choose("array", list(arrays), tables, reading)], reading)
    for array in arrays.values():
        if array.dtype.kind == "M" and array.shape == (len(cells.frame),):
            cells.frame.index = pd.DatetimeIndex(array)
    return cells


def _from_array(array: np.ndarray, reading: Reading) -> Cells:
    if not 1 <= array.ndim <= 3 or not array.size:
        raise UserError(f"The array has the shape {array.shape}. Save it as (time, series).")
    if array.ndim == 3:
        reading.notes.append(f"The array has the shape {array.shape}: time, series, channel. Read the first channel.")
        array = array[:, :, 0]
    limits.check_shape(len(array), array.size // len(array))
    return _from_frame(pd.DataFrame(np.array(array, array.dtype.newbyteorder("="))))


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))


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
        raise UserError(f"No {noun} of the file holds a table of numbers.")
    if len(found) > 1:
        raise UserError(f"More than one {noun} holds a table: {listing(found)}. Choose one with --sheet.")
    if len(names) > 1:
        reading.notes.append(f"Read the {noun} {found[0]!r}.")
    return found[0]


_READERS: dict[str, Callable[[Path, Reading], Cells]] = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm"), _read_excel),
    **dict.fromkeys((".h5", ".hdf", ".hdf5"), _read_hdf),
    ".npy": _read_npy,
    ".npz": _read_npz,
}
