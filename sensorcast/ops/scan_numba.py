"""The selective scan on the CPU. `scan.py` has the maths and the shapes.

A row is scanned in blocks of LANES channels, each block one explicit SIMD vector: LLVM's loop vectoriser gives
up on strided rows, and its set-up costs more than a 32-channel loop does. The vector type lives in this file
because Numba's cache notices edits only to the file that holds the kernel.
"""

import math
import operator
import platform
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable
from torch import Tensor

from sensorcast.errors import UserError
from sensorcast.ops.compiling import cached_kernel
from sensorcast.ops.threads import match_torch_threads

LANES = 32
LN2 = math.log(2)
LOG2E = 1 / LN2
# Rows are dealt out in chunks whose size never depends on the thread count, so neither do the sums for dA and dD.
MIN_CHUNK_ROWS = 8
MAX_CHUNKS = 128
# Lines of the table that says where each tensor lies. OUT is y going forward and its gradient going backward.
U, DELTA, B, C, Z, OUT, D_U, D_DELTA, D_B, D_C, D_Z = range(11)

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_DENORMALS = 0x9FC0  # x86's default float mode, plus flush-to-zero and denormals-are-zero


class VectorType(types.Type):
    """LANES float32 values. A number converts to it by filling every lane."""

    def can_convert_from(self, typingctx: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Float | types.Integer) else None


vector = VectorType(f"float32x{LANES}")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _fill(builder: Any, value: Any) -> Any:
    lanes = ir.VectorType(value.type, LANES)(None)
    return builder.shuffle_vector(builder.insert_element(lanes, value, _INT(0)), lanes, _INTS(None))


@lower_cast(types.Number, VectorType)
def _from_number(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _fill(builder, context.cast(builder, value, source, types.float32))


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: vector(vector, vector) if vector in (a, b) else None)
    lower_builtin(function, VectorType, VectorType)(lambda _, builder, sig, args: getattr(builder, instruction)(*args))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM IR callable from a kernel, less its first argument, the IR builder."""

    def define(emit: Callable[..., Any]) -> Any:
        type_callable(emit)(lambda _: typer)
        lower_builtin(emit, *signature.args)(lambda _, builder, sig, args: emit(builder, *args))
        return emit

    typers = [lambda a: signature, lambda a, b: signature, lambda a, b, c: signature, lambda a, b, c, d: signature]
    typer: Any = typers[len(signature.args) - 1]  # Numba reads its parameters, so *args will not do
    return define


def _call(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **flags)


@_instruction(vector(vector))
def spread(builder: Any, number: Any) -> Any:
    return number


@_instruction(vector(vector, vector, vector))
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, c)


@_instruction(vector(vector, vector, vector, vector))
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """A NaN is never less, so it picks `otherwise`."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_instruction(types.float32(vector))
def total(builder: Any, x: Any) -> Any:
    return _call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", _FLOAT, _FLOAT(-0.0), x, fastmath=("reassoc",))


@_instruction(vector(vector))
def low_bits_as_exponent(builder: Any, x: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(x, _INTS), _fill(builder, _INT(23))), _FLOATS)


@_instruction(types.CPointer(types.float32)(types.int64))
def floats_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _FLOAT.as_pointer())


def _masked_access(builder: Any, address: Any, count: Any) -> tuple[Any, Any, Any]:
    count = builder.trunc(count, _INT)
    mask = builder.icmp_signed("<", _INTS(list(range(LANES))), _fill(builder, count))
    return builder.inttoptr(address, _FLOATS.as_pointer()), mask, builder.icmp_signed("==", count, _INT(LANES))


@_instruction(vector(types.int64, types.int64))
def read(builder: Any, address: Any, count: Any) -> Any:
    """`count` floats, then zeros. Masked access is slow on some CPUs, so a full block avoids it."""
    pointer, mask, full = _masked_access(builder, address, count)
    result = cgutils.alloca_once(builder, _FLOATS)
    with builder.if_else(full, likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(pointer, align=4), result)
        with part:
            name = f"llvm.masked.load.v{LANES}f32.p0"
            builder.store(_call(builder, name, _FLOATS, pointer, _INT(4), mask, _FLOATS(None)), result)
    return builder.load(result)


@_instruction(types.void(types.int64, types.int64, vector))
def write(builder: Any, address: Any, count: Any, x: Any) -> None:
    pointer, mask, full = _masked_access(builder, address, count)
    with builder.if_else(full, likely=True) as (whole, part):
        with whole:
            builder.store(x, pointer, align=4)
        with part:
            _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), x, pointer, _INT(4), mask)


