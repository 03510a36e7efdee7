"""The kernels of `fused.py`. Each serves both directions: given the views for gradients, it runs backward.

Going backward, a kernel works its forward pass out again from the input, a tile at a time, and returns the gradients
of its weights end to end.
"""

import math
from typing import Any

import numpy as np
from numba import prange

from sensorcast.ops import recurrence, simd, tiles
from sensorcast.ops.compiling import cached_kernel
from sensorcast.ops.recurrence import (
    new_workspace,
    pack_weights,
    scan_tile,
    scan_tile_gradients,
    token_columns,
    unpack_sums,
)
from sensorcast.ops.simd import (
    FLUSH_DENORMALS,
    LANES,
    add_to,
    allocating,
    fma,
    if_less,
    inlined,
    load,
    new_tile,
    routine,
    spread,
    store,
    swap_float_mode,
    total,
)
from sensorcast.ops.tiles import (
    add_chunks,
    apply_layer,
    chunk_rows,
    clear,
    count_chunks,
    layer_gradients,
    move,
    new_layer_sums,
    pack_layer,
    rows_per_tile,
    tile_height,
    unpack_layer_sums,
)

kernel = cached_kernel(simd, tiles, recurrence, parallel=True, nogil=True)
# The views: the input, the output or its gradient, and going backward the input's gradient.
X, Y, DX = range(3)
SMALLEST = float(np.finfo(np.float32).tiny)


@inlined
def _dot(a: Any, b: Any, token: int, width: int) -> Any:
    sums = spread(0.0)
    for column in range(0, width, LANES):
        sums = fma(load(a, token, column), load(b, token, column), sums)
    return total(sums)


@routine
def _centre(x: Any, count: int, ones: Any, dim: int) -> None:
    """Take each token's mean from it. `ones` is 0 in the padding, which stays 0."""
    for token in range(count):
        sums = spread(0.0)
        for column in range(0, x.shape[1], LANES):
            sums = fma(load(x, token, column), load(ones, 0, column), sums)
        mean = total(sums) / np.float32(dim)
        for column in range(0, x.shape[1], LANES):
            store(x, token, column, (load(x, token, column) - mean) * load(ones, 0, column))


@routine
def _scale(x: Any, count: int, width: int, factors: Any) -> None:
    for token in range(count):
        for column in range(0, width, LANES):
            store(x, token, column, load(x, token, column) * factors[token])


@routine
def _normalise(x: Any, count: int, dim: int, floor: float, sizes: Any, inverses: Any) -> None:
    for token in range(count):
        sizes[token] = _dot(x, x, token, x.shape[1])
    for token in range(count):
        sizes[token] = math.sqrt(sizes[token] / np.float32(dim) + np.float32(floor))
        inverses[token] = np.float32(1) / sizes[token]
    _scale(x, count, x.shape[1], inverses)


@routine
def _normalise_gradients(x: Any, count: int, dim: int, inverses: Any, d_log_sizes: Any, dx: Any) -> None:
    """`x` is normalised. `dx` holds its gradient, and is left holding that of the tokens as they were."""
    for token in range(count):
        along = (d_log_sizes[token] - _dot(dx, x, token, x.shape[1])) / np.float32(dim)
        for column in range(0, x.shape[1], LANES):
            store(dx, token, column, fma(load(x, token, column), along, load(dx, token, column)) * inverses[token])


@allocating
def _projection_places(dim: int, states: int) -> Any:
    """The column in a token of each output of the projection, whose order is u, delta, B, z, C."""
    U, DELTA, Z, B, C, _ = token_columns(dim, states)
    places, output = np.empty(3 * dim + 2 * states, np.int64), 0
    for start, size in ((np.int64(U), dim), (DELTA, dim), (B, states), (Z, dim), (C, states)):
        for column in range(start, start + size):
            places[output] = column
            output += 1
    return places


