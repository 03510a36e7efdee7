"""Telling which format a file or a frame is in, and reading it into each station's reports."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_datetime64_any_dtype, is_integer_dtype

from sensorcast.errors import UserError
from sensorcast.reading.delimited import NameTest, read_delimited
from sensorcast.reading.finding import DataFile
from sensorcast.reading.formats import parquet_names, read_parquet
from sensorcast.reading.header import NoTableError
from sensorcast.reading.known_formats import read_plain, read_plain_integers, whole_rows, without_options
from sensorcast.reading.names import name_key
from sensorcast.reading.options import ReadOptions
from sensorcast.reading.sheet import Sheet, from_frame
from sensorcast.reading.stations.asos import ASOS
from sensorcast.reading.stations.columns import (
    BLANKS,
    PLACE,
    STATION,
    TIME,
    Columns,
    StationFormat,
    column_key,
    first_place,
    keys_of,
)
from sensorcast.reading.stations.files import HEAD_BYTES, first_lines, is_parquet, name_of, read_whole, stem
from sensorcast.reading.stations.ghcnh import GHCNH
from sensorcast.reading.stations.isd import ISD_CSV, ISD_LITE
from sensorcast.reading.stations.meteostat import METEOSTAT
from sensorcast.reading.stations.record import Place, Reports
from sensorcast.reading.stations.unsupported import refuse_unsupported
from sensorcast.reading.stations.weather5k import OWN_KEYS, VARIABLE_KEYS, WEATHER_5K, warn_of_unread

WITH_HEADERS = (GHCNH, ISD_CSV, ASOS, METEOSTAT, WEATHER_5K)  # ISD's CSV shares names with WEATHER-5K, so it is first
MEASURED_KEYS = frozenset().union(*(keys_of((*form.numbers, *form.texts)) for form in WITH_HEADERS))
ALIAS_ROWS = 50  # a station's other ids are sought in so many of its first and its last rows
NAMELESS = "station"  # the id of a frame's station, if no column names it
READING = ReadOptions(missing=BLANKS)


@dataclass(frozen=True)
class FormatFile:
    """A file whose format is known."""

    file: DataFile
    format: StationFormat
    station: str | None  # None if only its rows say which stations it holds
    header: tuple[str, ...] = ()  # if it was read to tell the format

    def read(self) -> dict[str, Reports]:
        """The reports of each station in the file."""
        label = self.file.label
        top = first_lines(self.file)
        if self.format is ISD_LITE:
            refuse_unsupported(label, top[:1], expected=True)
        with without_options(label):
            try:
                sheet, place = self._load(top)
            except NoTableError:
                return {}
            columns = Columns(whole_rows(sheet), self.format.keys, top)
            found = _by_station(columns, self.format, stem(name_of(self.file)))
        if self.station is None or not found:
            return found
        if len(found) > 1:
            raise UserError(f"{label} is named for one station, and holds several. Rename it, or move it elsewhere.")
        (reports,) = found.values()
        return {self.station: replace(reports, place=place or reports.place)}

    def _load(self, top: list[str]) -> tuple[Sheet, Place | None]:
        """The columns that the format reads, and the station's place if it is not among them."""
        data = read_whole(self.file)
        label = self.file.label
        if self.format is ISD_LITE:
            return read_plain_integers(data, label) or read_delimited(data, label, header=False, delimiter=" "), None
        wanted = _named_among(self.format.keys)
        if is_parquet(self.file):
            return _with_usual_names(read_parquet(data, label, wanted)), None
        if plain := self._load_plain(data, top[0] if top else ""):
            return plain
        is_text = _named_among(self.format.text_keys)
        return read_delimited(data, label, options=READING, wanted=wanted, text=is_text), None

    def _load_plain(self, data: bytes, header: str) -> tuple[Sheet, Place | None] | None:
        delimiter = "|" if "|" in header else ","
        names = [name.strip('"') for name in header.split(delimiter)]
        keys = [column_key(name) for name in names]
        if len(set(names)) < len(names) or not self.format.recognises(frozenset(keys), True):
            return None
        # One station's place is the same in every row, and parsing them all would add a fifth to the time.
        place = _first_rows_place(data, delimiter, keys) if STATION not in keys else None
        by_key = dict.fromkeys(self.format.keys - set(PLACE if place else ()), pa.float64())
        by_key |= dict.fromkeys(self.format.text_keys, pa.dictionary(pa.int32(), pa.string()))
        by_key[TIME] = pa.timestamp("s")
        types = {name: by_key[key] for name, key in zip(names, keys, strict=True) if key in by_key}
        sheet = read_plain(data, self.file.label, delimiter, types, BLANKS)
        return (sheet, place) if sheet else None


def _first_rows_place(data: bytes, delimiter: str, keys: list[str]) -> Place | None:
    """None unless the first row gives all that the columns `keys` have of a place."""
    try:
        cells = dict(zip(keys, data[:HEAD_BYTES].splitlines()[1].split(delimiter.encode()), strict=True))
        given = {name: float(cells[name]) for name in PLACE if name in cells}
    except (ValueError, IndexError):
        return None
    latitude, longitude, elevation = (given.get(name, np.nan) for name in PLACE)
    return (latitude, longitude, elevation) if np.isfinite(list(given.values())).all() else None


