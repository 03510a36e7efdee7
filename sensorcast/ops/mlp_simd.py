"""The vector instructions of `mlp_numba.py`: a matrix product that finishes each tile while it is still in registers.

Everything here takes raw addresses, and strides in bytes. `half` means that operands are bfloat16; sums are always
float32. The product steps through 32-bit words, which hold one float32 or two bfloat16 of neighbouring depths.

Numba's cache does not notice edits to this file: touch `mlp_numba.py` after one.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES and "+avx512f" in _FEATURES
# A wide tile is 6 rows of VECTORS vectors, and a narrow one ROWS rows of one. Either keeps its sums in registers.
LANES, VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2)
ROWS = 12

_FLOAT, _SHORT, _INT, _LONG = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)
_FLOATS, _SHORTS, _INTS = (ir.VectorType(kind, LANES) for kind in (_FLOAT, _SHORT, _INT))
_ZEROS = _FLOATS(None)


def _ints(value: int) -> Any:
    return _INTS([value] * LANES)


class Code:
    """Writes instructions for one precision."""

    def __init__(self, builder: Any, half: bool) -> None:
        self.ir, self.half, self.size = builder, half, 2 if half else 4

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), arguments)

    def at(self, address: Any, count: Any, stride: Any = 1) -> Any:
        count, stride = (_LONG(x) if isinstance(x, int) else x for x in (count, stride))
        return self.ir.add(address, self.ir.mul(count, stride))

    def load(self, kind: Any, address: Any) -> Any:
        return self.ir.load(self.ir.inttoptr(address, kind.as_pointer()), align=2)

    def store(self, value: Any, address: Any) -> None:
        self.ir.store(value, self.ir.inttoptr(address, value.type.as_pointer()), align=2)

    def add_to(self, value: Any, address: Any) -> None:
        self.store(self.ir.fadd(self.load(_FLOATS, address), value), address)

    def fill(self, value: Any) -> Any:
        lanes = ir.VectorType(value.type, LANES)(None)
        return self.ir.shuffle_vector(self.ir.insert_element(lanes, value, _INT(0)), lanes, _INTS(None))

    def widen(self, address: Any) -> Any:
        return self.ir.zext(self.load(_SHORTS, address), _INTS)

    def load_operand(self, address: Any) -> Any:
        if self.half:
            return self.ir.bitcast(self.ir.shl(self.widen(address), _ints(16)), _FLOATS)
        return self.load(_FLOATS, address)

    def store_operand(self, value: Any, address: Any) -> None:
        self.store(self.call("llvm.x86.avx512bf16.cvtneps2bf16.512", _SHORTS, value) if self.half else value, address)

    def multiply_add(self, left: Any, right: Any, total: Any) -> Any:
        if self.half:
            return self.call("llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, total, right, left)
        return self.call(f"llvm.fmuladd.v{LANES}f32", _FLOATS, left, right, total)

    def repeat(self, count: Any, step: int = 1) -> Iterator[Any]:
        """The body of the caller's `for` is written once, and runs `count / step` times."""
        with cgutils.for_range_slice(self.ir, _LONG(0), count, _LONG(step)) as (index, _):
            yield index


