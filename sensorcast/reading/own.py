"""A user's own data, whether a table or weather stations."""

import hashlib
from pathlib import Path

import pandas as pd

from sensorcast.data.panel import Panel
from sensorcast.datasets import stations
from sensorcast.datasets.catalogue import data_dir
from sensorcast.datasets.stations.frame import file_stations
from sensorcast.datasets.stations.selection import EVERY_STATION, Selection
from sensorcast.errors import UserError

STORE_FROM_BYTES = 2**28  # a larger folder of stations is streamed into a store under the data folder


def require_no_selection(name: str, selection: Selection) -> None:
    if selection != EVERY_STATION:
        raise UserError(f"{name} is one table, so DATASET.PARAM.stations, count and box do not apply. Remove them.")


def own_stations(source: Path | pd.DataFrame, selection: Selection = EVERY_STATION) -> Panel | None:
    """The stations in `source`, or None if it is some other table."""
    if not isinstance(source, Path):
        found = stations.frame_stations(source) if stations.is_station_frame(source) else None
    elif (found := file_stations(source)) is None and stations.is_station_source(source):
        size = sum(file.stat().st_size for file in (source, *source.rglob("*")) if file.is_file())
        key = hashlib.sha256(bytes(source.resolve()) + selection.key.encode()).hexdigest()[:12]
        store = data_dir() / f"stations-{key}" if size > STORE_FROM_BYTES else None
        return stations.read_stations(source, selection, store)
    if found is not None:
        require_no_selection(found.name, selection)
    return found
