"""The selective scan on a GPU. `scan.py` has the maths and the shapes.

Rows run in parallel and steps in order. A program keeps one (rows, channels, states) tile of h in registers.
Going backward it replays h a segment at a time into a scratch space that it reuses for tile after tile, so that
space does not grow with the batch. No two programs write to one address, so sums are the same on every run.

The kernels take each tensor as a *view*: a pointer to its first step, then its outer, step and inner strides.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from sensorcast.errors import UserError

TILE = 1024  # values of h per program: 8 for each thread of 4 warps
MAX_BLOCK_CHANNELS = 64
MAX_PROGRAMS = 1024  # going backward; each has its own scratch space
SEGMENT = 16  # steps from one checkpoint of h to the next

_kernel = triton.jit(do_not_specialize=["rows", "length", "inners"])  # a new batch size must not compile again


@triton.jit
def _softplus(x: tl.tensor) -> tl.tensor:
    # log(1 + e) = 2 atanh(s). Its series keeps the digits of a small e, which 1 + e would round away.
    e = tl.exp(-tl.abs(x))
    s = e / (e + 2.0)
    q = s * s
    return tl.where(x < 0, 0.0, x) + s * (2.0 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11))))))


@triton.jit
def _cursor(view: tl.tuple, row: tl.tensor, inners: tl.tensor, column: tl.tensor, mask: tl.tensor) -> tl.tuple:
    """Pointers to the first step of some rows, the stride of a step, and the mask. All offsets are 64-bit."""
    first = view[0] + (row // inners) * view[1] + (row % inners) * view[3] + column
    return first, tl.cast(view[2], tl.int64), mask


@triton.jit
def _read(cursor: tl.tuple, t: tl.tensor) -> tl.tensor:
    return tl.load(cursor[0] + t * cursor[1], cursor[2], 0.0)


@triton.jit
def _write(cursor: tl.tuple, t: tl.tensor, x: tl.tensor) -> None:
    tl.store(cursor[0] + t * cursor[1], x, cursor[2])


@triton.jit
def _weights(
    A_at: tl.tensor,
    D_at: tl.tensor,
    CHANNELS: tl.constexpr,
    STATES: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    BLOCK_STATES: tl.constexpr,
) -> tl.tuple:
    """This program's channels and states, and their A and D."""
    channel = tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS)[None, :, None]
    state = tl.arange(0, BLOCK_STATES)[None, None, :]
    A = tl.load(A_at + channel * STATES + state, (channel < CHANNELS) & (state < STATES), 0.0)
    return channel, state, A, tl.load(D_at + channel, channel < CHANNELS, 0.0)


@triton.jit
def _cursors(views: tl.tuple, row: tl.tensor, inners: tl.tensor, channels: tl.tuple, states: tl.tuple) -> tl.tuple:
    """For u, delta, B, C and z, or for their gradients. `channels` and `states` are each columns and their mask."""
    return (
        _cursor(views[0], row, inners, channels[0], channels[1]),
        _cursor(views[1], row, inners, channels[0], channels[1]),
        _cursor(views[2], row, inners, states[0], states[1]),
        _cursor(views[3], row, inners, states[0], states[1]),
        _cursor(views[4], row, inners, channels[0], channels[1]),
    )


@triton.jit
def _advance(h: tl.tensor, A: tl.tensor, u: tl.tensor, delta: tl.tensor, B: tl.tensor) -> tl.tensor:
    dt = _softplus(delta)
    return tl.exp(dt * A) * h + dt * u * B


@_kernel
def _forward_tile(
    u_view: tl.tuple,
    delta_view: tl.tuple,
    B_view: tl.tuple,
    C_view: tl.tuple,
    z_view: tl.tuple,
    y_view: tl.tuple,
    A_at: tl.tensor,
    D_at: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    inners: tl.tensor,
    CHANNELS: tl.constexpr,
    STATES: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    BLOCK_STATES: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None, None]
    channel, state, A, D = _weights(A_at, D_at, CHANNELS, STATES, BLOCK_CHANNELS, BLOCK_STATES)
    has_channel, has_state = (row < rows) & (channel < CHANNELS), (row < rows) & (state < STATES)
    views = (u_view, delta_view, B_view, C_view, z_view)
    u_at, delta_at, B_at, C_at, z_at = _cursors(views, row, inners, (channel, has_channel), (state, has_state))
    y_at = _cursor(y_view, row, inners, channel, has_channel)

    h = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS, BLOCK_STATES), tl.float32)
    for t in range(length):
        u, z = _read(u_at, t), _read(z_at, t)
        h = _advance(h, A, u, _read(delta_at, t), _read(B_at, t))
        readout = tl.sum(h * _read(C_at, t), 2, keep_dims=True) + D * u
        _write(y_at, t, readout * (z / (1.0 + tl.exp(-z))))


