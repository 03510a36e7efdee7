"""What every station format is made of: a map from a sheet's columns to reports."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sensorcast.errors import UserError
from sensorcast.reading.sheet import Sheet
from sensorcast.reading.stations.record import DIRECTION, SPEED, VARIABLES, Place, Reports

STATION = "station"
TIME = "time"
PLACE = ("latitude", "longitude", "elevation")
TIME_PARTS = ("year", "month", "day", "hour", "minute")
SYNONYMS = {
    **dict.fromkeys(("stationid", "site", "siteid", "uniqueid"), STATION),
    **dict.fromkeys(("date", "datetime", "timestamp", "ds", "valid"), TIME),
    "lat": "latitude",
    "lon": "longitude",
    "elev": "elevation",
}
BLANKS = ("M", "-", "null", "None")  # beside the spellings of a gap that any table may have


def column_key(label: object) -> str:
    """What formats call a column with this `label`, whatever its case, spaces and underscores."""
    key = re.sub(r'[\s_"]', "", str(label)).lower()
    return SYNONYMS.get(key, key)


def keys_of(labels: Iterable[object]) -> frozenset[str]:
    """The `column_key` of each of `labels`."""
    return frozenset(map(column_key, labels))


class Columns:
    """The columns of a `sheet` that a format reads, by name. One that the sheet lacks holds only gaps."""

    def __init__(self, sheet: Sheet, wanted: frozenset[str], top: Sequence[str] = ()) -> None:
        self.sheet = sheet
        self.label = sheet.labels[0]  # the file's name, for messages
        self.top = top  # the first lines of the file
        self.positions: dict[str, int] = {}
        for position, name in enumerate(sheet.names):
            key = column_key(name)
            if key in self.positions:
                first = sheet.names[self.positions[key]]
                raise UserError(f"{self.label} has two columns for {first}: {first!r} and {name!r}. Keep one.")
            if key in wanted:
                self.positions[key] = position

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.positions

    def numbers(self, *names: str) -> np.ndarray:
        """(row,) float64, from the first of `names` that the sheet has."""
        for name in names:
            if name in self:
                return self.sheet.numbers(self.positions[column_key(name)], blanks=BLANKS)
        return np.full(self.sheet.rows, np.nan)

    def cells(self, name: str) -> tuple[np.ndarray, list[str]]:
        """The distinct cells of the column called `name`, after each row's place among them."""
        if name not in self:
            return np.zeros(self.sheet.rows, np.intp), [""]
        return self.sheet.text(self.positions[column_key(name)])

    def decoded(self, name: str, decode: Callable[[str], Any], form: str = "") -> np.ndarray:
        """(..., row): what `decode` makes of each cell of a column. It raises ValueError for one not in `form`."""
        codes, distinct = self.cells(name)
        meanings = []
        for code, cell in enumerate(distinct):
            try:
                meanings.append(decode(cell))
            except ValueError as error:
                where = self.sheet.place(int(np.argmax(codes == code)))
                raise UserError(f"{where}: {name} is {cell!r}, which is not {form}. Correct it.") from error
        return np.array(meanings).T.take(codes, axis=-1)

    def times(self) -> np.ndarray:
        """(row,) datetime64[s], from the column of times, or else from those of the year, month, day and hour."""
        if TIME in self:
            return self.sheet.times(self.positions[TIME])
        return self.joined_times(np.stack([self.numbers(part) for part in TIME_PARTS if part in self]))

    def joined_times(self, parts: np.ndarray) -> np.ndarray:
        """(row,) datetime64[s] from (part, row) numbers: year, month, day, hour and perhaps minute."""
        year, month, day, hour, *minutes = np.nan_to_num(parts, nan=-1).astype(np.int64)
        minute = minutes[0] if minutes else np.zeros_like(hour)
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
        real_date = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
        real_time = (hour >= 0) & (hour < 24) & (minute >= 0) & (minute < 60)
        if not np.all(real_date & real_time):
            row = int(np.argmin(real_date & real_time))
            written = " ".join(f"{part:g}" for part in parts[:, row])
            raise UserError(f"{self.sheet.place(row)}: there is no time {written}. Correct it.")
        return (days + (60 * hour + minute).astype("timedelta64[m]")).astype("datetime64[s]")

    def reports(
        self,
        times: np.ndarray,
        measured: dict[str, np.ndarray],
        altimeter: np.ndarray | None = None,
        hourly: bool = False,
    ) -> Reports:
        """Observations at `times`, from each variable's `measured` values in our units."""
        values = np.stack([measured[name] for name in VARIABLES]).astype(np.float32)
        no_direction = (values[SPEED] == 0) | (values[DIRECTION] == 0)  # a calm has none, and north is 360
        values[DIRECTION, no_direction] = np.nan
        return Reports(times, values, ~np.isnan(values), self.sheet.place, hourly, altimeter)


@dataclass(frozen=True, kw_only=True)
class StationFormat:
    """One way of writing weather stations' readings."""

    name: str
    numbers: tuple[str, ...] = ()  # the columns of numbers that it reads, beside the time and the place
    texts: tuple[str, ...] = ()  # the columns of codes that it reads, beside the station
    aliases: tuple[str, ...] = ()  # the columns that hold other ids of the station
    recognises: Callable[[frozenset[str], bool], bool]  # from a header's keys, and whether stations are expected
    reports: Callable[[Columns], Reports]
    file_name: re.Pattern[str] | None = None  # of a file that holds one station, with its id as the first group

    @property
    def text_keys(self) -> frozenset[str]:
        return keys_of((STATION, *self.texts, *self.aliases))

    @property
    def keys(self) -> frozenset[str]:
        return self.text_keys | keys_of((TIME, *PLACE, *self.numbers))


def first_place(coordinates: list[np.ndarray | None], rows: np.ndarray) -> Place:
    """The first latitude, longitude and elevation at `rows` of the columns `coordinates`; NaN where there is none."""

    def first(column: np.ndarray | None) -> float:
        if column is None:
            return np.nan
        row = rows[0] if np.isfinite(column[rows[0]]) else rows[np.isfinite(column[rows]).argmax()]
        return float(column[row])

    latitude, longitude, elevation = map(first, coordinates)
    return latitude, longitude, elevation
