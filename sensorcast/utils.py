"""Mirrors `basicts.utils` of the STID release, for its configs."""

from sensorcast.data.catalogue import get_regular_settings
from sensorcast.data.graphs import load_adj

__all__ = ["get_regular_settings", "load_adj"]
