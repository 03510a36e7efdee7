"""Moving tokens between tensors and tiles, and linear layers on tiles. `simd.py` says what a tile is.

A kernel knows a tensor of shape (outer, length, inner, columns) by its *view*: the numbers that `views` gives. A *row*
is one (outer, inner) pair. In a tile, the tokens of a row follow each other in the order in which they are scanned.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from sensorcast.ops.simd import (
    FLOAT_BYTES,
    LANES,
    add_to,
    address,
    allocating,
    bfloat16_at,
    fma,
    inlined,
    load,
    new_tile,
    number_at,
    padded,
    put_bfloat16,
    put_number,
    put_vector,
    routine,
    spread,
    store,
    vector_at,
)

TILE_TOKENS = 48  # about this many are worked on at a time
PRODUCT_ROWS = 4  # the rows of a product that are summed in registers together
# Rows are dealt out in chunks whose size never depends on the thread count, so neither do the weights' gradients.
MOST_CHUNKS = 64
LEAST_CHUNK_WORK = 2**14  # tokens times channels


def views(tensors: Sequence[Tensor], reverse: bool = False) -> np.ndarray:
    """(tensor, 7): the address of the first step, three strides in bytes, and the length, inner size and item size."""
    table = []
    for x in tensors:
        size, shape, stride = x.element_size(), x.shape, x.stride()
        inners, by_inner = (shape[2], size * stride[2]) if len(shape) == 4 else (1, 0)
        start, by_step = x.data_ptr(), size * stride[1]
        if reverse:
            start, by_step = start + (shape[1] - 1) * by_step, -by_step
        table.append((start, size * stride[0], by_step, by_inner, shape[1], inners, size))
    return np.array(table, np.int64)


def as_array(weights: Tensor) -> np.ndarray:
    return np.ascontiguousarray(weights.numpy(force=True))


@inlined
def count_chunks(rows: int, work_per_row: int) -> int:
    """A power of two, so that they share out evenly among threads."""
    chunks = 1
    while 2 * chunks <= min(rows, MOST_CHUNKS, rows * work_per_row // LEAST_CHUNK_WORK):
        chunks *= 2
    return chunks


@inlined
def chunk_rows(chunk: int, chunks: int, rows: int) -> tuple[Any, Any]:
    """A chunk's first row, and the row after its last."""
    index = np.int64(chunk)  # `prange` counts without a sign
    return rows * index // chunks, rows * (index + 1) // chunks


