"""Meteostat's hourly files, in which models' forecasts lie among the observations."""

import re

import numpy as np

from sensorcast.reading.stations.columns import TIME, TIME_PARTS, Columns, StationFormat, keys_of
from sensorcast.reading.stations.record import Reports

MEASURED = ("temp", "dwpt", "rhum", "wdir", "wspd", "pres")
SOURCES = tuple(f"{name}_source" for name in MEASURED)
MODEL = re.compile(r"mosmix|forecast|model")
KILOMETRE_PER_HOUR = 1 / 3.6  # in m/s
# The Magnus formula's constants over water, from Alduchov and Eskridge (1996).
MAGNUS_SLOPE = 17.625
MAGNUS_CELSIUS = 243.04


def dew_point(celsius: np.ndarray, humidity: np.ndarray) -> np.ndarray:
    """The dew point in °C, from the temperature in `celsius` and the relative `humidity` in percent."""
    saturation = np.where((humidity > 0) & (humidity <= 100), humidity / 100, np.nan)
    with np.errstate(all="ignore"):  # an impossible temperature is reported with the others that are out of range
        exponent = np.log(saturation) + MAGNUS_SLOPE * celsius / (MAGNUS_CELSIUS + celsius)
        return MAGNUS_CELSIUS * exponent / (MAGNUS_SLOPE - exponent)


def _reports(columns: Columns) -> Reports:
    def observations(name: str) -> np.ndarray:
        modelled = columns.decoded(f"{name}_source", lambda source: MODEL.search(source.lower()) is not None)
        return np.where(modelled, np.nan, columns.numbers(name))

    temperature = observations("temp")
    measured = {
        "TMP": temperature,
        "DEW": observations("dwpt") if "dwpt" in columns else dew_point(temperature, observations("rhum")),
        "WND_ANGLE": observations("wdir"),
        "WND_RATE": observations("wspd") * KILOMETRE_PER_HOUR,
        "SLP": observations("pres"),
    }
    return columns.reports(columns.times(), measured)


def _recognises(keys: frozenset[str], expected: bool) -> bool:
    """What Meteostat's Python library gives has no sources, and is an ordinary table unless stations are expected."""
    bulk_file = {"year", "month", "day", "hour"} <= keys and bool(keys & keys_of(SOURCES))
    from_library = TIME in keys and {"temp", "wdir", "wspd", "pres"} <= keys
    return bulk_file or (expected and from_library)


METEOSTAT = StationFormat(
    name="Meteostat", numbers=(*TIME_PARTS, *MEASURED), texts=SOURCES, recognises=_recognises, reports=_reports
)
