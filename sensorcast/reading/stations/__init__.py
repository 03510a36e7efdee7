"""Hourly weather stations, from the files that agencies publish or a table of one's own to a panel."""

from sensorcast.reading.stations.identity import KnownStations
from sensorcast.reading.stations.reading import find_stations, read_stations
from sensorcast.reading.stations.record import VARIABLES
from sensorcast.reading.stations.selection import BOXES, EVERY_STATION, Selection
from sensorcast.reading.stations.weather5k import long_frame

__all__ = [
    "BOXES",
    "EVERY_STATION",
    "VARIABLES",
    "KnownStations",
    "Selection",
    "find_stations",
    "long_frame",
    "read_stations",
]