@inlined
def rows_per_tile(length: int) -> int:
    return max(1, TILE_TOKENS // length)


@inlined
def tile_height(length: int) -> int:
    return -(-rows_per_tile(length) * length // PRODUCT_ROWS) * PRODUCT_ROWS


@inlined
def _copy_floats(source: int, target: int, count: int) -> None:
    whole = count - count % LANES
    for offset in range(0, FLOAT_BYTES * whole, FLOAT_BYTES * LANES):
        put_vector(target + offset, vector_at(source + offset))
    for offset in range(FLOAT_BYTES * whole, FLOAT_BYTES * count, FLOAT_BYTES):
        put_number(target + offset, number_at(source + offset))


@routine
def move(view: Any, rows: tuple[int, int], length: int, tile: Any, columns: tuple[int, int], outward: bool) -> None:
    """Copy the range `rows` of a tensor into the range `columns` of a tile, or `outward` the other way.

    A tensor with fewer steps than `length` stands for the last steps. One in bfloat16 must be whole vectors wide.
    """
    start, by_outer, by_step, by_inner = view[0], view[1], view[2], view[3]
    steps, inners, item_bytes = view[4], view[5], view[6]
    count = columns[1] - columns[0]
    for row in range(rows[0], rows[1]):
        first = start + row // inners * by_outer + row % inners * by_inner
        token = (row - rows[0] + 1) * length - steps
        for step in range(steps):
            outside, inside = first + step * by_step, address(tile, token + step, columns[0])
            if item_bytes == FLOAT_BYTES:
                _copy_floats(inside if outward else outside, outside if outward else inside, count)
                continue
            for column in range(0, count, LANES):
                if outward:
                    put_bfloat16(outside + item_bytes * column, vector_at(inside + FLOAT_BYTES * column))
                else:
                    put_vector(inside + FLOAT_BYTES * column, bfloat16_at(outside + item_bytes * column))


@routine
def fill(tile: Any, rows: int, source: Any, source_row: int) -> None:
    """Set the first `rows` rows of a tile to one row of `source`."""
    for column in range(0, tile.shape[1], LANES):
        x = load(source, source_row, column)
        for row in range(rows):
            store(tile, row, column, x)


@routine
def clear(tile: Any) -> None:
    for row in range(tile.shape[0]):
        for column in range(0, tile.shape[1], LANES):
            store(tile, row, column, spread(0.0))


@routine
def _add_product(out: Any, rows: int, left: Any, transposed: bool, right: Any, depth: int) -> None:
    """out[:rows] += left[:rows, :depth] @ right[:depth], or the same with `left` transposed."""
    line = FLOAT_BYTES * left.shape[1]
    by_row, by_depth = (FLOAT_BYTES, line) if transposed else (line, FLOAT_BYTES)
    for row in range(0, rows, PRODUCT_ROWS):
        corner = address(left, 0, 0) + row * by_row
        for column in range(0, out.shape[1], LANES):
            first, second = load(out, row, column), load(out, row + 1, column)
            third, fourth = load(out, row + 2, column), load(out, row + 3, column)
            for k in range(depth):
                factors, x = corner + k * by_depth, load(right, k, column)
                first = fma(number_at(factors), x, first)
                second = fma(number_at(factors + by_row), x, second)
                third = fma(number_at(factors + 2 * by_row), x, third)
                fourth = fma(number_at(factors + 3 * by_row), x, fourth)
            store(out, row, column, first)
            store(out, row + 1, column, second)
            store(out, row + 2, column, third)
            store(out, row + 3, column, fourth)


@allocating
def pack_layer(weight: Any, bias: Any, places: Any) -> Any:
    """A linear layer as tiles: its weights, their transpose with the bias below, and its inputs and outputs.

    `places` gives each output's column in the tile that the layer writes.
    """
    inputs, outputs = weight.shape[1], 0
    for place in places:
        outputs = max(outputs, place + 1)
    plain, transposed = new_tile(outputs, inputs), new_tile(inputs + 1, outputs)
    for output, place in enumerate(places):
        transposed[inputs, place] = bias[output]
        for column in range(inputs):
            plain[place, column] = transposed[column, place] = weight[output, column]
    return plain, transposed, inputs, outputs


@inlined
def apply_layer(layer: Any, x: Any, tokens: int, y: Any) -> None:
    _, transposed, inputs, _ = layer
    fill(y, tokens, transposed, inputs)
    _add_product(y, tokens, x, False, transposed, inputs)


@allocating
def new_layer_sums(layer: Any) -> Any:
    """Tiles that gather the gradients of a layer's weights and of its bias."""
    _, _, inputs, outputs = layer
    return new_tile(padded(outputs), inputs), new_tile(1, outputs)


@routine
def layer_gradients(layer: Any, x: Any, tokens: int, dy: Any, dx: Any, sums: Any) -> None:
    plain, _, _, outputs = layer
    d_weight, d_bias = sums
    clear(dx)
    _add_product(dx, tokens, dy, False, plain, outputs)
    _add_product(d_weight, outputs, dy, True, x, tokens)
    for token in range(tokens):
        for column in range(0, dy.shape[1], LANES):
            add_to(d_bias, 0, column, load(dy, token, column))


@allocating
def unpack_layer_sums(layer: Any, sums: Any, places: Any, out: Any) -> Any:
    """Write the gradients of the weights and then of the bias to the flat `out`, and return the rest of it."""
    inputs, outputs = layer[2], len(places)
    d_weight, d_bias = sums
    for output, place in enumerate(places):
        out[outputs * inputs + output] = d_bias[0, place]
        for column in range(inputs):
            out[output * inputs + column] = d_weight[place, column]
    return out[outputs * (inputs + 1) :]


@allocating
def add_chunks(sums: Any) -> Any:
    """(chunk, size) to (size,), added in order."""
    total = np.zeros(sums.shape[1], np.float32)
    for chunk in range(len(sums)):
        for index in range(len(total)):
            total[index] += sums[chunk, index]
    return total
