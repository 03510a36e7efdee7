"""Formats of weather data that are not read as stations, so that a message can name them."""

import re
from dataclasses import dataclass

from sensorcast.errors import UserError

SUPPORTED = "GHCNh, ISD's CSV, ISD-Lite, Iowa ASOS, Meteostat's hourly files or WEATHER-5K's layout"


@dataclass(frozen=True)
class OtherFormat:
    name: str
    line: str  # a pattern that one of a file's first lines begins with
    mend: str
    is_table: bool = True  # it can be forecast as an ordinary table, so it is refused only where stations are expected


GHCNH_INSTEAD = "Download the same stations from NOAA as GHCNh."
OTHER_FORMATS = [
    OtherFormat("ISD's fixed-width format", r"\d{4}[0-9A-Z]{6}\d{5}(19|20)\d{10}.[-+]\d{5}", GHCNH_INSTEAD, False),
    OtherFormat("NOAA's Local Climatological Data", r".*\bHourlyDryBulbTemperature\b", GHCNH_INSTEAD, False),
    OtherFormat("NOAA's Global Summary of the Day", r".*\bDEWP\b.*\bFRSHTT\b", GHCNH_INSTEAD),
    OtherFormat("GHCN-Daily", r'"?STATION\b.*\bDATE\b.*\b(TMAX|PRCP)\b', GHCNH_INSTEAD),
    OtherFormat("GHCN-Daily", r"[A-Z]{2}[0-9A-Z]{9}(\d{6}|,\d{8},)(TMAX|TMIN|TAVG|PRCP)", GHCNH_INSTEAD, False),
    OtherFormat(
        "raw METAR",
        r"[\d/: ]*(METAR |SPECI )?[A-Z][0-9A-Z]{3} \d{6}Z ",
        "Download the same reports, decoded, from the Iowa Environmental Mesonet.",
        is_table=False,
    ),
    OtherFormat(
        "Iowa's one-minute ASOS", r"station.station_name.valid\(", "Download its hourly ASOS and METAR archive."
    ),
    OtherFormat(
        "Meteostat's old format with no header",
        r"\d{4}-\d\d-\d\d,\d\d(,-?[\d.]*){11}$",
        "It does not tell forecasts from observations. Download the current hourly file.",
    ),
    OtherFormat("Meteostat's daily format", r"year.month.day.temp.temp_source", "Download the hourly file."),
    OtherFormat("KNMI's format", r"#? *STN, *YYYYMMDD", "Download the same stations from Meteostat."),
    OtherFormat("DWD's format", r"STATIONS_ID; *MESS_DATUM", "Download the same stations from Meteostat."),
]


def refuse_unsupported(label: str, lines: list[str], expected: bool) -> None:
    """Name the format of the file called `label`, if its first `lines` show one that is not read as stations.

    One that makes an ordinary table passes, unless stations are `expected`.
    """
    for other in OTHER_FORMATS:
        if (expected or not other.is_table) and any(re.match(other.line, line) for line in lines):
            raise UserError(
                f"{label} is in {other.name}, which is not supported for weather stations. {other.mend} "
                f"The supported formats are {SUPPORTED}."
            )
