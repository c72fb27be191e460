"""Operations on the rows of matrices, eight numbers at a time.

The density is a few hundred such operations on rows of ten to fifty numbers, which is too short for the loops that
LLVM vectorises by itself: its set-up would take most of the time. Rows are padded, so no loop has a remainder.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    """The typing and code of an operation on row i of y and row j of x, over the width of y."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        def row(position: int) -> tuple[ir.Value, ir.Value]:
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            width, stride = builder.extract_value(array.shape, 1), builder.extract_value(array.strides, 0)
            first = builder.gep(
                array.data, [builder.mul(arguments[position + 1], builder.ashr(stride, stride.type(3)))]
            )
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


@contextmanager
def _loop(builder: ir.IRBuilder, count: ir.Value) -> Iterator[ir.Value]:
    """for k in range(count), with count at least 1. It is not to be unrolled, as it seldom runs more than twice."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    k = builder.phi(count.type)
    yield k
    following = builder.add(k, count.type(1))
    k.add_incoming(count.type(0), before)
    k.add_incoming(following, body)
    hints = builder.module.add_metadata(
        [builder.module.add_metadata(["llvm.loop.unroll.disable"]), body.name + builder.function.name]
    )
    hints.operands = (hints, hints.operands[0])  # LLVM wants a loop's hints to begin with themselves
    builder.cbranch(builder.icmp_unsigned("<", following, count), body, after).set_metadata("llvm.loop", hints)
    builder.position_at_end(after)


def _load(builder: ir.IRBuilder, row: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(builder.gep(row, [index]), align=8)


def _emit_set(builder: ir.IRBuilder, y: ir.Value, x: ir.Value, n_vectors: ir.Value, a: ir.Value) -> None:
    with _loop(builder, n_vectors) as k:
        builder.store(builder.fmul(a, _load(builder, x, k)), builder.gep(y, [k]), align=8)


def _emit_add(builder: ir.IRBuilder, y: ir.Value, x: ir.Value, n_vectors: ir.Value, a: ir.Value) -> None:
    with _loop(builder, n_vectors) as k:
        product = builder.fmul(a, _load(builder, x, k), flags=_FLAGS)
        total = builder.fadd(_load(builder, y, k), product, flags=_FLAGS)
        builder.store(total, builder.gep(y, [k]), align=8)


def _emit_dot(builder: ir.IRBuilder, y: ir.Value, x: ir.Value, n_vectors: ir.Value, _: None) -> ir.Value:
    total = cgutils.alloca_once_value(builder, _VECTOR(None))
    with _loop(builder, n_vectors) as k:
        product = builder.fmul(_load(builder, y, k), _load(builder, x, k), flags=_FLAGS)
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
