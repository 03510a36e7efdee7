"""The import path by which configs load a data set's adjacency matrix."""

from sensorcast.datasets.adjacency import load_adj

__all__ = ["load_adj"]