@_instruction(types.void(types.int64))
def prefetch(builder: Any, address: Any) -> None:
    """Start to fetch a vector that will be written. Any address is safe."""
    for offset in range(0, 4 * LANES, 64):
        pointer = floats_at(builder, builder.add(address, address.type(offset)))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(1), _INT(3), _INT(1))


_VECTORS = types.float32[:, ::1]  # an array of shape (slots, LANES)


def _slot(builder: Any, array: Any, slot: Any) -> Any:
    data = builder.extract_value(array, default_manager[_VECTORS].get_field_position("data"))
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [slot])


@_instruction(vector(_VECTORS, types.int64))
def load(builder: Any, array: Any, slot: Any) -> Any:
    return builder.load(_slot(builder, array, slot), align=4)


@_instruction(types.void(_VECTORS, types.int64, vector))
def store(builder: Any, array: Any, slot: Any, x: Any) -> None:
    builder.store(x, _slot(builder, array, slot), align=4)


@_instruction(types.int32(types.int32))
def swap_float_mode(builder: Any, mode: Any) -> Any:
    """Set the thread's float mode and return the old one. Decaying states reach denormals, which are slow on x86."""
    if not _X86:
        return mode
    old, new = cgutils.alloca_once(builder, _INT), cgutils.alloca_once_value(builder, mode)
    for name, place in (("stmxcsr", old), ("ldmxcsr", new)):  # Numba 0.61's LLVM insists on pointers to bytes
        _call(builder, f"llvm.x86.sse.{name}", ir.VoidType(), builder.bitcast(place, cgutils.voidptr_t))
    return builder.load(old)


_PRIVATE: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_inner = njit(forceinline=True, **_PRIVATE)


@_inner
def exp2(x: Any) -> Any:
    """2**x for x <= 0, to a relative 2e-7: exactly 1 at 0, and exactly 0 from -127 down."""
    x = if_less(x, -127.0, -127.0, x)
    # Adding 1.5 * 2**23 rounds x into the low bits; the 127 is float32's exponent bias.
    magic = 1.5 * 2**23 + 127
    rounded = x + magic
    f = x - (rounded - magic)
    p = fma(fma(fma(fma(1.3264727e-3, f, 9.6715129e-3), f, 5.5507337e-2), f, 0.24022242), f, 0.69314698)
    return fma(p, f, 1.0) * low_bits_as_exponent(rounded)


@_inner
def softplus_and_sigmoid(x: Any) -> Any:
    """Both come from exp(-|x|), which cannot overflow. The one that a caller ignores is optimised away."""
    e = exp2(if_less(x, 0.0, x, 0.0 - x) * LOG2E)
    # log(1 + e) = 2 atanh(s), whose series is short because s <= 1/3.
    s = e / (e + 2.0)
    q = s * s
    series = fma(fma(fma(fma(fma(2 / 11, q, 2 / 9), q, 2 / 7), q, 2 / 5), q, 2 / 3), q, 2.0)
    return fma(series, s, if_less(x, 0.0, 0.0, x)), if_less(x, 0.0, e, 1.0) / (e + 1.0)


@_inner
def locate(table: Any, line: int, outer: int, inner: int, column: int) -> tuple[int, int]:
    """The address of a row's first step in one tensor, and the bytes from one step to the next."""
    return table[line, 0] + outer * table[line, 1] + inner * table[line, 3] + 4 * column, table[line, 2]


@njit(**_PRIVATE)
def _forward_rows(table: Any, rates: Any, skips: Any, sizes: Any, first: int, last: int) -> None:
    length, inners, channels, states = sizes
    h, dts = np.empty((states, LANES), np.float32), np.empty((length, LANES), np.float32)
    mode = swap_float_mode(_FLUSH_DENORMALS)
    for row in range(first, last):
        outer, inner = row // inners, row % inners
        B_at, B_step = locate(table, B, outer, inner, 0)
        C_at, C_step = locate(table, C, outer, inner, 0)
        for block in range(len(skips)):
            column = block * LANES
            count = min(LANES, channels - column)
            u_at, u_step = locate(table, U, outer, inner, column)
            delta_at, delta_step = locate(table, DELTA, outer, inner, column)
            z_at, z_step = locate(table, Z, outer, inner, column)
            y_at, y_step = locate(table, OUT, outer, inner, column)
            for n in range(states):
                store(h, n, 0.0)
            for t in range(length):
                store(dts, t, softplus_and_sigmoid(read(delta_at + t * delta_step, count))[0])
            for t in range(length):
                B_t, C_t = floats_at(B_at + t * B_step), floats_at(C_at + t * C_step)
                u, dt = read(u_at + t * u_step, count), load(dts, t)
                drive, readout = dt * u, load(skips, block) * u
                for n in range(states):
                    h_n = fma(exp2(dt * load(rates, block * states + n)), load(h, n), drive * B_t[n])
                    store(h, n, h_n)
                    readout = fma(h_n, C_t[n], readout)
                z = read(z_at + t * z_step, count)
                write(y_at + t * y_step, count, readout * (z * softplus_and_sigmoid(z)[1]))
    swap_float_mode(mode)


