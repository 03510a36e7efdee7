"""Stations in a store: the named sets, a user's large folders, and generated ones."""

from sensorcast.datasets.stations.prepare import open_store

__all__ = ["open_store"]
