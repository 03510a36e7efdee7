"""Airports' reports as the Iowa Environmental Mesonet serves them."""

import re

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.stations.columns import STATION, TIME, Columns, StationFormat
from sensorcast.reading.stations.record import Reports

MEASURED = ("tmpf", "tmpc", "dwpf", "dwpc", "drct", "sknt", "sped", "mslp", "alti")
OTHER_COLUMNS = re.compile(
    r"|relh|p01[im]|vsby|gust(mph)?|sky[cl]\d|wxcodes|presentwx|iceaccretion\dhr|peakwind\w+|feel|metar|snowdepth"
)
KNOT = 1852 / 3600  # in m/s
MILES_PER_NAUTICAL_MILE = 1.15  # as the service rounds it when it gives `sped`
INCH_OF_MERCURY = 33.8639  # in hPa
ZONE_LINE = re.compile(r"#DEBUG: Time Zone\s*->\s*([\w/+-]+)")


def _celsius(columns: Columns, fahrenheit: str, celsius: str) -> np.ndarray:
    return (columns.numbers(fahrenheit) - 32) * 5 / 9 if fahrenheit in columns else columns.numbers(celsius)


def _utc_times(columns: Columns) -> np.ndarray:
    """A local time that came twice, as the clocks went back, is NaT."""
    zone = ZONE_LINE.search("\n".join(columns.top))
    if zone is None:
        return columns.times()
    times = pd.DatetimeIndex(columns.times())
    try:
        local = times.tz_localize(zone[1], ambiguous="NaT", nonexistent="NaT")
    except (LookupError, ValueError) as error:
        raise UserError(f"{columns.label} names an unknown time zone, {zone[1]!r}. Download it in UTC.") from error
    return local.tz_convert(None).to_numpy().astype("datetime64[s]")


def _reports(columns: Columns) -> Reports:
    knots = columns.numbers("sknt") if "sknt" in columns else columns.numbers("sped") / MILES_PER_NAUTICAL_MILE
    measured = {
        "TMP": _celsius(columns, "tmpf", "tmpc"),
        "DEW": _celsius(columns, "dwpf", "dwpc"),
        "WND_ANGLE": columns.numbers("drct"),
        "WND_RATE": knots * KNOT,
        "SLP": columns.numbers("mslp"),
    }
    return columns.reports(_utc_times(columns), measured, altimeter=columns.numbers("alti") * INCH_OF_MERCURY)


def _recognises(keys: frozenset[str], expected: bool) -> bool:
    """A table that has other columns too, such as a load beside the weather, is an ordinary one."""
    only_iowas = all(OTHER_COLUMNS.fullmatch(key) for key in keys - ASOS.keys)
    return {STATION, TIME} <= keys and bool(keys & set(MEASURED)) and (only_iowas or expected)


ASOS = StationFormat(name="Iowa ASOS", numbers=MEASURED, recognises=_recognises, reports=_reports)
