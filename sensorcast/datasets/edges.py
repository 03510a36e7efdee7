"""A set's graph, from a list of edges or a finished matrix."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from sensorcast.datasets.catalogue import SensorSet
from sensorcast.datasets.raw_files import RawFiles
from sensorcast.datasets.text import read_text_table
from sensorcast.errors import UserError
from sensorcast.reading.pickles import read_pickle

log = logging.getLogger("sensorcast")

WEAKEST_WEIGHT = 0.1  # DCRNN's cut


def read_graph(entry: SensorSet, sources: RawFiles, series: list[str]) -> tuple[np.ndarray | None, list[str]]:
    """The (series, series) weights, if there are any, and the series' names, which a list of ids replaces."""
    if sources.ids:
        series = _read_ids(sources.ids, len(series))
    if sources.graph is None:
        return None, series
    if sources.graph.suffix.lower() != ".csv":
        return read_matrix(sources.graph, series), series
    if len(entry.graph_files) > 1 and not sources.ids:
        log.warning("%s is left out: it names sensors by id, so it needs %s beside it.", *entry.graph_files)
        return None, series
    start, end, length = _read_edges(sources.graph, series, every_edge=entry.graph == "links")
    graph = np.zeros((len(series), len(series)), np.float32)
    if entry.graph == "links":
        graph[start, end] = graph[end, start] = 1
        np.fill_diagonal(graph, 0)
    else:  # Li et al., ICLR 2018
        weight = np.exp(-np.square(length / (length.std() or 1)))
        graph[start, end] = np.where(weight < WEAKEST_WEIGHT, 0, weight)
    return graph, series


def read_matrix(path: Path, series: list[str] | None = None) -> np.ndarray:
    """A `.npy` file, a pickled array, or DCRNN's pickle of ids, their rows and the array; in the order of `series`."""
    try:
        content = np.load(path) if path.suffix.lower() == ".npy" else read_pickle(path)
        ids, _, matrix = content if isinstance(content, list | tuple) and len(content) == 3 else ([], None, content)
        matrix = np.asarray(matrix["adj_mx"] if isinstance(matrix, dict) else matrix, np.float32)
        rows = {str(sensor): row for row, sensor in enumerate(ids)}
    except UserError:
        raise
    except (OSError, EOFError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path} holds no readable matrix. Replace it with a whole copy, or remove it.") from error
    size = len(series) if series else (matrix.shape or (0,))[0]
    if matrix.shape != (size, size):
        raise UserError(f"The graph in {path} has shape {matrix.shape}, not {(size, size)}. Replace or remove it.")
    if series and len(ids) == size and set(series) == set(rows):
        order = [rows[sensor] for sensor in series]
        return matrix[np.ix_(order, order)]
    return matrix


def _read_ids(path: Path, count: int) -> list[str]:
    ids = path.read_text("utf-8-sig", "replace").split()
    if len(ids) != count or len(set(ids)) != count:
        raise UserError(f"{path} must list {count} different sensors, one a line. Replace it with a whole copy.")
    return ids


def _read_edges(path: Path, series: list[str], every_edge: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of both ends, and lengths. Distance files cover more sensors than their sets, so those edges may drop."""
    try:
        table = read_text_table(path.read_bytes())
        if table.shape[1] != 3 or table.isna().any(axis=None):
            raise ValueError("each line must hold two sensors and their distance")
        start, end = (pd.Index(series).get_indexer(table.iloc[:, side].map("{:.15g}".format)) for side in (0, 1))
        known = (start >= 0) & (end >= 0)
        if not (known.all() if every_edge else known.any()):
            raise ValueError(f"line {table.index[known.argmin()]} names a sensor that is not among the series")
    except ValueError as error:
        raise UserError(
            f"Cannot read the graph in {path}: {error}. Replace it with a whole copy, or remove it."
        ) from error
    return start[known], end[known], table.iloc[:, 2].to_numpy(float)[known]
