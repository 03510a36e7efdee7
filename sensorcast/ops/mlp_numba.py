"""The work per row of `mlp.py`. Each thread takes a block of rows through every layer while it is in cache.

A row of `hidden` holds the sources: the input, then each block's activation. A row of `grad` holds the gradients of
the readers. Weights come as panels: a few columns wide, as deep as the sources that they read, and contiguous.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from sensorcast.ops import mlp_simd as simd
from sensorcast.ops.compiling import cached_kernel
from sensorcast.ops.mlp_simd import LANES, ROWS, VECTORS

BLOCK = 16 * ROWS  # rows: enough to pay for reading the weights, few enough to stay in cache
STRIP = 4 * ROWS  # sources that are laid side by side for the weights' gradient
PANEL = LANES * VECTORS

# Only kernels call these, and they compile sooner with no way in from Python.
_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore[call-overload]


class Layout(NamedTuple):
    """Sizes. Those of the inputs, of each block and of the outputs are padded to whole vectors."""

    nodes: int
    inputs: int
    outputs: int
    sources: int
    readers: int
    size: int  # of an operand, in bytes


class Strided(NamedTuple):
    """A float32 (window, series, column) tensor, with strides in bytes."""

    address: int
    by_window: int
    by_node: int
    by_column: int
    columns: int


@cached_kernel()
def scratch_bytes(layout: Layout) -> tuple[int, int, int, int, int]:
    """Where a thread's float32 rows, panel, strips and operand rows start, and where they end."""
    panel = 4 * BLOCK * max(layout.inputs, layout.outputs)
    strips = panel + 4 * BLOCK * PANEL
    operands = strips + layout.size * BLOCK * (layout.sources + STRIP)
    return 0, panel, strips, operands, operands + layout.size * BLOCK * max(layout.sources, layout.readers)


@cached_kernel()
def pack(panels: np.ndarray, matrix: int, by_depth: int, by_column: int, out: int, size: int) -> None:
    """Cut a float32 matrix into panels. A line of `panels` is (column, columns, start, depth, offset)."""
    half, lines = size == 2, np.empty((2, LANES * PANEL), np.float32)
    floats, operands = np.int64(lines[0].ctypes.data), np.int64(lines[1].ctypes.data)
    for column, columns, start, depth, offset in panels:
        for top in range(0, depth, LANES):
            corner = matrix + (start + top) * by_depth + column * by_column
            for line in range(LANES):
                if by_column == 4:
                    simd.to_operands(half, (columns, corner + line * by_depth, operands + line * columns * size))
                else:
                    simd.copy_floats(
                        half, (columns, corner + line * by_depth, by_column, floats + 4 * line * columns, 4)
                    )
            if by_column != 4:
                simd.to_operands(half, (LANES * columns, floats, operands))
            target = out + (offset + top * columns) * size
            simd.to_words(half, (LANES, columns, operands, columns * size, target, 4 * columns))
    lines[0, 0] = 0  # Numba frees an array after its last use by name


@cached_kernel()
def unpack(panels: np.ndarray, totals: np.ndarray, matrix: np.ndarray) -> None:
    """Add up the threads' float32 panels into a matrix."""
    for column, columns, _, depth, offset in panels:
        for line in range(depth):
            at, row = offset + line * columns, matrix[line, column : column + columns]
            for thread in range(len(totals)):
                total = totals[thread, at : at + columns]
                for index in range(columns):
                    row[index] = row[index] + total[index] if thread else total[index]


@njit(inline="always")
def _place(tensor: Strided, window: int, node: int) -> int:
    return tensor.address + window * tensor.by_window + node * tensor.by_node


@_inner
def _gather(
    layout: Layout, tensor: Strided, first: int, rows: int, columns: int, floats: int, out: int, stride: int
) -> None:
    """Rows of a tensor as operands, padded with zeros to `columns` and to whole tiles."""
    half, (window, node), padded = layout.size == 2, divmod(first, layout.nodes), rows + -rows % ROWS
    simd.clear_floats(half, (padded * columns, floats))
    for row in range(rows):
        source = _place(tensor, window, node)
        simd.copy_floats(half, (tensor.columns, source, tensor.by_column, floats + 4 * row * columns, 4))
        window, node = (window, node + 1) if node + 1 < layout.nodes else (window + 1, 0)
    for row in range(padded):
        simd.to_operands(half, (columns, floats + 4 * row * columns, out + row * stride))


@_inner
def _scatter(layout: Layout, tensor: Strided, first: int, rows: int, columns: int, floats: int) -> None:
    window, node = divmod(first, layout.nodes)
    for row in range(rows):
        target = _place(tensor, window, node)
        simd.copy_floats(False, (tensor.columns, floats + 4 * row * columns, 4, target, tensor.by_column))
        window, node = (window, node + 1) if node + 1 < layout.nodes else (window + 1, 0)


@_inner
def _describe(layout: Layout, table: np.ndarray, first: int, rows: int, biases: int, seed: int) -> None:
    """For each row, the addresses of its two biases and its dropout key. `biases` has the series, then the windows."""
    window, node = divmod(first, layout.nodes)
    for row in range(rows + -rows % ROWS):
        key = np.uint64(seed + first + row) * np.uint64(0x9E3779B97F4A7C15)
        key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        table[row, 0] = biases + 4 * layout.readers * node
        table[row, 1] = biases + 4 * layout.readers * (layout.nodes + window)
        table[row, 2] = np.int64(key >> np.uint64(32))
        if row + 1 < rows:
            window, node = (window, node + 1) if node + 1 < layout.nodes else (window + 1, 0)


