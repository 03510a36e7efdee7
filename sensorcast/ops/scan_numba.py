"""The selective scan on the CPU: it copies rows into tiles for `recurrence.py`. `scan.py` has the maths and shapes."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from sensorcast.errors import UserError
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
from sensorcast.ops.simd import FLUSH_DENORMALS, LANES, allocating, new_tile, swap_float_mode
from sensorcast.ops.threads import match_torch_threads
from sensorcast.ops.tiles import add_chunks, as_array, chunk_rows, count_chunks, move, rows_per_tile, tile_height, views

# The views are of u, delta, z, B and C, then of y or its gradient, and then of the gradients of the first five.
OUT, GRADIENTS = 5, 6


@allocating
def _scan_chunk(table: Any, first: int, last: int, A: Any, weights: Any, sums: Any) -> None:
    channels, states = A.shape
    length, backward = table[0, 4], len(table) > GRADIENTS
    starts = token_columns(channels, states)
    sizes = (channels, channels, channels, states, states)
    height = tile_height(length)
    tokens, y = new_tile(height, starts[-1]), new_tile(height, channels)
    d_tokens = new_tile(height if backward else 0, starts[-1])
    work, d_weights = new_workspace(length, states, backward), new_tile(states + 1, channels)
    mode = swap_float_mode(FLUSH_DENORMALS)
    for row in range(first, last, rows_per_tile(length)):
        rows = (row, min(row + rows_per_tile(length), last))
        count = (rows[1] - row) * length
        for part, size in enumerate(sizes):
            move(table[part], rows, length, tokens, (starts[part], starts[part] + size), False)
        if not backward:
            scan_tile(tokens, count, weights, work, y)
            move(table[OUT], rows, length, y, (0, channels), True)
            continue
        move(table[OUT], rows, length, y, (0, channels), False)
        scan_tile_gradients(tokens, count, weights, work, y, d_tokens, d_weights)
        for part, size in enumerate(sizes):
            move(table[GRADIENTS + part], rows, length, d_tokens, (starts[part], starts[part] + size), True)
    swap_float_mode(mode)
    if backward:
        unpack_sums(d_weights, channels, sums)


@cached_kernel(simd, tiles, recurrence, parallel=True, nogil=True)
def _scan(table: Any, rows: int, A: Any, D: Any) -> Any:
    """Going backward, it returns the gradients of A and D, end to end."""
    weights = pack_weights(A, D)
    chunks = count_chunks(rows, table[0, 4] * len(D))
    sums = np.empty((chunks, A.size + D.size if len(table) > GRADIENTS else 0), np.float32)
    for chunk in prange(chunks):
        first, last = chunk_rows(chunk, chunks, rows)
        _scan_chunk(table, first, last, A, weights, sums[chunk])
    return add_chunks(sums)


def _readable(x: Tensor) -> Tensor:
    """The kernel converts whole vectors of bfloat16 itself."""
    return x.float() if x.shape[-1] % LANES else x


def _run(inputs: list[Tensor], outputs: list[Tensor], A: Tensor, D: Tensor, reverse: bool) -> Tensor:
    u = inputs[0]
    if not u.is_cpu:
        raise UserError(f"The numba scan kernel runs on the CPU, not on {u.device}. Use the kernel 'auto'.")
    rows = u.shape[0] * (u.shape[2] if u.ndim == 4 else 1)
    match_torch_threads()
    return torch.from_numpy(_scan(views([*inputs, *outputs], reverse), rows, as_array(A), as_array(D)))


def forward(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor, reverse: bool) -> Tensor:
    inputs = [_readable(x) for x in (u, delta, z, B, C)]
    y = inputs[0].new_empty(u.shape)
    _run(inputs, [y], A, D, reverse)
    return y.to(u.dtype)


def backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor, dy: Tensor, reverse: bool
) -> tuple[Tensor, ...]:
    given = (u, delta, z, B, C)
    inputs = [_readable(x) for x in given]
    gradients = [x.new_empty(x.shape) for x in inputs]
    dA, dD = _run([*inputs, _readable(dy)], gradients, A, D, reverse).split([A.numel(), D.numel()])
    du, d_delta, dz, dB, dC = (gradient.to(x.dtype) for gradient, x in zip(gradients, given, strict=True))
    return du, d_delta, dA.view(A.shape).clone(), dB, dC, dD.clone(), dz
