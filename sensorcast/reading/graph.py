"""A graph of series, from a matrix, a list of edges or coordinates."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from sensorcast.errors import UserError
from sensorcast.reading.formats import load_sheet
from sensorcast.reading.header import TEXT, kind
from sensorcast.reading.known_formats import whole_rows, without_options
from sensorcast.reading.names import listing, name_key
from sensorcast.reading.pickles import read_pickle
from sensorcast.reading.sheet import Sheet, from_frame

log = logging.getLogger("sensorcast")

EARTH_RADIUS_KM = 6371.0
WEAKEST_WEIGHT = 0.1  # DCRNN's cut
NEAREST = 8  # coordinates link each series to this many others
MAX_SERIES = 20_000  # a dense graph of so many takes 1.6 GB
MATRIX_SUFFIXES = (".npy", ".pkl", ".pickle")
LATITUDES = ("latitude", "lat")
LONGITUDES = ("longitude", "lon", "lng", "long")
STARTS = ("from", "source", "origin")
ENDS = ("to", "target", "destination")
COLUMN_NAMES = {"from", "source", *LATITUDES}  # that mark the header among titles
TITLE_ROWS = 10
DISTANCE_WORDS = ("dist", "cost", "length", "km", "mile", "metre", "meter")
WEIGHT_WORDS = ("weight", "similarity", "strength")
FORMS = "a square matrix, the columns from, to and perhaps distance or weight, or the columns series, lat and lon"


@dataclass(frozen=True)
class Edges:
    """Rows of a list of edges, as places among the series."""

    start: np.ndarray
    end: np.ndarray
    number: np.ndarray | None  # the third column, if there is one

    def matrix(self, size: int, weights: np.ndarray | float, both_ways: bool) -> np.ndarray:
        """(size, size) with `weights` on the edges, from start to end or `both_ways`."""
        graph = np.zeros((size, size), np.float32)
        if both_ways:
            graph[self.end, self.start] = weights
        graph[self.start, self.end] = weights
        return graph


def read_graph(source: str | Path | pd.DataFrame | np.ndarray, names: Sequence[str]) -> np.ndarray:
    """(series, series) float32 weights, in which 0 is no edge and a heavier one is nearer.

    Args:
        source: a matrix, a list of edges, or a table of coordinates.
        names: the series, in the order of the result.
    """
    if len(names) > MAX_SERIES:
        raise UserError(f"A graph may have {MAX_SERIES:,} series, and the table has {len(names):,}. Leave it out.")
    if isinstance(source, np.ndarray):
        return _checked(source, len(names), "The graph")
    if isinstance(source, pd.DataFrame):
        sheet = from_frame(source, "The graph")
    elif Path(source).suffix.lower() in MATRIX_SUFFIXES:
        return _checked(read_matrix(Path(source), names), len(names), str(source))
    else:
        sheet = load_graph_sheet(Path(source), names)
    with without_options(sheet.labels[0]):
        return _checked(_from_sheet(sheet, names), len(names), sheet.labels[0])


def load_graph_sheet(path: Path, names: Sequence[str]) -> Sheet:
    """The table at `path`, with or without a header. Only the series' `names` can tell a header from data."""
    sheet = whole_rows(load_sheet(path, header=False))
    if sheet.delimiter is None:
        return sheet  # its format keeps the names apart
    head = sheet.take(slice(TITLE_ROWS))
    columns = [[cells[code] for code in codes] for codes, cells in map(head.text, range(len(sheet.names)))]
    rows = [list(row) for row in zip(*columns, strict=True)]
    header = next((at for at, row in enumerate(rows) if set(map(name_key, row)) & COLUMN_NAMES), None)
    if header is None and sheet.rows > 1 and _is_header(rows[0], sheet.rows - 1, names):
        header = 0
    return sheet if header is None else replace(sheet.take(slice(header + 1, None)), names=rows[header])


def _is_header(row: list[str], rows_below: int, names: Sequence[str]) -> bool:
    places = _lookup(row, names)
    has_words = any(kind(cell) == TEXT and place < 0 for cell, place in zip(row, places, strict=True))
    numbered = row[-len(names) :] == [str(number) for number in range(len(names))]
    lists_series = numbered or set(range(len(names))) <= set(places)
    heads_matrix = lists_series and rows_below >= len(names) and len(row) in (rows_below, rows_below + 1)
    return has_words or heads_matrix


