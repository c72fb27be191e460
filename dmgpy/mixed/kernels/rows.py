"""Operations on the rows of matrices, eight numbers at a time.

The density is a few hundred such operations on rows of ten to fifty numbers, which is too short for the loops that
LLVM vectorises by itself: its set-up would take most of the time. Rows are padded, so no loop has a remainder.
"""

from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

intrinsic: Any = numba.extending.intrinsic  # its stub counts the typing context among the caller's arguments

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FLAGS = ("contract", "reassoc")


def padded(n_rows: int, n_columns: int) -> np.ndarray:
    """Zeros, with rows that fill whole vectors and start on cache lines."""
    width = max(1, -(-n_columns // LANES)) * LANES
    buffer = np.zeros(n_rows * width + LANES)
    start = -(buffer.ctypes.data // 8) % LANES
    return buffer[start : start + n_rows * width].reshape(n_rows, width)


def _row_operation(result: types.Type, emit: Callable[..., Any], scaled: bool) -> Callable[..., tuple]:
    """The typing and code of an operation on row i of y and row j of x, both of one width."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        def row(position: int) -> tuple[ir.Value, ir.Value]:
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            width = builder.extract_value(array.shape, 1)
            first = builder.gep(array.data, [builder.mul(arguments[position + 1], width)])
            return builder.bitcast(first, _VECTOR.as_pointer()), builder.udiv(width, width.type(LANES))

        (y, n_vectors), (x, _) = row(0), row(3 if scaled else 2)
        return emit(builder, y, x, n_vectors, _broadcast(builder, arguments[2]) if scaled else None)

    def typed(y: types.Type, x: types.Type) -> tuple:
        scalar = (types.float64,) if scaled else ()
        return result(y, types.intp, *scalar, x, types.intp), generate

    return typed


def _broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    single = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)(None))


def _load(builder: ir.IRBuilder, row: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(builder.gep(row, [index]), align=8)


def _emit_set(builder: ir.IRBuilder, y: ir.Value, x: ir.Value, n_vectors: ir.Value, a: ir.Value) -> None:
    with cgutils.for_range(builder, n_vectors) as loop:
        builder.store(builder.fmul(a, _load(builder, x, loop.index)), builder.gep(y, [loop.index]), align=8)


def _emit_add(builder: ir.IRBuilder, y: ir.Value, x: ir.Value, n_vectors: ir.Value, a: ir.Value) -> None:
    with cgutils.for_range(builder, n_vectors) as loop:
        product = builder.fmul(a, _load(builder, x, loop.index), flags=_FLAGS)
        total = builder.fadd(_load(builder, y, loop.index), product, flags=_FLAGS)
        builder.store(total, builder.gep(y, [loop.index]), align=8)


def _emit_dot(builder: ir.IRBuilder, y: ir.Value, x: ir.Value, n_vectors: ir.Value, _: None) -> ir.Value:
    total = cgutils.alloca_once_value(builder, _VECTOR(None))
    with cgutils.for_range(builder, n_vectors) as loop:
        product = builder.fmul(_load(builder, y, loop.index), _load(builder, x, loop.index), flags=_FLAGS)
        builder.store(builder.fadd(builder.load(total), product, flags=_FLAGS), total)
    signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
    add_lanes = cgutils.get_or_insert_function(builder.module, signature, f"llvm.vector.reduce.fadd.v{LANES}f64")
    return builder.call(add_lanes, [ir.DoubleType()(-0.0), builder.load(total)], fastmath=_FLAGS)


@intrinsic
def set_row(_: Any, y: Any, i: Any, a: Any, x: Any, j: Any) -> tuple:
    """y[i] = a * x[j]"""
    return _row_operation(types.none, _emit_set, scaled=True)(y, x)


@intrinsic
def add_row(_: Any, y: Any, i: Any, a: Any, x: Any, j: Any) -> tuple:
    """y[i] += a * x[j]"""
    return _row_operation(types.none, _emit_add, scaled=True)(y, x)


@intrinsic
def dot_rows(_: Any, y: Any, i: Any, x: Any, j: Any) -> tuple:
    """y[i] . x[j]"""
    return _row_operation(types.float64, _emit_dot, scaled=False)(y, x)
