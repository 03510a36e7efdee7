"""Adjacency matrices for graph models, as the STID release's configs ask for them."""

from pathlib import Path

import numpy as np

from sensorcast.datasets.catalogue import CATALOGUE, data_dir, raw_dir
from sensorcast.datasets.exports import GRAPH
from sensorcast.datasets.prepare import open_table
from sensorcast.errors import UserError, unknown
from sensorcast.reading.graph import read_matrix

KINDS = ("scalap", "normlap", "symnadj", "transition", "doubletransition", "identity", "original")


def load_adj(path: str | Path, kind: str) -> tuple[list[np.ndarray], np.ndarray]:
    """The normalised matrices of one `kind`, and the raw matrix at `path`, all dense float32.

    `datasets/<NAME>/adj_mx.pkl` means that set's graph wherever the data folder is, and prepares the set if need be.
    """
    _require_kind(kind)  # before any download
    matrix = _raw_matrix(Path(path))
    return normalised(matrix, kind), matrix


def normalised(matrix: np.ndarray, kind: str) -> list[np.ndarray]:
    """The dense float32 forms of an adjacency `matrix` that one of the KINDS, `kind`, stands for."""
    _require_kind(kind)
    with np.errstate(divide="ignore"):  # a sensor with no edges
        forms = _normalised(matrix, kind)
    return [np.asarray(one.toarray() if hasattr(one, "toarray") else one, np.float32) for one in forms]


def _require_kind(kind: str) -> None:
    if kind not in KINDS:
        raise unknown("kind of adjacency matrix", kind, KINDS)


def _raw_matrix(path: Path) -> np.ndarray:
    name = path.parent.name
    folder = data_dir() / name
    if path.parent == Path("datasets", name) and (name in CATALOGUE or folder.exists()):
        path = folder / path.name
    if name in CATALOGUE and path.resolve() == (folder / GRAPH).resolve():
        graph = open_table(name).graph
        if graph is not None:
            return graph
        if not path.exists():
            raise UserError(f"{name} has no graph. Put {_graph_files(name)} in {raw_dir(name)} beside its values.")
    return read_matrix(path)


def _graph_files(name: str) -> str:
    listed = CATALOGUE[name]
    official = " and ".join(listed.graph_files)
    if listed.graph == "distances":
        return f"{official}, DCRNN's adj_mx.pkl or its distances_*.csv"
    return official or f"a matrix named adj_{name}.npy"


def _normalised(matrix: np.ndarray, kind: str) -> list[np.ndarray]:
    if kind == "original":
        return [matrix]
    if kind == "identity":
        return [np.eye(len(matrix))]
    from basicts.utils import adjacent_matrix_norm as norms  # imports torch

    if kind in ("transition", "doubletransition"):
        directions = (matrix,) if kind == "transition" else (matrix, matrix.T)
        return [norms.calculate_transition_matrix(direction).T for direction in directions]
    normalise = {
        "scalap": norms.calculate_scaled_laplacian,
        "normlap": norms.calculate_symmetric_normalized_laplacian,
        "symnadj": norms.calculate_symmetric_message_passing_adj,
    }[kind]
    return [normalise(matrix)]
