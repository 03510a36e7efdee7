"""Stations in a store: the named sets, a user's large folders, and generated ones."""

from sensorcast.datasets.stations.prepare import open_store
from sensorcast.reading.stations import BOXES, VARIABLES, Selection, read_stations

frame_stations = read_stations

__all__ = ["BOXES", "VARIABLES", "Selection", "frame_stations", "open_store", "read_stations"]