@njit(**_PRIVATE)
def _backward_rows(table: Any, rates: Any, skips: Any, sizes: Any, first: int, last: int, sums: Any) -> None:
    """Replay one block of one row, keeping its states, then walk back through it. `sums` gathers dA, then dD."""
    length, inners, channels, states = sizes
    h, decays = np.empty(((length + 1) * states, LANES), np.float32), np.empty((length * states, LANES), np.float32)
    dts, slopes = np.empty((length, LANES), np.float32), np.empty((length, LANES), np.float32)
    d_readouts, d_h = np.empty((length, LANES), np.float32), np.empty((states, LANES), np.float32)
    mode = swap_float_mode(_FLUSH_DENORMALS)
    for row in range(first, last):
        outer, inner = row // inners, row % inners
        B_at, B_step = locate(table, B, outer, inner, 0)
        C_at, C_step = locate(table, C, outer, inner, 0)
        dB_at, dB_step = locate(table, D_B, outer, inner, 0)
        dC_at, dC_step = locate(table, D_C, outer, inner, 0)
        for block in range(len(skips)):
            column = block * LANES
            count = min(LANES, channels - column)
            u_at, u_step = locate(table, U, outer, inner, column)
            delta_at, delta_step = locate(table, DELTA, outer, inner, column)
            z_at, z_step = locate(table, Z, outer, inner, column)
            dy_at, dy_step = locate(table, OUT, outer, inner, column)
            du_at, du_step = locate(table, D_U, outer, inner, column)
            d_delta_at, d_delta_step = locate(table, D_DELTA, outer, inner, column)
            dz_at, dz_step = locate(table, D_Z, outer, inner, column)
            for n in range(states):
                store(h, n, 0.0)
                store(d_h, n, 0.0)
            for t in range(length):
                dt, slope = softplus_and_sigmoid(read(delta_at + t * delta_step, count))
                store(dts, t, dt)
                store(slopes, t, slope)

            for t in range(length):
                B_t, C_t = floats_at(B_at + t * B_step), floats_at(C_at + t * C_step)
                u, dt = read(u_at + t * u_step, count), load(dts, t)
                drive, readout = dt * u, load(skips, block) * u
                # The walk back writes these in an order that the CPU cannot foresee on short rows.
                prefetch(du_at + t * du_step)
                prefetch(d_delta_at + t * d_delta_step)
                prefetch(dB_at + t * dB_step)
                prefetch(dC_at + t * dC_step)
                for n in range(states):
                    decay = exp2(dt * load(rates, block * states + n))
                    h_n = fma(decay, load(h, t * states + n), drive * B_t[n])
                    store(decays, t * states + n, decay)
                    store(h, (t + 1) * states + n, h_n)
                    readout = fma(h_n, C_t[n], readout)
                z, dy = read(z_at + t * z_step, count), read(dy_at + t * dy_step, count)
                sigmoid = softplus_and_sigmoid(z)[1]
                store(d_readouts, t, dy * (z * sigmoid))
                write(dz_at + t * dz_step, count, dy * readout * (sigmoid * fma(z, 1.0 - sigmoid, 1.0)))

            for t in range(length - 1, -1, -1):
                B_t, C_t = floats_at(B_at + t * B_step), floats_at(C_at + t * C_step)
                dB_t, dC_t = floats_at(dB_at + t * dB_step), floats_at(dC_at + t * dC_step)
                u, dt, d_readout = read(u_at + t * u_step, count), load(dts, t), load(d_readouts, t)
                drive, d_drive, d_dt = dt * u, spread(0.0), spread(0.0)
                for n in range(states):
                    weight = block * states + n
                    d_h_n = fma(d_readout, C_t[n], load(d_h, n))
                    dB_t[n] += total(d_h_n * drive)
                    dC_t[n] += total(d_readout * load(h, (t + 1) * states + n))
                    d_drive = fma(d_h_n, B_t[n], d_drive)
                    d_before = d_h_n * load(decays, t * states + n)
                    store(d_h, n, d_before)
                    d_exponent = d_before * load(h, t * states + n)
                    d_dt = fma(d_exponent, load(rates, weight), d_dt)
                    store(sums, weight, fma(d_exponent, dt, load(sums, weight)))
                store(sums, len(rates) + block, fma(d_readout, u, load(sums, len(rates) + block)))
                write(du_at + t * du_step, count, fma(d_drive, dt, d_readout * load(skips, block)))
                write(d_delta_at + t * d_delta_step, count, fma(d_drive, u, d_dt * LN2) * load(slopes, t))
    swap_float_mode(mode)