def _kernel(write: Callable[..., None]) -> Any:
    """Make `write(code, *values)` callable from Numba as `kernel(half, values)`, where `values` are int64."""

    def typed(typing: Any, half: Any, values: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            numbers = cgutils.unpack_tuple(builder, arguments[1])
            if not HAS_BFLOAT16:
                return write(Code(builder, False), *numbers)
            with builder.if_else(arguments[0]) as branches:
                for branch, is_half in zip(branches, (True, False), strict=True):
                    with branch:
                        write(Code(builder, is_half), *numbers)

        return types.void(types.boolean, types.UniTuple(types.int64, len(values))), lower

    return intrinsic(typed)


def _product(finish: Callable[..., None]) -> Any:
    """A kernel for `left @ panel`. It hands each row of sums to `finish(code, sums, row, *rest)`."""

    def write(
        code: Code, rows: Any, columns: Any, depth: Any, left: Any, by_row: Any, by_word: Any, panel: Any, *rest: Any
    ) -> None:
        builder, word, words = code.ir, *((_INT, _INTS) if code.half else (_FLOAT, _FLOATS))
        steps = builder.udiv(depth, _LONG(4 // code.size))

        def tiles(height: int, vectors: int) -> None:
            for top in code.repeat(rows, height):
                sums = [[cgutils.alloca_once_value(builder, _ZEROS) for _ in range(vectors)] for _ in range(height)]
                corner = code.at(left, top, by_row)
                for step in code.repeat(steps):
                    line = code.at(panel, step, 4 * LANES * vectors)
                    rights = [code.load(words, code.at(line, 4 * LANES * vector)) for vector in range(vectors)]
                    for row, totals in enumerate(sums):
                        value = code.fill(code.load(word, code.at(code.at(corner, step, by_word), row, by_row)))
                        for right, total in zip(rights, totals, strict=True):
                            builder.store(code.multiply_add(value, right, builder.load(total)), total)
                for row, totals in enumerate(sums):
                    finish(code, [builder.load(total) for total in totals], code.at(top, row), *rest)

        with builder.if_else(builder.icmp_signed(">", columns, _LONG(LANES))) as (wide, narrow):
            with wide:
                tiles(ROWS // 2, VECTORS)
            with narrow:
                tiles(ROWS, 1)

    return _kernel(write)


def _biased(code: Code, sums: Sequence[Any], row: Any, table: Any, column: Any) -> list[Any]:
    """A line of `table` holds the addresses of the row's two biases, and its dropout key."""
    for field in (0, 8):
        bias = code.at(code.load(_LONG, code.at(code.at(table, row, 24), field)), column, 4)
        sums = [code.ir.fadd(x, code.load(_FLOATS, code.at(bias, 4 * LANES * at))) for at, x in enumerate(sums)]
    return list(sums)


def _mix(builder: Any, keys: Any) -> Any:
    """An integer hash, so that dropout needs no generator state."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        keys = builder.mul(builder.xor(keys, builder.lshr(keys, _ints(shift))), _ints(factor))
    return keys


@_product
def activate(
    code: Code, sums: Sequence[Any], row: Any, out: Any, stride: Any, table: Any, column: Any, drop_below: Any
) -> None:
    """Biases, ReLU and dropout. A unit drops when its 32 random bits are too small."""
    builder = code.ir
    key = code.fill(code.load(_INT, code.at(code.at(table, row, 24), 16)))
    least = code.fill(builder.trunc(drop_below, _INT))
    for at, value in enumerate(_biased(code, sums, row, table, column)):
        units = builder.add(code.fill(builder.trunc(column, _INT)), _INTS(list(range(at * LANES, (at + 1) * LANES))))
        draws = _mix(builder, builder.add(key, builder.mul(units, _ints(0x9E3779B9))))
        on = builder.and_(builder.fcmp_unordered(">", value, _ZEROS), builder.icmp_unsigned(">=", draws, least))
        target = code.at(code.at(out, row, stride), at * LANES * code.size)
        code.store_operand(builder.select(on, value, _ZEROS), target)


@_product
def project(code: Code, sums: Sequence[Any], row: Any, out: Any, stride: Any, table: Any, column: Any) -> None:
    """Biases alone, to float32."""
    for at, value in enumerate(_biased(code, sums, row, table, column)):
        code.store(value, code.at(code.at(out, row, stride), 4 * LANES * at))


@_product
def gate(code: Code, sums: Sequence[Any], row: Any, out: Any, stride: Any, units: Any, unit_stride: Any) -> None:
    """Zero the gradient of the units that were off."""
    for at, value in enumerate(sums):
        offset, kind = at * LANES * code.size, _SHORTS if code.half else _INTS
        on = code.ir.icmp_unsigned("!=", code.load(kind, code.at(code.at(units, row, unit_stride), offset)), kind(None))
        code.store_operand(code.ir.select(on, value, _ZEROS), code.at(code.at(out, row, stride), offset))


@_product
def accumulate(code: Code, sums: Sequence[Any], row: Any, out: Any, stride: Any) -> None:
    for at, value in enumerate(sums):
        code.add_to(value, code.at(code.at(out, row, stride), 4 * LANES * at))


@_kernel
def to_words(code: Code, rows: Any, columns: Any, source: Any, stride: Any, out: Any, out_stride: Any) -> None:
    """Copy rows for a product that sums over them. In bfloat16, each two rows become one of words."""
    for line in code.repeat(code.ir.udiv(rows, _LONG(4 // code.size))):
        start = code.at(source, code.ir.mul(line, _LONG(4 // code.size)), stride)
        for column in code.repeat(columns, LANES):
            address = code.at(start, column, code.size)
            if code.half:
                words = code.ir.or_(code.widen(address), code.ir.shl(code.widen(code.at(address, stride)), _ints(16)))
            else:
                words = code.load(_INTS, address)
            code.store(words, code.at(code.at(out, line, out_stride), column, 4))


@_kernel
def add_twice(code: Code, columns: Any, source: Any, first: Any, second: Any) -> None:
    """Add a row of operands to two float32 rows."""
    for column in code.repeat(columns, LANES):
        value = code.load_operand(code.at(source, column, code.size))
        for target in (first, second):
            code.add_to(value, code.at(target, column, 4))


@_kernel
def to_operands(code: Code, columns: Any, source: Any, out: Any) -> None:
    """Copy a float32 row, rounding it if need be."""
    for column in code.repeat(columns, LANES):
        code.store_operand(code.load(_FLOATS, code.at(source, column, 4)), code.at(out, column, code.size))


@_kernel
def copy_floats(code: Code, count: Any, source: Any, stride: Any, out: Any, out_stride: Any) -> None:
    def copy(*strides: Any) -> None:
        for index in code.repeat(count):
            code.store(code.load(_FLOAT, code.at(source, index, strides[0])), code.at(out, index, strides[1]))

    dense = code.ir.and_(*(code.ir.icmp_signed("==", each, _LONG(4)) for each in (stride, out_stride)))
    with code.ir.if_else(dense) as (vectors, scalars):
        with vectors:
            copy(4, 4)
        with scalars:
            copy(stride, out_stride)


@_kernel
def clear_floats(code: Code, count: Any, out: Any) -> None:
    for index in code.repeat(count):
        code.store(_FLOAT(0), code.at(out, index, 4))
