"""NOAA's Integrated Surface Database, which ended in August 2025: ISD-Lite, and the global-hourly CSV."""

import re

import numpy as np

from sensorcast.errors import UserError
from sensorcast.reading.stations.columns import TIME, Columns, StationFormat
from sensorcast.reading.stations.record import Reports

TENTHS = 10
LITE_COLUMNS = 12
LITE_MISSING = -9999
BAD_QUALITIES = set("2367")  # suspect or erroneous, from either of NOAA's two rounds of checks
CALM = "C"


def _lite_reports(columns: Columns) -> Reports:
    sheet = columns.sheet
    if len(sheet.names) != LITE_COLUMNS:
        raise UserError(
            f"{columns.label} is named as an ISD-Lite file, but its rows have {len(sheet.names)} cells and not "
            f"{LITE_COLUMNS}. Fetch it again from NOAA, or rename it."
        )
    cells = sheet.matrix(list(range(LITE_COLUMNS))).T
    if np.isnan(cells).any():  # the columns go by position, so one that is left out would shift the others
        row = int(np.isnan(cells).any(axis=0).argmax())
        raise UserError(f"{sheet.place(row)} is not an ISD-Lite row of {LITE_COLUMNS} whole numbers. Correct it.")
    temperature, dew_point, pressure, direction, speed = np.where(cells == LITE_MISSING, np.nan, cells)[4:9]
    measured = {
        "TMP": temperature / TENTHS,
        "DEW": dew_point / TENTHS,
        "WND_ANGLE": direction,
        "WND_RATE": speed / TENTHS,
        "SLP": pressure / TENTHS,
    }
    return columns.reports(columns.joined_times(cells[:4]), measured, hourly=True)


ISD_LITE = StationFormat(
    name="ISD-Lite",
    recognises=lambda keys, expected: False,  # it has no header
    reports=_lite_reports,
    file_name=re.compile(r"([0-9A-Z]{6}-\d{5})-\d{4}(\.txt)?(\.gz)?", re.IGNORECASE),
)


def _checked(number: str, quality: str, missing: int) -> float:
    value = int(number)
    return np.nan if abs(value) == missing or quality.strip() in BAD_QUALITIES else value


def _tenths(cell: str, missing: int) -> float:
    """A group that begins with a number in tenths and its quality, such as `+0370,1`."""
    if not cell:
        return np.nan
    number, quality, *_ = cell.split(",")
    return _checked(number, quality, missing) / TENTHS


def _wind(cell: str) -> tuple[float, float]:
    """The direction and the speed in a group such as `100,1,N,0010,1`."""
    if not cell:
        return np.nan, np.nan
    direction, direction_quality, kind, speed, speed_quality = cell.split(",")
    if kind == CALM and int(speed) == 9999:
        speed = "0"
    return _checked(direction, direction_quality, missing=999), _checked(speed, speed_quality, missing=9999) / TENTHS


def _csv_reports(columns: Columns) -> Reports:
    def tenths(name: str, missing: int) -> np.ndarray:
        return columns.decoded(name, lambda cell: _tenths(cell, missing), "tenths and a quality code like +0370,1")

    direction, speed = columns.decoded("WND", _wind, "a wind group like 100,1,N,0010,1")
    measured = {
        "TMP": tenths("TMP", missing=9999),
        "DEW": tenths("DEW", missing=9999),
        "WND_ANGLE": direction,
        "WND_RATE": speed,
        "SLP": tenths("SLP", missing=99999),
    }
    return columns.reports(columns.times(), measured, altimeter=tenths("MA1", missing=99999))


def _is_csv(keys: frozenset[str], expected: bool) -> bool:
    is_noaas = {"reporttype", "source"} <= keys or (expected and "wnd" in keys)
    return TIME in keys and is_noaas and bool(keys & {"tmp", "dew", "slp", "wnd"})


ISD_CSV = StationFormat(
    name="ISD's CSV",
    texts=("WND", "TMP", "DEW", "SLP", "MA1"),
    aliases=("CALL_SIGN", "REM"),
    recognises=_is_csv,
    reports=_csv_reports,
    file_name=re.compile(r"([0-9A-Z]\d{10})\.csv(\.gz)?"),
)