@cached_kernel(parallel=True, nogil=True)
def _forward_chunks(table: Any, rates: Any, skips: Any, sizes: Any, edges: Any) -> None:
    for chunk in prange(len(edges) - 1):
        _forward_rows(table, rates, skips, sizes, edges[chunk], edges[chunk + 1])


@cached_kernel(parallel=True, nogil=True)
def _backward_chunks(table: Any, rates: Any, skips: Any, sizes: Any, edges: Any, sums: Any) -> None:
    for chunk in prange(len(edges) - 1):
        _backward_rows(table, rates, skips, sizes, edges[chunk], edges[chunk + 1], sums[chunk])


def _empty(shape: torch.Size) -> Tensor:
    """Starts on a cache line. NumPy asks Linux for huge pages and torch does not, which saves many page faults."""
    memory = np.empty(shape.numel() + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return torch.from_numpy(memory[start : start + shape.numel()].reshape(shape))


def _plan(tensors: tuple[Tensor, ...], A: Tensor, D: Tensor, reverse: bool) -> tuple[Any, ...]:
    """The arguments that both kernels start with."""
    u = tensors[U]
    if not u.is_cpu:
        raise UserError(f"The numba scan kernel runs on the CPU, not on {u.device}. Use the kernel 'auto'.")
    length, inners = u.shape[1], u.shape[2] if u.ndim == 4 else 1
    channels, states = A.shape
    rows, blocks = u.shape[0] * inners, -(-channels // LANES)

    table = np.array([(x.data_ptr(), *x.stride()[:3]) for x in tensors], np.int64)
    table[:, 1:] *= 4
    if reverse:
        table[:, 0] += (length - 1) * table[:, 2]
        table[:, 2] *= -1

    rates, skips = np.zeros((blocks * LANES, states), np.float32), np.zeros(blocks * LANES, np.float32)
    rates[:channels], skips[:channels] = A.detach().numpy() * LOG2E, D.detach().numpy()
    rates = np.ascontiguousarray(rates.reshape(blocks, LANES, states).swapaxes(1, 2))

    chunk_rows = max(MIN_CHUNK_ROWS, -(-rows // MAX_CHUNKS))
    edges = np.minimum(np.arange(0, rows + chunk_rows, chunk_rows), rows)
    return table, rates.reshape(-1, LANES), skips.reshape(-1, LANES), (length, inners, channels, states), edges


def forward(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor, reverse: bool) -> Tensor:
    y = _empty(u.shape)
    match_torch_threads()
    _forward_chunks(*_plan((u, delta, B, C, z, y), A, D, reverse))
    return y


def backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor, dy: Tensor, reverse: bool
) -> tuple[Tensor, ...]:
    du, d_delta, dz = (_empty(u.shape) for _ in range(3))
    dB, dC = B.new_zeros(B.shape), C.new_zeros(C.shape)
    table, rates, skips, sizes, edges = _plan((u, delta, B, C, z, dy, du, d_delta, dB, dC, dz), A, D, reverse)
    sums = np.zeros((len(edges) - 1, len(rates) + len(skips), LANES), np.float32)
    match_torch_threads()
    _backward_chunks(table, rates, skips, sizes, edges, sums)

    # NumPy adds the chunks in order; torch's sum would split them by thread.
    with np.errstate(all="ignore"):
        summed = sums.sum(axis=0)
    channels, states = A.shape
    dA = summed[: len(rates)].reshape(len(skips), states, LANES).swapaxes(1, 2).reshape(skips.size, states)
    dD = summed[len(rates) :].ravel()
    return du, d_delta, torch.from_numpy(dA[:channels].copy()), dB, dC, torch.from_numpy(dD[:channels].copy()), dz
