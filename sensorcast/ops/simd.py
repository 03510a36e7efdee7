"""An explicit SIMD vector for Numba kernels, and the arithmetic that the scan needs on it.

LLVM's loop vectoriser gives up on strided rows, and its set-up costs more than a 32-channel loop does. So kernels copy
a few rows at a time into *tiles*: small float32 matrices that stay in the cache, with rows of whole vectors.
"""

import math
import operator
import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_jitable, register_model, type_callable

LANES = 32
LN2 = math.log(2)
LOG2E = 1 / LN2
FLOAT_BYTES = 4
CACHE_LINE = 64  # bytes
FLUSH_DENORMALS = 0x9FC0  # x86's default float mode, plus flush-to-zero and denormals-are-zero

_FLOAT, _SHORT, _INT = ir.FloatType(), ir.IntType(16), ir.IntType(32)
_FLOATS, _SHORTS, _INTS = (ir.VectorType(kind, LANES) for kind in (_FLOAT, _SHORT, _INT))
_X86 = platform.machine().lower() in ("x86_64", "amd64")

# Unlike `njit`, this does not compile a function again for each constant that it is called with.
_private = partial(register_jitable, error_model="numpy", no_cfunc_wrapper=True)
allocating = _private()  # a function that only kernels call
routine = _private(_nrt=False)  # one that makes no array, and so need not count references
inlined = _private(_nrt=False, forceinline=True)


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


@_instruction(types.float32(types.int64))
def number_at(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _FLOAT.as_pointer()))


@_instruction(vector(types.int64))
def vector_at(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _FLOATS.as_pointer()), align=4)


@_instruction(types.void(types.int64, vector))
def put_vector(builder: Any, address: Any, x: Any) -> None:
    builder.store(x, builder.inttoptr(address, _FLOATS.as_pointer()), align=4)


@_instruction(types.void(types.int64, types.float32))
def put_number(builder: Any, address: Any, x: Any) -> None:
    builder.store(x, builder.inttoptr(address, _FLOAT.as_pointer()))


@_instruction(vector(types.int64))
def bfloat16_at(builder: Any, address: Any) -> Any:
    bits = builder.zext(builder.load(builder.inttoptr(address, _SHORTS.as_pointer()), align=2), _INTS)
    return builder.bitcast(builder.shl(bits, _fill(builder, _INT(16))), _FLOATS)


@_instruction(types.void(types.int64, vector))
def put_bfloat16(builder: Any, address: Any, x: Any) -> None:
    """Rounds to the nearest, and a tie to even, as torch does."""
    one, half, shift, nan = (_fill(builder, _INT(number)) for number in (1, 0x7FFF, 16, 0x7FC0))
    bits = builder.bitcast(x, _INTS)
    odd = builder.and_(builder.lshr(bits, shift), one)
    rounded = builder.lshr(builder.add(builder.add(bits, half), odd), shift)
    rounded = builder.select(builder.fcmp_unordered("uno", x, x), nan, rounded)
    builder.store(builder.trunc(rounded, _SHORTS), builder.inttoptr(address, _SHORTS.as_pointer()), align=2)


@_instruction(types.int32(types.int32))
def swap_float_mode(builder: Any, mode: Any) -> Any:
    """Set the thread's float mode and return the old one. Decaying states reach denormals, which are slow on x86."""
    if not _X86:
        return mode
    old, new = cgutils.alloca_once(builder, _INT), cgutils.alloca_once_value(builder, mode)
    for name, place in (("stmxcsr", old), ("ldmxcsr", new)):  # Numba 0.61's LLVM insists on pointers to bytes
        _call(builder, f"llvm.x86.sse.{name}", ir.VoidType(), builder.bitcast(place, cgutils.voidptr_t))
    return builder.load(old)


@inlined
def exp2(x: Any) -> Any:
    """2**x for x <= 0, to a relative 2e-7: exactly 1 at 0, and exactly 0 from -127 down."""
    x = if_less(x, -127.0, -127.0, x)
    # Adding 1.5 * 2**23 rounds x into the low bits; the 127 is float32's exponent bias.
    magic = 1.5 * 2**23 + 127
    rounded = x + magic
    f = x - (rounded - magic)
    p = fma(fma(fma(fma(1.3264727e-3, f, 9.6715129e-3), f, 5.5507337e-2), f, 0.24022242), f, 0.69314698)
    return fma(p, f, 1.0) * low_bits_as_exponent(rounded)


@inlined
def softplus_and_sigmoid(x: Any) -> Any:
    """Both come from exp(-|x|), which cannot overflow. The one that a caller ignores is optimised away."""
    e = exp2(if_less(x, 0.0, x, 0.0 - x) * LOG2E)
    # log(1 + e) = 2 atanh(s), whose series is short because s <= 1/3.
    s = e / (e + 2.0)
    q = s * s
    series = fma(fma(fma(fma(fma(2 / 11, q, 2 / 9), q, 2 / 7), q, 2 / 5), q, 2 / 3), q, 2.0)
    return fma(series, s, if_less(x, 0.0, 0.0, x)), if_less(x, 0.0, e, 1.0) / (e + 1.0)


@inlined
def padded(columns: int) -> int:
    """The next whole number of vectors, in floats."""
    return -(-columns // LANES) * LANES


@allocating
def new_tile(rows: int, columns: int) -> Any:
    """Zeros that start on a cache line, with `columns` padded to whole vectors."""
    size = rows * padded(columns)
    memory = np.zeros(size + CACHE_LINE // FLOAT_BYTES, np.float32)
    start = -np.int64(memory.ctypes.data) % CACHE_LINE // FLOAT_BYTES
    return memory[start : start + size].reshape(rows, padded(columns))


@inlined
def address(tile: Any, row: int, column: int) -> Any:
    return np.int64(tile.ctypes.data) + FLOAT_BYTES * (row * tile.shape[1] + column)


@inlined
def load(tile: Any, row: int, column: int) -> Any:
    return vector_at(address(tile, row, column))


@inlined
def store(tile: Any, row: int, column: int, x: Any) -> None:
    put_vector(address(tile, row, column), x)


@inlined
def add_to(tile: Any, row: int, column: int, x: Any) -> None:
    store(tile, row, column, load(tile, row, column) + x)