@njit(inline="always")
def _share(start: int, stop: int, thread: int, threads: int) -> tuple[int, int]:
    """A thread's rows. Only the last share may end in part of a tile."""
    each = -((start - stop) // (ROWS * threads)) * ROWS
    low = start + int(np.int64(thread)) * each  # a `prange` index is unsigned
    return low, min(low + each, stop)


@_inner
def _forward(
    layout: Layout,
    panels: np.ndarray,
    weights: int,
    biases: int,
    x: Strided,
    out: Strided,
    drop_below: int,
    seed: int,
    kept: int,
    low: int,
    high: int,
    scratch: int,
    table: np.ndarray,
) -> None:
    size, half, stride = layout.size, layout.size == 2, layout.sources * layout.size
    head, lines = layout.readers - layout.outputs, np.int64(table.ctypes.data)
    for first in range(low, high, BLOCK):
        rows = min(BLOCK, high - first)
        hidden = kept + (first - low) * stride if kept else scratch + scratch_bytes(layout)[3]
        _describe(layout, table, first, rows, biases, seed)
        _gather(layout, x, first, rows, layout.inputs, scratch, hidden, stride)
        for column, columns, _, depth, offset in panels:
            product = rows + -rows % ROWS, columns, depth, hidden, stride, 4, weights + offset * size
            if column < head:
                target = hidden + (layout.inputs + column) * size
                simd.activate(half, (*product, target, stride, lines, column, drop_below))
            else:
                simd.project(half, (*product, scratch + 4 * (column - head), 4 * layout.outputs, lines, column))
        _scatter(layout, out, first, rows, layout.outputs, scratch)


@cached_kernel(parallel=True)
def forward(
    layout: Layout,
    panels: np.ndarray,
    weights: int,
    biases: int,
    x: Strided,
    out: Strided,
    drop_below: int,
    seed: int,
    hidden: int,
    start: int,
    stop: int,
    scratch: np.ndarray,
) -> None:
    """Rows [start, stop). Their sources are kept at `hidden`, unless that is 0."""
    tables = np.empty((len(scratch), BLOCK, 3), np.int64)
    for thread in prange(len(scratch)):
        low, high = _share(start, stop, thread, len(scratch))
        kept = hidden + (low - start) * layout.sources * layout.size if hidden else 0
        own = scratch[thread]
        _forward(layout, panels, weights, biases, x, out, drop_below, seed, kept, low, high, own, tables[thread])


@_inner
def _backward(
    layout: Layout,
    panels: np.ndarray,
    transposed: np.ndarray,
    weights: int,
    d_out: Strided,
    d_x: Strided,
    kept: int,
    low: int,
    high: int,
    own: np.ndarray,
    table: np.ndarray,
) -> None:
    size, half, (scratch, d_weights, d_biases) = layout.size, layout.size == 2, own
    stride, grad_stride, places = layout.sources * size, layout.readers * size, scratch_bytes(layout)
    panel, strips, grad = scratch + places[1], scratch + places[2], scratch + places[3]
    for first in range(low, high, BLOCK):
        rows, hidden = min(BLOCK, high - first), kept + (first - low) * stride
        padded, head = rows + -rows % ROWS, grad + (layout.readers - layout.outputs) * size
        for source in range(0, layout.sources, STRIP):
            columns, strip = min(STRIP, layout.sources - source), strips + source * BLOCK * size
            simd.to_words(half, (padded, columns, hidden + source * size, stride, strip, 4 * STRIP))
        _gather(layout, d_out, first, rows, layout.outputs, scratch, head, grad_stride)

        if d_x.address:
            simd.clear_floats(half, (padded * layout.inputs, scratch))
        for column, columns, start, depth, offset in transposed:
            product = padded, columns, depth, grad + start * size, grad_stride, 4, weights + offset * size
            if column >= layout.inputs:
                target = grad + (column - layout.inputs) * size
                simd.gate(half, (*product, target, grad_stride, hidden + column * size, stride))
            else:
                simd.accumulate(half, (*product, scratch + 4 * column, 4 * layout.inputs))
        if d_x.address:
            _scatter(layout, d_x, first, rows, layout.inputs, scratch)

        _describe(layout, table, first, rows, d_biases, first)  # the keys are not read
        for row in range(rows):
            simd.add_twice(half, (layout.readers, grad + row * grad_stride, table[row, 0], table[row, 1]))
        for column, columns, _, depth, offset in panels:
            simd.to_words(half, (padded, columns, grad + column * size, grad_stride, panel, 4 * columns))
            for source in range(0, depth, STRIP):
                strip, target = strips + source * BLOCK * size, d_weights + 4 * (offset + source * columns)
                count = min(STRIP, depth - source)
                simd.accumulate(half, (count, columns, padded, strip, 4, 4 * STRIP, panel, target, 4 * columns))


@cached_kernel(parallel=True)
def backward(
    layout: Layout,
    panels: np.ndarray,
    transposed: np.ndarray,
    weights: int,
    d_out: Strided,
    d_x: Strided,
    hidden: int,
    start: int,
    stop: int,
    own: np.ndarray,
) -> None:
    """A line of `own` has the addresses of a thread's scratch, and of its sums for the weights and the biases."""
    tables = np.empty((len(own), BLOCK, 3), np.int64)
    for thread in prange(len(own)):
        low, high = _share(start, stop, thread, len(own))
        kept = hidden + (low - start) * layout.sources * layout.size
        _backward(layout, panels, transposed, weights, d_out, d_x, kept, low, high, own[thread], tables[thread])