@_kernel
def _backward_tiles(
    u_view: tl.tuple,
    delta_view: tl.tuple,
    B_view: tl.tuple,
    C_view: tl.tuple,
    z_view: tl.tuple,
    dy_view: tl.tuple,
    du_view: tl.tuple,
    d_delta_view: tl.tuple,
    dB_view: tl.tuple,
    dC_view: tl.tuple,
    dz_view: tl.tuple,
    A_at: tl.tensor,
    D_at: tl.tensor,
    dA_at: tl.tensor,
    dD_at: tl.tensor,
    scratch: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    inners: tl.tensor,
    CHANNELS: tl.constexpr,
    STATES: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    BLOCK_STATES: tl.constexpr,
    SEGMENT: tl.constexpr,
) -> None:
    """Writes dA and dD for each group of rows, and dB and dC for each block of channels. The caller adds them up."""
    group, groups, block = tl.program_id(0), tl.num_programs(0), tl.program_id(1)
    tile_row = tl.arange(0, BLOCK_ROWS)[:, None, None]
    channel, state, A, D = _weights(A_at, D_at, CHANNELS, STATES, BLOCK_CHANNELS, BLOCK_STATES)
    views = (u_view, delta_view, B_view, C_view, z_view)
    d_views = (du_view, d_delta_view, dB_view, dC_view, dz_view)

    # This program's scratch: h before each step of one segment, then h before each segment.
    SLOT: tl.constexpr = BLOCK_ROWS * BLOCK_CHANNELS * BLOCK_STATES
    segments = tl.cdiv(length, SEGMENT).to(tl.int64)
    replay = scratch + (block * groups + group) * (SEGMENT + segments) * SLOT
    replay += (tile_row * BLOCK_CHANNELS + channel % BLOCK_CHANNELS) * BLOCK_STATES + state
    checkpoints = replay + SEGMENT * SLOT

    zeros = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS, BLOCK_STATES), tl.float32)
    dA, dD = zeros, tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS, 1), tl.float32)
    for tile in range(group, tl.cdiv(rows, BLOCK_ROWS), groups):
        row = tl.cast(tile, tl.int64) * BLOCK_ROWS + tile_row
        has_channel, has_state = (row < rows) & (channel < CHANNELS), (row < rows) & (state < STATES)
        channels = (channel, has_channel)
        u_at, delta_at, B_at, C_at, z_at = _cursors(views, row, inners, channels, (state, has_state))
        block_states = (block * STATES + state, has_state)
        du_at, d_delta_at, dB_at, dC_at, dz_at = _cursors(d_views, row, inners, channels, block_states)
        dy_at = _cursor(dy_view, row, inners, channel, has_channel)

        h = zeros
        tl.store(checkpoints, h)
        for segment in range(1, segments):
            for step in range(SEGMENT):
                t = tl.cast(segment - 1, tl.int64) * SEGMENT + step
                h = _advance(h, A, _read(u_at, t), _read(delta_at, t), _read(B_at, t))
            tl.store(checkpoints + tl.cast(segment, tl.int64) * SLOT, h)

        d_h = zeros
        for done in range(segments):
            start = (segments - 1 - done) * SEGMENT
            count = tl.minimum(length - start, SEGMENT)
            tl.debug_barrier()  # one thread may read what another wrote to the scratch space
            h = tl.load(checkpoints + (segments - 1 - done) * SLOT)
            for step in range(count):
                t = start + step
                tl.store(replay + step * SLOT, h)
                h = _advance(h, A, _read(u_at, t), _read(delta_at, t), _read(B_at, t))
            tl.debug_barrier()

            for step in range(count):
                t = start + count - 1 - step
                u = _read(u_at, t)
                delta = _read(delta_at, t)
                B, C = _read(B_at, t), _read(C_at, t)
                z = _read(z_at, t)
                dy = _read(dy_at, t)
                dt, sigmoid = _softplus(delta), 1.0 / (1.0 + tl.exp(-z))

                readout = tl.sum(h * C, 2, keep_dims=True) + D * u
                _write(dz_at, t, dy * readout * sigmoid * (1.0 + z * (1.0 - sigmoid)))
                d_readout = dy * (z * sigmoid)
                d_h += d_readout * C
                d_drive = tl.sum(d_h * B, 2, keep_dims=True)
                _write(dB_at, t, tl.sum(d_h * (dt * u), 1, keep_dims=True))
                _write(dC_at, t, tl.sum(h * d_readout, 1, keep_dims=True))
                _write(du_at, t, d_drive * dt + d_readout * D)

                h = tl.load(replay + (t - start) * SLOT)
                d_h *= tl.exp(dt * A)
                d_dt = tl.sum(d_h * h * A, 2, keep_dims=True) + d_drive * u
                _write(d_delta_at, t, d_dt / (1.0 + tl.exp(-delta)))
                dA += d_h * h * dt
                dD += d_readout * u
        tl.debug_barrier()

    weight = group * CHANNELS + channel
    tl.store(dA_at + weight * STATES + state, tl.sum(dA, 0, keep_dims=True), (channel < CHANNELS) & (state < STATES))
    tl.store(dD_at + weight, tl.sum(dD, 0, keep_dims=True), channel < CHANNELS)


