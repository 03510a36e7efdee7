"""What a user can say about a table. Standard library only, because `--help` lists these fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from sensorcast.errors import unknown

CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": (".", ","),
    "duplicates": ("first", "last", "mean"),
    "resample": ("mean", "sum"),
}
JOINED = ("time_column", "series_column", "station_column", "value_column")  # several columns are joined with +
LISTS = ("known", "past", "static", "missing")


def _option(text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class ReadOptions:
    time_column: str | None = _option("the column of times; join a date and a time column with +, as in Date+Time")
    series_column: str | None = _option("in a long table, the column that names the series; join several with +")
    value_column: str | None = _option("the column of values to forecast; join several with +")
    station_column: str | None = _option("the column that names the station; the value columns are its variables")
    known: tuple[str, ...] = _option("inputs whose values over the horizon are known, such as a weather forecast", ())
    past: tuple[str, ...] = _option("inputs that are known only up to the last reading", ())
    static: tuple[str, ...] = _option("columns that describe a series and never change, such as its kind", ())
    holidays: str | None = _option("the country, or country and region, whose holidays matter, such as DE or AU-VIC")
    graph: str | None = _option("a file that says which series are near each other: a matrix, edges or coordinates")
    start: str | None = _option("for a table with no times, the time of its first row, such as '2024-01-31 08:00'")
    freq: str | None = _option("the step between rows, such as 15s, 5min, h, D, B (business days), W, MS, QS or YS")
    resample: str | None = _option("mean or sum: how to bring rows of any spacing to the step that --freq gives")
    date_format: str | None = _option("how the times are written, in the codes of strftime, such as '%y-%m-%d %H:%M'")
    date_order: str | None = _option("dmy if 01/02/2024 is in February, mdy if it is in January, ymd for 24-02-01")
    timezone: str | None = _option("the zone whose clocks the data follows, such as Europe/Berlin")
    decimal: str | None = _option("the decimal mark, a point or a comma")
    encoding: str | None = _option("the encoding of a text file, such as cp1252")
    sheet: str | None = _option("the sheet of an Excel file, or the key of an HDF or .npz file")
    missing: tuple[str, ...] = _option("values that mark a gap, such as -9999 or 0", ())
    keep_outliers: bool = _option("keep values that look like undeclared markers, such as a lone -9999", False)
    duplicates: str | None = _option("how to settle a repeated time with different values: first, last or mean")

    def __post_init__(self) -> None:
        # JSON gives lists, and Python callers give a bare name, a path or numbers.
        for name in LISTS:
            object.__setattr__(self, name, _as_texts(getattr(self, name)))
        for name in (*JOINED, "graph"):
            object.__setattr__(self, name, "+".join(_as_texts(getattr(self, name))) or None)
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise unknown(name.replace("_", " "), str(getattr(self, name)), choices)


def _as_texts(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(str(one).strip() for one in (given if several else [given]))


NO_OPTIONS = ReadOptions()


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    """Options from the keywords or the JSON in `given`. A misspelt name is refused."""
    names = [one.name for one in fields(ReadOptions)]
    for name in given.keys() - names:
        raise unknown("reading option", name, names)
    return ReadOptions(**given)