def read_matrix(path: Path, names: Sequence[str] | None = None) -> np.ndarray:
    """The `.npy` file, pickled array or DCRNN's pickle at `path`. If it has ids, it is put in the order of `names`."""
    try:
        content = np.load(path) if path.suffix.lower() == ".npy" else read_pickle(path)
        ids = []
        if isinstance(content, dict):
            content = content["adj_mx"]
        elif isinstance(content, list | tuple) and len(content) == 3 and isinstance(content[1], dict):
            ids, _, content = content
        matrix = np.asarray(content, np.float32)
        rows = {str(sensor): row for row, sensor in enumerate(ids)}
    except UserError:
        raise
    except (OSError, EOFError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path} holds no readable matrix. Replace it with a whole copy, or remove it.") from error
    if names and matrix.shape == (len(ids), len(ids)) and set(names) <= set(rows):
        order = [rows[sensor] for sensor in names]
        return matrix[np.ix_(order, order)]
    size = len(names) if names else len(np.atleast_1d(matrix))
    if matrix.shape != (size, size):
        raise UserError(f"The graph in {path} has shape {matrix.shape}, not {(size, size)}. Replace or remove it.")
    return matrix


def read_edges(sheet: Sheet, names: Sequence[str], every_edge: bool) -> Edges:
    """The edges in `sheet` among the series `names`. Unless `every_edge` must be, those to other series drop out."""
    start_column, end_column, number_column = _edge_columns(sheet)
    start = _places(sheet, start_column, names)
    end = _places(sheet, end_column, names)
    known = (start >= 0) & (end >= 0)
    if not known.any() or (every_edge and not known.all()):
        raise UserError(
            f"{sheet.place(int(known.argmin()))} names a sensor that is not among the series ({listing(list(names))}). "
            "Give each edge the names of two of them."
        )
    number = None if number_column is None else sheet.numbers(number_column)
    if number is not None and not np.all(number >= 0):
        raise UserError(f"{sheet.place(int(np.argmin(number >= 0)))}: an edge needs a number from 0 up. Correct it.")
    return Edges(start[known], end[known], None if number is None else number[known])


def gaussian_weights(distances: np.ndarray) -> np.ndarray:
    """DCRNN's weights for `distances` (Li et al., ICLR 2018)."""
    weights = np.exp(-np.square(distances / (distances.std() or 1)))
    return np.where(weights < WEAKEST_WEIGHT, 0, weights)


def kilometres_between(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """(this, that) great-circle distances between places whose rows begin with latitude and longitude."""
    north, east = np.radians(these[:, :2]).T[:, :, None]
    other_north, other_east = np.radians(those[:, :2]).T
    haversine = np.sin((north - other_north) / 2) ** 2
    haversine += np.cos(north) * np.cos(other_north) * np.sin((east - other_east) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(0, 1)))


def _checked(matrix: np.ndarray, size: int, label: str) -> np.ndarray:
    if matrix.shape != (size, size):
        raise UserError(f"{label} has shape {matrix.shape}, and the table has {size} series. Give {FORMS}.")
    graph = np.nan_to_num(matrix.astype(np.float32), nan=0, posinf=np.inf)  # a blank cell is no edge
    if not np.all(np.isfinite(graph) & (graph >= 0)):
        raise UserError(f"{label} has weights that are negative or infinite. Write 0 where there is no edge.")
    return graph


