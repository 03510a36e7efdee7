"""Hourly weather stations, from WEATHER-5K or ISD-Lite files or a DataFrame to a year-folded `Panel`."""

from sensorcast.datasets.stations.frame import frame_stations, is_station_frame
from sensorcast.datasets.stations.prepare import read_stations
from sensorcast.datasets.stations.record import VARIABLES
from sensorcast.datasets.stations.selection import BOXES, Selection
from sensorcast.datasets.stations.sets import OFFICIAL_SCALING, STATION_SETS, open_stations, prepare_stations
from sensorcast.datasets.stations.sources import is_station_source
from sensorcast.datasets.stations.store import open_store

__all__ = [
    "BOXES",
    "OFFICIAL_SCALING",
    "STATION_SETS",
    "VARIABLES",
    "Selection",
    "frame_stations",
    "is_station_frame",
    "is_station_source",
    "open_stations",
    "open_store",
    "prepare_stations",
    "read_stations",
]
