"""WEATHER-5K's columns. They are also the layout for a table of one's own, and need no conversion."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sensorcast.data.panel import Panel
from sensorcast.data.statistics import PERCENTILES
from sensorcast.errors import UserError
from sensorcast.reading.finding import DataFile
from sensorcast.reading.names import listing
from sensorcast.reading.stations.columns import PLACE, STATION, TIME, Columns, StationFormat, column_key, keys_of
from sensorcast.reading.stations.files import read_whole, stem
from sensorcast.reading.stations.record import VARIABLES, Reports

log = logging.getLogger("sensorcast")

STATION_FOLDER = "global_weather_stations"
PLACES_FILE = "meta_info.json"
THRESHOLDS_FILE = "percentile.json"
IN_STATION_FOLDER = re.compile(rf"(^|[/\\]){STATION_FOLDER}[/\\][^/\\]+\.csv(\.gz)?$", re.IGNORECASE)
VARIABLE_KEYS = keys_of(VARIABLES)
OWN_KEYS = VARIABLE_KEYS | keys_of((STATION, TIME, *PLACE, "MASK", "TIME_DIFF", ""))
FLAGS = {"1": True, "1.": True, "1.0": True, "TRUE": True, "0": False, "0.": False, "0.0": False, "FALSE": False}
MOST_VARIABLES = 3


def _recognises(keys: frozenset[str], expected: bool) -> bool:
    """A table with only some of the variables may be any table, unless its other columns say that it is stations."""
    found = len(keys & VARIABLE_KEYS)
    if TIME not in keys or not found:
        return False
    only_stations = STATION in keys and keys <= OWN_KEYS and found >= MOST_VARIABLES
    return expected or only_stations or found == len(VARIABLES)


def warn_of_unread(label: str, names: Sequence[str]) -> None:
    """Say which of the columns `names`, of the table called `label`, this layout has no place for."""
    if unread := [name for name in names if column_key(name) not in OWN_KEYS and not name.startswith("__index")]:
        log.warning("Left out of %s: %s. To use such columns, give --station-column.", label, listing(unread))


def _reports(columns: Columns) -> Reports:
    if not any(name in columns for name in VARIABLES) or TIME not in columns:
        raise UserError(f"{columns.label}: the header must name DATE, and some of {', '.join(VARIABLES)}.")
    values = np.empty((len(VARIABLES), columns.sheet.rows), np.float32)
    with np.errstate(over="ignore"):  # a huge number is caught with the others that are out of range
        for row, name in zip(values, VARIABLES, strict=True):
            row[:] = columns.numbers(name)
    observed = np.ones(values.shape, bool)
    if "MASK" in columns:
        observed = columns.decoded("MASK", _flags, "five flags like [1 1 0 1 1]")
    return Reports(columns.times(), values, observed, columns.sheet.place, hourly=True)


def _flags(cell: str) -> list[bool]:
    words = re.findall(r"[^\s,;\[\]()]+", cell.upper())
    if len(words) != len(VARIABLES) or not set(words) <= set(FLAGS):
        raise ValueError(cell)
    return [FLAGS[word] for word in words]


WEATHER_5K = StationFormat(
    name="WEATHER-5K", numbers=tuple(VARIABLES), texts=("MASK",), recognises=_recognises, reports=_reports
)


def long_frame(panel: Panel) -> pd.DataFrame:
    """The weather stations of `panel` as one long table, which reads back as them."""
    parts = []
    for site, station in enumerate(panel.schema.sites):
        values, observed = panel.block(site)
        columns = dict(zip(panel.series, np.where(observed, values, np.nan).T, strict=True))
        place = dict(zip(map(str.upper, PLACE), panel.coordinates[site], strict=True))
        parts.append(pd.DataFrame({"STATION": station, "DATE": panel.times, **columns, **place}))
    return pd.concat(parts, ignore_index=True)


def listed_places(file: DataFile | None) -> dict[str, np.ndarray]:
    """Each station's latitude, longitude and elevation, from the `file` meta_info.json."""

    def place(entry: dict[str, Any]) -> np.ndarray:
        fields = {name.lower(): value for name, value in entry.items()}
        return np.array([fields.get(name) for name in PLACE], float)

    return _by_station(file, place)


def listed_thresholds(file: DataFile | None) -> dict[str, np.ndarray]:
    """Each station's (variable, PERCENTILES) thresholds, from the `file` percentile.json."""
    return _by_station(file, lambda entry: np.array(entry, np.float32).reshape(len(VARIABLES), len(PERCENTILES)))


def _by_station(file: DataFile | None, convert: Callable[[Any], np.ndarray]) -> dict[str, np.ndarray]:
    if file is None:
        return {}
    data = read_whole(file)
    try:
        return {stem(name): convert(entry) for name, entry in json.loads(data).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{file.label} is not as WEATHER-5K writes it: {error}. Replace or remove it.") from error
