"""The data's graph in the forms that graph models' constructors take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sensorcast.config.code import as_json
from sensorcast.datasets.adjacency import KINDS, normalised
from sensorcast.errors import UserError

_MATRICES = ("adj_mx", "adj", "adj_matrix", "adjacency", "adjacency_matrix", "graph", "predefined_A")
GRAPH_NAMES = dict.fromkeys(_MATRICES, "original") | {"supports": "doubletransition"}


def graph_argument(graph: np.ndarray, kind: str) -> Any:
    """A tensor, or a list of two for `doubletransition`."""
    tensors = [torch.tensor(matrix) for matrix in normalised(graph, kind)]
    return tensors if len(tensors) > 1 else tensors[0]


def _restored(name: str, value: Any, graph: np.ndarray | None) -> Any:
    """A run folder keeps only the hash of an array in MODEL.PARAM, which is enough to find a form of its graph."""
    if isinstance(value, list):
        return [_restored(name, item, graph) for item in value]
    if not (isinstance(value, str) and value.startswith("array (")):
        return value
    for matrix in (matrix for kind in KINDS if graph is not None for matrix in normalised(graph, kind)):
        for form in (matrix, torch.tensor(matrix)):
            if as_json(form) == value:
                return form
    raise UserError(f"MODEL.PARAM.{name} is an array that the run folder does not hold. Use `evaluate -c CONFIG`.")


def with_graphs(param: Mapping[str, Any], graph: np.ndarray | None) -> dict[str, Any]:
    """`param` with matrices in place of the text that stands for them, such as `adj_mx="doubletransition"`."""
    filled = {name: _restored(name, value, graph) for name, value in param.items()}
    for name in filled.keys() & GRAPH_NAMES.keys():
        if isinstance(kind := filled[name], str):
            if graph is None:
                raise UserError(f"MODEL.PARAM.{name} asks for the data's graph, and it has none. Give a matrix.")
            form = graph_argument(graph, kind)
            filled[name] = [form] if name == "supports" and not isinstance(form, list) else form
    return filled