@allocating
def _ssm_chunk(table: Any, first: int, last: int, layer: Any, weights: Any, options: Any, sums: Any) -> None:
    keep_size, floor, has_delay, backward = options
    dim, states, length = layer[2], len(weights) - 1, table[X, 4]
    height, columns = tile_height(length), (0, dim)
    _, width, _, _, _, end = token_columns(dim, states)
    x, y, delays = new_tile(height, dim), new_tile(height, dim), new_tile(height, 1)
    tokens, ones = new_tile(height, end), new_tile(1, dim)
    for column in range(dim):
        ones[0, column] = 1
    dx, d_tokens = new_tile(height if backward else 0, dim), new_tile(height if backward else 0, end)
    by_token = new_tile(3, height)
    sizes, inverses, d_log_sizes = by_token[0], by_token[1], by_token[2]
    work, d_weights, d_layer = new_workspace(length, states, backward), new_tile(states + 1, dim), new_layer_sums(layer)
    mode = swap_float_mode(FLUSH_DENORMALS)
    for row in range(first, last, rows_per_tile(length)):
        rows = (row, min(row + rows_per_tile(length), last))
        count = (rows[1] - row) * length
        clear(x)  # a NaN in earlier rows has reached the padding
        move(table[X], rows, length, x, columns, False)
        if not keep_size:
            _centre(x, count, ones, dim)
        _normalise(x, count, dim, floor, sizes, inverses)
        apply_layer(layer, x, count, tokens)
        if keep_size:
            _scale(tokens, count, width, sizes)
        if has_delay:
            move(table[-1], rows, length, delays, (0, 1), False)
            for token in range(count):
                for column in range(width, 2 * width, LANES):
                    add_to(tokens, token, column, spread(delays[token, 0]))
        if not backward:
            scan_tile(tokens, count, weights, work, y)
            move(table[Y], rows, length, y, columns, True)
            continue

        clear(y)
        move(table[Y], rows, length, y, columns, False)
        scan_tile_gradients(tokens, count, weights, work, y, d_tokens, d_weights)
        if keep_size:
            for token in range(count):
                d_log_sizes[token] = _dot(d_tokens, tokens, token, width)
            _scale(d_tokens, count, width, sizes)
        layer_gradients(layer, x, count, d_tokens, dx, d_layer)
        _normalise_gradients(x, count, dim, inverses, d_log_sizes, dx)
        if not keep_size:
            _centre(dx, count, ones, dim)
        move(table[DX], rows, length, dx, columns, True)
    swap_float_mode(mode)
    if backward:
        rest = unpack_layer_sums(layer, d_layer, _projection_places(dim, states), sums)
        unpack_sums(d_weights, dim, rest)


@kernel
def ssm(table: Any, rows: int, weight: Any, bias: Any, A: Any, D: Any, options: Any) -> Any:
    """`options` are keep_size, the norm's floor, whether the last view is added to delta, and whether to go back."""
    layer, weights = pack_layer(weight, bias, _projection_places(len(D), A.shape[1])), pack_weights(A, D)
    chunks = count_chunks(rows, table[X, 4] * len(D))
    sums = np.empty((chunks, weight.size + bias.size + A.size + D.size if options[3] else 0), np.float32)
    for chunk in prange(chunks):
        first, last = chunk_rows(chunk, chunks, rows)
        _ssm_chunk(table, first, last, layer, weights, options, sums[chunk])
    return add_chunks(sums)


@routine
def _zero_unless_positive(x: Any, count: int, signs: Any) -> None:
    """ReLU when `signs` is `x`, and its gradient when it is the ReLU's output. A NaN passes."""
    for token in range(count):
        for column in range(0, x.shape[1], LANES):
            store(x, token, column, if_less(load(signs, token, column), SMALLEST, 0.0, load(x, token, column)))


@allocating
def _in_order(count: int) -> Any:
    return np.arange(count)


