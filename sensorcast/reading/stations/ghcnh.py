"""NOAA's Global Historical Climatology Network hourly, which took over from ISD. It is in our units already."""

import re

import numpy as np

from sensorcast.reading.stations.columns import TIME, TIME_PARTS, Columns, StationFormat, keys_of
from sensorcast.reading.stations.record import Reports

COLUMNS = {
    "TMP": "temperature",
    "DEW": "dew_point_temperature",
    "WND_ANGLE": "wind_direction",
    "WND_RATE": "wind_speed",
    "SLP": "sea_level_pressure",
}
MEASURED = (*COLUMNS.values(), "altimeter")
CALM_OR_VARIABLE = 999

# A digit is the verdict of the source that supplied the value, and its meaning depends on that source.
BAD_DIGITS = "23"
MORE_BAD_DIGITS = {"67": (313, 314, 315, 322, 335, 343, 344, 346), "5": (220, 221, 222, 223, 347, 348)}
# A letter is a failed check, except for these, by which ISD marks a value that was accepted or mended.
ACCEPTED_LETTERS = set("ACIMPRU")


def _passed(columns: Columns, name: str) -> np.ndarray:
    """The column called `name`, with gaps where its quality code is bad."""
    quality = f"{name}_Quality_Code"

    def holds(characters: str) -> np.ndarray:
        return columns.decoded(quality, lambda code: any(character in code for character in characters))

    def failed_a_check(code: str) -> bool:
        return any(character.isalpha() and character not in ACCEPTED_LETTERS for character in code)

    bad = holds(BAD_DIGITS) | columns.decoded(quality, failed_a_check)
    sources = columns.numbers(f"{name}_Source_Code")
    for digits, their_sources in MORE_BAD_DIGITS.items():
        bad |= holds(digits) & np.isin(sources, their_sources)
    return np.where(bad, np.nan, columns.numbers(name))


def _reports(columns: Columns) -> Reports:
    measured = {variable: _passed(columns, name) for variable, name in COLUMNS.items()}
    measured["WND_ANGLE"][measured["WND_ANGLE"] == CALM_OR_VARIABLE] = np.nan
    return columns.reports(columns.times(), measured, altimeter=_passed(columns, "altimeter"))


def _recognises(keys: frozenset[str], expected: bool) -> bool:
    timed = TIME in keys or keys_of(TIME_PARTS) <= keys
    coded = keys & keys_of(f"{name}_Quality_Code" for name in MEASURED)
    return timed and (bool(coded) or (expected and keys_of(COLUMNS.values()) <= keys))


GHCNH = StationFormat(
    name="GHCNh",
    numbers=(*TIME_PARTS, *MEASURED, *(f"{name}_Source_Code" for name in MEASURED)),
    texts=tuple(f"{name}_Quality_Code" for name in MEASURED),
    aliases=("temperature_Source_Station_ID",),
    recognises=_recognises,
    reports=_reports,
    file_name=re.compile(r"GHCNh_([0-9A-Z-]{11})_(por|\d{4})\..*"),
)
