"""Mirrors `basicts.utils` of the STID release, for its configs."""

from sensorcast.datasets.adjacency import load_adj
from sensorcast.datasets.catalogue import get_regular_settings

__all__ = ["get_regular_settings", "load_adj"]