@allocating
def _mlp_chunk(table: Any, first: int, last: int, layers: Any, sums: Any) -> None:
    lower, upper = layers
    inputs, width, outputs = lower[2], upper[2], upper[3]
    height, backward = tile_height(1), len(table) > DX
    x, hidden, y = new_tile(height, inputs), new_tile(height, width), new_tile(height, outputs)
    dx, d_hidden = new_tile(height, inputs), new_tile(height, width)
    d_lower, d_upper = new_layer_sums(lower), new_layer_sums(upper)
    for row in range(first, last, rows_per_tile(1)):
        rows = (row, min(row + rows_per_tile(1), last))
        count = rows[1] - row
        move(table[X], rows, 1, x, (0, inputs), False)
        apply_layer(lower, x, count, hidden)
        _zero_unless_positive(hidden, count, hidden)
        if not backward:
            apply_layer(upper, hidden, count, y)
            move(table[Y], rows, 1, y, (0, outputs), True)
            continue
        move(table[Y], rows, 1, y, (0, outputs), False)
        layer_gradients(upper, hidden, count, y, d_hidden, d_upper)
        _zero_unless_positive(d_hidden, count, hidden)
        layer_gradients(lower, x, count, d_hidden, dx, d_lower)
        move(table[DX], rows, 1, dx, (0, inputs), True)
    if backward:
        rest = unpack_layer_sums(lower, d_lower, _in_order(width), sums)
        unpack_layer_sums(upper, d_upper, _in_order(outputs), rest)


@kernel
def mlp(table: Any, rows: int, weight_1: Any, bias_1: Any, weight_2: Any, bias_2: Any) -> Any:
    """Each row is one token."""
    lower = pack_layer(weight_1, bias_1, _in_order(len(bias_1)))
    upper = pack_layer(weight_2, bias_2, _in_order(len(bias_2)))
    chunks = count_chunks(rows, len(bias_1))
    weights = weight_1.size + bias_1.size + weight_2.size + bias_2.size
    sums = np.empty((chunks, weights if len(table) > DX else 0), np.float32)
    for chunk in prange(chunks):
        first, last = chunk_rows(chunk, chunks, rows)
        _mlp_chunk(table, first, last, (lower, upper), sums[chunk])
    return add_chunks(sums)


@routine
def _convolve(x: Any, count: int, taps: Any, transposed: bool, y: Any) -> None:
    length = len(taps)
    for first in range(0, count, length):
        for column in range(0, x.shape[1], LANES):
            for t in range(length):
                value = spread(0.0)
                for source in range(length):
                    lag = source - t if transposed else t - source
                    tap = load(taps, lag + length if lag < 0 else lag, column)
                    value = fma(tap, load(x, first + source, column), value)
                store(y, first + t, column, value)


@routine
def _correlate(x: Any, count: int, dy: Any, d_taps: Any) -> None:
    length = len(d_taps)
    for first in range(0, count, length):
        for column in range(0, x.shape[1], LANES):
            for lag in range(length):
                value = load(d_taps, lag, column)
                for t in range(length):
                    source = t - lag + length if t < lag else t - lag
                    value = fma(load(dy, first + t, column), load(x, first + source, column), value)
                store(d_taps, lag, column, value)


@allocating
def _filter_chunk(table: Any, first: int, last: int, weights: Any, sums: Any) -> None:
    length, dim = weights.shape
    height, columns, backward = tile_height(length), (0, dim), len(table) > DX
    x, y = new_tile(height, dim), new_tile(height, dim)
    taps, d_taps = new_tile(length, dim), new_tile(length, dim)
    for lag in range(length):
        for column in range(dim):
            taps[lag, column] = weights[lag, column]
    for row in range(first, last, rows_per_tile(length)):
        rows = (row, min(row + rows_per_tile(length), last))
        count = (rows[1] - row) * length
        move(table[X], rows, length, x, columns, False)
        if not backward:
            _convolve(x, count, taps, False, y)
            move(table[Y], rows, length, y, columns, True)
            continue
        move(table[Y], rows, length, y, columns, False)
        _correlate(x, count, y, d_taps)
        _convolve(y, count, taps, True, x)
        move(table[DX], rows, length, x, columns, True)
    for index in range(len(sums)):
        sums[index] = d_taps[index // dim, index % dim]


@kernel
def circular_filter(table: Any, rows: int, taps: Any) -> Any:
    chunks = count_chunks(rows, taps.size)
    sums = np.empty((chunks, taps.size if len(table) > DX else 0), np.float32)
    for chunk in prange(chunks):
        first, last = chunk_rows(chunk, chunks, rows)
        _filter_chunk(table, first, last, taps, sums[chunk])
    return add_chunks(sums)
