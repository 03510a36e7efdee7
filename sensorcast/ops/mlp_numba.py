"""The passes between the matrix products of `mlp.py`. Buffers are float32, or bfloat16 seen as uint16."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, prange, types
from numba.extending import overload

COLUMNS = 64  # `gate` splits work by column, so its sums do not depend on the number of threads


def _load(value: Any) -> Any:
    raise NotImplementedError("only inside a kernel")


def _store(row: np.ndarray, column: int, value: Any) -> None:
    raise NotImplementedError("only inside a kernel")


@overload(_load)
def _typed_load(value):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    if value == types.uint16:
        return lambda value: np.uint32(np.uint32(value) << 16).view(np.float32)
    return lambda value: value


@overload(_store)
def _typed_store(row: Any, column: Any, value: Any) -> Callable[..., None]:
    def exact(row: Any, column: Any, value: Any) -> None:
        row[column] = value

    def rounded(row: Any, column: Any, value: Any) -> None:
        row[column] = np.uint32(np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> 16

    return rounded if row.dtype == types.uint16 else exact


@njit(inline="always")
def _mix(key: np.uint32) -> np.uint32:
    """An integer hash, so that dropout needs no generator state and its loop vectorises."""
    key = np.uint32(np.uint32(key ^ (key >> np.uint32(16))) * np.uint32(0x7FEB352D))
    return np.uint32(np.uint32(key ^ (key >> np.uint32(15))) * np.uint32(0x846CA68B))


@njit(parallel=True, cache=True)
def activate(
    buffer: np.ndarray,
    node_bias: np.ndarray,
    window_bias: np.ndarray,
    first_row: int,
    start: int,
    stop: int,
    drop_below: int,
    seed: int,
) -> None:
    """Biases, ReLU and dropout on columns [start, stop), in place. A unit drops when 31 random bits are too small."""
    nodes, zero, least = len(node_bias), np.float32(0), np.int32(drop_below)
    for index in prange(len(buffer)):
        at = first_row + np.int64(index)
        row, node, window = (
            buffer[index, start:stop],
            node_bias[at % nodes, start:stop],
            window_bias[at // nodes, start:stop],
        )
        key = np.uint32(_mix(np.uint32(_mix(np.uint32(seed + at)) + np.uint32((seed >> 32) + start))))
        for column in range(stop - start):
            value = _load(row[column]) + node[column] + window[column]
            draw = np.int32(_mix(np.uint32(key + np.uint32(column) * np.uint32(0x9E3779B9))) >> np.uint32(1))
            _store(row, column, zero if (value <= zero) | (draw < least) else value)


@njit(parallel=True, cache=True)
def gate(
    grad: np.ndarray,
    hidden: np.ndarray,
    d_node: np.ndarray,
    d_window: np.ndarray,
    first_row: int,
    start: int,
    stop: int,
) -> None:
    """Zero the gradient of units that were off, and add the rest to the biases' gradients."""
    nodes, zero = len(d_node), np.float32(0)
    for chunk in prange(-((start - stop) // COLUMNS)):
        low = start + np.int64(chunk) * COLUMNS
        high = min(low + COLUMNS, stop)
        for index in range(len(grad)):
            at = first_row + index
            row, unit = grad[index, low:high], hidden[index, low:high]
            node, window = d_node[at % nodes, low:high], d_window[at // nodes, low:high]
            for column in range(high - low):
                value = _load(row[column])
                value = value if unit[column] != 0 else zero
                _store(row, column, value)
                node[column] += value
                window[column] += value
