"""A named table's graph, as its authors built it."""

import logging
from pathlib import Path

import numpy as np

from sensorcast.datasets.catalogue import SensorSet
from sensorcast.datasets.raw_files import RawFiles
from sensorcast.errors import UserError
from sensorcast.reading.delimited import as_utf8
from sensorcast.reading.graph import gaussian_weights, load_graph_sheet, read_edges, read_matrix

log = logging.getLogger("sensorcast")


def read_set_graph(listed: SensorSet, raw: RawFiles, series: list[str]) -> tuple[np.ndarray | None, list[str]]:
    """The (series, series) weights in the `raw` files of a `listed` set, if it has any, and the names of its `series`.

    A file of sensors' ids replaces the names.
    """
    if raw.ids:
        series = _read_ids(raw.ids, len(series))
    if raw.graph is None:
        return None, series
    if raw.graph.suffix.lower() != ".csv":
        return read_matrix(raw.graph, series), series
    if len(listed.graph_files) > 1 and not raw.ids:
        log.warning("%s is left out: it names sensors by id, so it needs %s beside it.", *listed.graph_files)
        return None, series
    # DCRNN's files of distances cover more sensors than their sets.
    edges = read_edges(load_graph_sheet(raw.graph, series), series, every_edge=listed.graph == "links")
    if listed.graph == "links":
        graph = edges.matrix(len(series), 1.0, both_ways=True)
        np.fill_diagonal(graph, 0)
        return graph, series
    if edges.number is None:
        raise UserError(f"Each line of {raw.graph} must hold two sensors and their distance. Replace or remove it.")
    return edges.matrix(len(series), gaussian_weights(edges.number), both_ways=False), series


def _read_ids(path: Path, count: int) -> list[str]:
    ids = as_utf8(path.read_bytes(), str(path)).decode().split()
    if len(ids) != count or len(set(ids)) != count:
        raise UserError(f"{path} must list {count} different sensors, one a line. Replace it with a whole copy.")
    return ids