def recognise(file: DataFile, expected: bool) -> FormatFile | None:
    """`file` with its format, or None if it holds no stations. If stations are `expected`, less proof is needed."""
    if named := _named_station(file, ISD_LITE):
        return FormatFile(file, ISD_LITE, named)
    lines = [] if is_parquet(file) else first_lines(file)
    if is_parquet(file):
        with file.open() as stream:
            headers = [parquet_names(stream, file.label)]
    else:
        # A line that begins with a digit is data.
        headers = [re.split(r"[,;\t|]", line) for line in lines if not line.lstrip('"')[:1].isdigit()]
    for names in headers:
        keys = keys_of(names)
        if form := _format_of(keys, expected):
            if form is WEATHER_5K and not keys <= OWN_KEYS and not keys >= VARIABLE_KEYS:
                # Other formats have some of its names, in other units.
                refuse_unsupported(file.label, lines, expected=True)
            station = _named_station(file, form) or (None if STATION in keys else stem(name_of(file)))
            return FormatFile(file, form, station, tuple(names))
    return None


def frame_reports(frame: pd.DataFrame, expected: bool) -> tuple[StationFormat, dict[str, Reports], bool] | None:
    """The format of `frame`, each station's reports, and whether their ids are whole numbers. None for other tables.

    If stations are `expected`, less proof is needed, and a frame with no column of stations is one station.
    """
    if not keys_of(frame.columns) & MEASURED_KEYS:  # spares most tables a conversion
        return None
    sheet = _with_usual_names(from_frame(frame))
    keys = keys_of(sheet.names)
    form = _format_of(keys, expected)
    if form is None or (form is WEATHER_5K and STATION not in keys and not expected):
        return None
    if not sheet.rows:
        raise UserError("The DataFrame has no rows.")
    if form is WEATHER_5K:
        warn_of_unread("the DataFrame", sheet.names)
    columns = Columns(whole_rows(sheet), form.keys)
    numbered = STATION in columns and is_integer_dtype(sheet.column(columns.positions[STATION]))
    with without_options(columns.label):
        return form, _by_station(columns, form, NAMELESS), numbered


def _named_among(keys: frozenset[str]) -> NameTest:
    return lambda name: column_key(name) in keys


def _format_of(keys: frozenset[str], expected: bool) -> StationFormat | None:
    return next((form for form in WITH_HEADERS if form.recognises(keys, expected)), None)


def _named_station(file: DataFile, form: StationFormat) -> str | None:
    match = form.file_name.fullmatch(name_of(file)) if form.file_name else None
    return match[1] if match else None


def _with_usual_names(sheet: Sheet) -> Sheet:
    """Where no label says which column is meant, a plain "id" and the only column of times will do."""
    keys = [column_key(name) for name in sheet.names]
    names = list(sheet.names)
    if STATION not in keys and "id" in keys:
        names[keys.index("id")] = STATION
    timed = [position for position, kind in enumerate(sheet.frame.dtypes) if is_datetime64_any_dtype(kind)]
    if TIME not in keys and isinstance(sheet.frame.index, pd.DatetimeIndex):
        return replace(sheet, names=names).with_column(TIME, sheet.frame.index)
    if TIME not in keys and len(timed) == 1:
        names[timed[0]] = TIME
    return replace(sheet, names=names)


def _by_station(columns: Columns, form: StationFormat, otherwise: str) -> dict[str, Reports]:
    """The reports of each station in `columns`. If no column names them, they are one station, called `otherwise`."""
    if not columns.sheet.rows:
        return {}
    reports = form.reports(columns)
    coordinates = [columns.numbers(name) if name in columns else None for name in PLACE]
    alias_columns = [columns.cells(name) for name in form.aliases]
    timed = ~np.isnat(reports.times)
    all_timed = timed.all()
    found = {}
    for station, rows in _rows_by_station(columns, form, otherwise).items():
        if not all_timed:
            rows = rows[timed[rows]]
        if len(rows):
            ends = np.concatenate([rows[:ALIAS_ROWS], rows[-ALIAS_ROWS:]])
            aliases = frozenset(distinct[code] for codes, distinct in alias_columns for code in codes[ends])
            own = reports if len(rows) == len(timed) else reports.take(rows)
            place = first_place(coordinates, rows)
            found[station] = replace(own, place=place, aliases=aliases)
    return found


def _rows_by_station(columns: Columns, form: StationFormat, otherwise: str) -> dict[str, np.ndarray]:
    if STATION not in columns:
        return {otherwise: np.arange(columns.sheet.rows)}
    codes, cells = columns.cells(STATION)
    if form is not WEATHER_5K:  # agencies' ids are in capitals
        cells = [name_key(cell).upper() for cell in cells]
    ids, places = np.unique(cells, return_inverse=True)  # cells that differed only in spaces are one station
    stations = places[codes]
    order = np.argsort(stations, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(stations, minlength=len(ids)))[:-1])
    members = {station: rows for station, rows in zip(ids.tolist(), groups, strict=True) if len(rows)}
    if "" in members:
        raise UserError(f"{columns.sheet.place(members[''][0])}: the station is blank. Correct or remove that row.")
    return members