def _views(reverse: bool, *tensors: Tensor) -> list[tuple[Tensor, int, int, int]]:
    """A reversed scan starts at the last step and has a negative stride."""
    first, sign = (-1, -1) if reverse else (0, 1)
    return [(x[:, first], x.stride(0), sign * x.stride(1), x.stride(2) if x.ndim == 4 else 0) for x in tensors]


def _check_device(u: Tensor) -> None:
    if not u.is_cuda and isinstance(_forward_tile, triton.JITFunction):  # Triton's interpreter takes any device
        raise UserError(f"The triton scan kernel runs on a CUDA device, not on {u.device}. Use the kernel 'auto'.")


def _plan(u: Tensor, A: Tensor) -> tuple[dict[str, int], int, int]:
    """The sizes that both kernels take, the number of tiles of rows, and the number of blocks of channels."""
    _check_device(u)
    channels, states = A.shape
    inners = u.shape[2] if u.ndim == 4 else 1
    rows = u.shape[0] * inners
    block_channels = min(triton.next_power_of_2(channels), MAX_BLOCK_CHANNELS)
    block_states = triton.next_power_of_2(states)
    block_rows = max(1, TILE // (block_channels * block_states))
    sizes = {"rows": rows, "length": u.shape[1], "inners": inners, "CHANNELS": channels, "STATES": states}
    sizes |= {"BLOCK_ROWS": block_rows, "BLOCK_CHANNELS": block_channels, "BLOCK_STATES": block_states}
    return sizes, triton.cdiv(rows, block_rows), triton.cdiv(channels, block_channels)


def forward(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor, reverse: bool) -> Tensor:
    sizes, tiles, blocks = _plan(u, A)
    y = u.new_empty(u.shape)
    with torch.cuda.device_of(u):
        _forward_tile[tiles, blocks](*_views(reverse, u, delta, B, C, z, y), A.contiguous(), D, **sizes)
    return y


def backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor, dy: Tensor, reverse: bool
) -> tuple[Tensor, ...]:
    sizes, tiles, blocks = _plan(u, A)
    groups = min(tiles, max(1, MAX_PROGRAMS // blocks))
    du, d_delta, dz = (u.new_empty(u.shape) for _ in range(3))
    dB, dC = (B.new_empty(*B.shape[:-1], blocks, B.shape[-1]) for _ in range(2))
    dA, dD = A.new_empty(groups, *A.shape), D.new_empty(groups, *D.shape)
    slots = SEGMENT + triton.cdiv(u.shape[1], SEGMENT)
    scratch = u.new_empty(blocks, groups, slots, sizes["BLOCK_ROWS"], sizes["BLOCK_CHANNELS"], sizes["BLOCK_STATES"])
    views = _views(reverse, u, delta, B, C, z, dy, du, d_delta, dB.flatten(-2), dC.flatten(-2), dz)
    with torch.cuda.device_of(u):
        _backward_tiles[groups, blocks](*views, A.contiguous(), D, dA, dD, scratch, **sizes, SEGMENT=SEGMENT)
    return du, d_delta, dA.sum(0), dB.sum(-2), dC.sum(-2), dD.sum(0), dz
