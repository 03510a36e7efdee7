"""The selective scan on a tile, forward and backward. `scan.py` has the maths.

A token is one row of the tile: u, delta and z, each padded to whole vectors, and then B and C. Its gradient has the
same columns. The channels are scanned one vector at a time.
"""

from typing import Any

from sensorcast.ops.simd import (
    FLOAT_BYTES,
    LANES,
    LN2,
    LOG2E,
    add_to,
    address,
    allocating,
    exp2,
    fma,
    inlined,
    load,
    new_tile,
    number_at,
    padded,
    put_number,
    routine,
    softplus_and_sigmoid,
    spread,
    store,
    total,
)


@inlined
def token_columns(channels: int, states: int) -> tuple[int, int, int, int, int, int]:
    """Where u, delta, z, B and C start in a token, and where it ends."""
    width = padded(channels)
    return 0, width, 2 * width, 3 * width, 3 * width + states, 3 * width + 2 * states


@allocating
def pack_weights(A: Any, D: Any) -> Any:
    """A row for each state with A as a power of two, and then a row with D. Their gradients lie likewise."""
    channels, states = A.shape
    weights = new_tile(states + 1, channels)
    for channel in range(channels):
        weights[states, channel] = D[channel]
        for n in range(states):
            weights[n, channel] = A[channel, n] * LOG2E
    return weights


@routine
def unpack_sums(sums: Any, channels: int, out: Any) -> None:
    """Write the gradients of A and then of D to the flat `out`."""
    states = len(sums) - 1
    for channel in range(channels):
        out[channels * states + channel] = sums[states, channel]
        for n in range(states):
            out[channel * states + n] = sums[n, channel]


@allocating
def new_workspace(length: int, states: int, backward: bool) -> Any:
    """For one vector of one row: states, decays, step sizes, their slopes, and the gradient of the state."""
    kept = (length + 1 if backward else 1) * states
    by_step = new_tile(length, LANES), new_tile(length, LANES)
    return new_tile(kept, LANES), new_tile(kept, LANES), by_step[0], by_step[1], new_tile(states, LANES)


@inlined
def _walk_forth(
    tokens: Any, first: int, column: int, weights: Any, work: Any, y: Any, d_tokens: Any, keep: bool
) -> None:
    """Write y. With `keep`, keep every state, and take y to hold its gradient: it becomes that of the readout."""
    h, decays, dts, slopes, _ = work
    length, states = len(dts), len(weights) - 1
    _, DELTA, Z, B, C, _ = token_columns(weights.shape[1], states)
    advance = states if keep else 0
    for n in range(states):
        store(h, n, 0, spread(0.0))
    for t in range(length):
        dt, slope = softplus_and_sigmoid(load(tokens, first + t, DELTA + column))
        store(dts, t, 0, dt)
        if keep:
            store(slopes, t, 0, slope)
    for t in range(length):
        token = first + t
        u, dt = load(tokens, token, column), load(dts, t, 0)
        drive = dt * u
        readout = load(weights, states, column) * u
        for n in range(states):
            decay = exp2(dt * load(weights, n, column))
            h_n = fma(decay, load(h, t * advance + n, 0), drive * number_at(address(tokens, token, B + n)))
            store(h, (t + 1) * advance + n, 0, h_n)
            if keep:
                store(decays, t * states + n, 0, decay)
            readout = fma(h_n, number_at(address(tokens, token, C + n)), readout)
        z = load(tokens, token, Z + column)
        sigmoid = softplus_and_sigmoid(z)[1]
        if keep:
            dy = load(y, token, column)
            store(d_tokens, token, Z + column, dy * readout * (sigmoid * fma(z, 1.0 - sigmoid, 1.0)))
            store(y, token, column, dy * (z * sigmoid))
        else:
            store(y, token, column, readout * (z * sigmoid))


@inlined
def _add_number(at: int, x: Any, is_first: bool) -> None:
    put_number(at, x if is_first else x + number_at(at))


@inlined
def _walk_back(tokens: Any, first: int, column: int, weights: Any, work: Any, y: Any, d_tokens: Any, sums: Any) -> None:
    h, decays, dts, slopes, d_h = work
    length, states = len(dts), len(weights) - 1
    _, DELTA, _, B, C, _ = token_columns(weights.shape[1], states)
    for n in range(states):
        store(d_h, n, 0, spread(0.0))
    for t in range(length - 1, -1, -1):
        token = first + t
        u, dt, d_readout = load(tokens, token, column), load(dts, t, 0), load(y, token, column)
        drive = dt * u
        d_drive = d_dt = spread(0.0)
        dB, dC = address(d_tokens, token, B), address(d_tokens, token, C)
        for n in range(states):
            d_h_n = fma(d_readout, number_at(address(tokens, token, C + n)), load(d_h, n, 0))
            _add_number(dB + FLOAT_BYTES * n, total(d_h_n * drive), column == 0)
            _add_number(dC + FLOAT_BYTES * n, total(d_readout * load(h, (t + 1) * states + n, 0)), column == 0)
            d_drive = fma(d_h_n, number_at(address(tokens, token, B + n)), d_drive)
            d_before = d_h_n * load(decays, t * states + n, 0)
            store(d_h, n, 0, d_before)
            d_exponent = d_before * load(h, t * states + n, 0)
            d_dt = fma(d_exponent, load(weights, n, column), d_dt)
            store(sums, n, column, fma(d_exponent, dt, load(sums, n, column)))
        add_to(sums, states, column, d_readout * u)
        store(d_tokens, token, column, fma(d_drive, dt, d_readout * load(weights, states, column)))
        store(d_tokens, token, DELTA + column, fma(d_drive, u, d_dt * LN2) * load(slopes, t, 0))


@routine
def scan_tile(tokens: Any, count: int, weights: Any, work: Any, y: Any) -> None:
    """Scan the rows that make up the first `count` tokens, into `y`."""
    for first in range(0, count, len(work[2])):
        for column in range(0, weights.shape[1], LANES):
            _walk_forth(tokens, first, column, weights, work, y, y, False)


@routine
def scan_tile_gradients(tokens: Any, count: int, weights: Any, work: Any, dy: Any, d_tokens: Any, sums: Any) -> None:
    """Replay each row and walk back through it. It spoils `dy`, and adds the weights' gradients to `sums`."""
    for first in range(0, count, len(work[2])):
        for column in range(0, weights.shape[1], LANES):
            _walk_forth(tokens, first, column, weights, work, dy, d_tokens, True)
            _walk_back(tokens, first, column, weights, work, dy, d_tokens, sums)
