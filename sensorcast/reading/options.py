"""What a user can say about a table. Standard library only, because `--help` lists these fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from sensorcast.errors import unknown

CHOICES = {"date_order": ("dmy", "mdy"), "decimal": (".", ","), "duplicates": ("first", "last", "mean")}


def _option(text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class ReadOptions:
    time_column: str | None = _option("the column of times; join a date and a time column with +, as in Date+Time")
    series_column: str | None = _option("in a long table, the column that names the series; join several with +")
    value_column: str | None = _option("the column of values to forecast; join several with +")
    start: str | None = _option("for a table with no times, the time of its first row, such as '2024-01-31 08:00'")
    freq: str | None = _option("the step between rows, such as 5min, h, D, B (business days), W, MS or ME (months)")
    date_order: str | None = _option("dmy if 01/02/2024 is in February, mdy if it is in January")
    timezone: str | None = _option("the zone whose clocks the data follows, such as Europe/Berlin")
    decimal: str | None = _option("the decimal mark, a point or a comma")
    encoding: str | None = _option("the encoding of a text file, such as cp1252")
    sheet: str | None = _option("the sheet of an Excel file, or the key of an HDF or .npz file")
    missing: tuple[str, ...] = _option("values that mark a gap, such as -9999 or 0", ())
    keep_outliers: bool = _option("keep values that look like undeclared markers, such as a lone -9999", False)
    duplicates: str | None = _option("how to settle a repeated time with different values: first, last or mean")

    def __post_init__(self) -> None:
        # JSON gives a list, and Python callers give a bare marker or numbers.
        markers = [self.missing] if isinstance(self.missing, str | int | float) else self.missing or ()
        object.__setattr__(self, "missing", tuple(str(marker).strip() for marker in markers))
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise unknown(name.replace("_", " "), str(getattr(self, name)), choices)


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    names = [one.name for one in fields(ReadOptions)]
    for name in given.keys() - names:
        raise unknown("reading option", name, names)
    return ReadOptions(**given)