def _lookup(cells: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Each cell's place among `names`, or -1. Letter case matters only where names differ in nothing else."""
    exact = {name: place for place, name in enumerate(names)}
    loose = {name_key(name): place for place, name in enumerate(names)}
    return np.array([exact.get(cell, loose.get(name_key(cell), -1)) for cell in cells], np.intp)


def _places(sheet: Sheet, column: int, names: Sequence[str]) -> np.ndarray:
    codes, cells = sheet.text(column)
    return _lookup(cells, names)[codes]


def _require_all(places: np.ndarray, names: Sequence[str], label: str) -> np.ndarray:
    """The inverse of `places`: where each of `names` lies in the file."""
    counts = np.bincount(places[places >= 0], minlength=len(names))
    if (counts != 1).any():
        wrong = listing([names[place] for place in np.flatnonzero(counts != 1).tolist()])
        raise UserError(f"{label} must name each series once, and does not name {wrong} once. Correct it.")
    found = np.flatnonzero(places >= 0)
    return found[np.argsort(places[found])]


def _from_sheet(sheet: Sheet, names: Sequence[str]) -> np.ndarray:
    if (matrix := _matrix_in(sheet, names)) is not None:
        return matrix
    for spellings, on_earth in (((LATITUDES, LONGITUDES), True), ((("x",), ("y",)), False)):
        axes = [at for one in spellings if (at := _column(sheet, one)) is not None]
        if len(axes) == len(spellings):
            return _from_coordinates(sheet, names, axes, on_earth)
    return _from_edges(sheet, names)


def _column(sheet: Sheet, spellings: Sequence[str]) -> int | None:
    return next((at for at, key in enumerate(sheet.keys) if key in spellings), None)


def _edge_columns(sheet: Sheet) -> tuple[int, int, int | None]:
    """The columns of the edges' two ends and of their numbers: by name, or else the first three."""
    filled = [at for at in range(len(sheet.names)) if any(sheet.text(at)[1])]
    start = _column(sheet, STARTS)
    end = _column(sheet, ENDS)
    if start is None or end is None:
        if len(filled) not in (2, 3):
            raise UserError(f"{sheet.labels[0]} is not a graph of the table's series. Give {FORMS}.")
        start, end = filled[:2]
    others = [at for at in filled if at not in (start, end)]
    named = [at for at in others if any(word in sheet.keys[at] for word in (*WEIGHT_WORDS, *DISTANCE_WORDS))]
    return start, end, next(iter(named or others), None)


def _matrix_in(sheet: Sheet, names: Sequence[str]) -> np.ndarray | None:
    """The sheet as a matrix in the order of `names`, or None if it is no matrix."""
    width = len(sheet.names)
    labelled_rows = width == sheet.rows + 1
    first = 1 if labelled_rows else 0
    header = sheet.names[first:]
    places = _lookup(header, names)
    unnamed = header == [str(column) for column in range(len(header))]
    if width - first != sheet.rows or not (unnamed or (places >= 0).any()):
        return None
    has_header = sheet.names[0] != "0"
    if unnamed and not (sheet.rows == len(names) and (has_header or all(map(sheet.is_numeric, range(width))))):
        return None
    matrix = sheet.matrix(list(range(first, width)))
    if unnamed and (places < 0).any():
        return matrix
    columns = _require_all(places, names, sheet.labels[0])
    rows = _require_all(_places(sheet, 0, names), names, sheet.labels[0]) if labelled_rows else columns
    return matrix[np.ix_(rows, columns)]


def _from_edges(sheet: Sheet, names: Sequence[str]) -> np.ndarray:
    edges = read_edges(sheet, names, every_edge=False)
    label = sheet.labels[0]
    if len(edges.start) < sheet.rows:
        log.warning("%d edges in %s name other series, and are left out.", sheet.rows - len(edges.start), label)
    pairs = {pair for pair in zip(edges.start.tolist(), edges.end.tolist(), strict=True) if pair[0] != pair[1]}
    both_ways = not any((end, start) in pairs for start, end in pairs)  # a list with directions gives some pair twice
    if edges.number is None:
        return edges.matrix(len(names), 1.0, both_ways)
    heading = sheet.keys[_edge_columns(sheet)[2] or 0]
    meaning = Path(label).name.lower() if heading.isdecimal() else heading  # with no header, the file's name may say
    if any(word in meaning for word in WEIGHT_WORDS):
        return edges.matrix(len(names), edges.number, both_ways=False)
    if not any(word in meaning for word in DISTANCE_WORDS):
        raise UserError(
            f"The numbers in {label} may be distances or weights. "
            "Give it the header from,to,distance or from,to,weight."
        )
    weights = gaussian_weights(edges.number)
    # Where distances vary little, DCRNN's cut would leave nothing, so each series keeps its shortest edges.
    is_loop = edges.start == edges.end
    shortest = np.full(len(names), np.inf)
    for side in (edges.start, edges.end):
        np.minimum.at(shortest, side[~is_loop], edges.number[~is_loop])
    kept = edges.number <= np.maximum(shortest[edges.start], shortest[edges.end])
    return edges.matrix(len(names), np.where(kept, np.maximum(weights, WEAKEST_WEIGHT), weights), both_ways)


def _from_coordinates(sheet: Sheet, names: Sequence[str], axes: list[int], on_earth: bool) -> np.ndarray:
    """The columns `axes` are latitude and longitude if `on_earth`, and otherwise those of a plane."""
    from scipy.spatial import KDTree

    label = sheet.labels[0]
    candidates = [_places(sheet, column, names) for column in range(len(sheet.names)) if column not in axes]
    if not candidates:
        raise UserError(f"{label} has no column that names the series. Add one.")
    rows = _require_all(max(candidates, key=lambda places: len(set(places) - {-1})), names, label)
    points = sheet.matrix(axes)[rows]
    wrong = ~np.isfinite(points).all(axis=1) | (on_earth & (np.abs(points[:, 0]) > 90))
    if wrong.any():
        raise UserError(
            f"{sheet.place(int(rows[wrong.argmax()]))}: the coordinates are blank or impossible. Correct them."
        )
    if on_earth:
        north, east = np.radians(points).T
        points = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=1)
    distances, nearest = KDTree(points).query(points, list(range(1, min(NEAREST + 1, len(names)) + 1)))
    reach = distances[:, -1].mean() or 1
    weights = np.exp(-np.square(distances / reach)).clip(min=WEAKEST_WEIGHT)
    edges = Edges(np.repeat(np.arange(len(names)), nearest.shape[1]), nearest.ravel(), None)
    return edges.matrix(len(names), weights.ravel(), both_ways=True)
