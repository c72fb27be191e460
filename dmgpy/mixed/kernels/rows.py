"""Vector instructions for the kernels: operations on rows, eight numbers at a time, and then on tiles of such rows.

The density is a few hundred such operations on rows of ten to fifty numbers, which is too short for the loops that
LLVM vectorises by itself: its set-up would take most of the time. Rows are padded, so no loop has a remainder.

No bound is checked. An operation on rows runs over the width of its first matrix, which must be a positive multiple of
`LANES`, and every other matrix must be at least as wide. Each must be float64, with contiguous rows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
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


def _operation(result: types.Type, emit: Callable[..., Any], y: types.Type, *others: types.Type) -> tuple:
    """The typing and code of an operation on rows, over the width of y. A matrix is followed by its row's number.

    `emit` gets the number of vectors in a row, and then a pointer for each row and a vector for each scalar.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        operands, widths, remaining = [], [], zip(signature.args, arguments, strict=True)
        for kind, value in remaining:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                width, stride = builder.extract_value(array.shape, 1), builder.extract_value(array.strides, 0)
                first = builder.gep(array.data, [builder.mul(next(remaining)[1], builder.ashr(stride, stride.type(3)))])
                operands.append(builder.bitcast(first, _VECTOR.as_pointer()))
                widths.append(width)
            else:
                operands.append(_broadcast(builder, value))
        return emit(builder, builder.udiv(widths[0], widths[0].type(LANES)), *operands)

    kinds = [(kind, types.intp) if isinstance(kind, types.Array) else (types.float64,) for kind in (y, *others)]
    return result(*chain(*kinds)), generate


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


def _add_product(builder: ir.IRBuilder, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fadd(total, builder.fmul(a, b, flags=_FLAGS), flags=_FLAGS)


def _emit_products(builder: ir.IRBuilder, n_vectors: ir.Value, y: ir.Value, a: ir.Value, x: ir.Value) -> None:
    with _loop(builder, n_vectors) as k:
        total = _add_product(builder, *(_load(builder, row, k) for row in (y, a, x)))
        builder.store(total, builder.gep(y, [k]), align=8)


def _emit_set(builder: ir.IRBuilder, n_vectors: ir.Value, y: ir.Value, a: ir.Value, x: ir.Value, *more: Any) -> None:
    with _loop(builder, n_vectors) as k:
        total = builder.fmul(a, _load(builder, x, k))
        if more:
            total = _add_product(builder, total, more[0], _load(builder, more[1], k))
        builder.store(total, builder.gep(y, [k]), align=8)


def _emit_add(builder: ir.IRBuilder, n_vectors: ir.Value, y: ir.Value, a: ir.Value, x: ir.Value) -> None:
    _emit_set(builder, n_vectors, y, _VECTOR([1.0] * LANES), y, a, x)


def _emit_stretch(builder: ir.IRBuilder, n_vectors: ir.Value, y: ir.Value, a: ir.Value, b: ir.Value) -> None:
    with _loop(builder, n_vectors) as k:
        total = _add_product(builder, _load(builder, b, k), _load(builder, a, k), _load(builder, y, k))
        builder.store(total, builder.gep(y, [k]), align=8)


def _emit_multiply(builder: ir.IRBuilder, n_vectors: ir.Value, y: ir.Value, x: ir.Value, w: ir.Value) -> None:
    with _loop(builder, n_vectors) as k:
        builder.store(builder.fmul(_load(builder, x, k), _load(builder, w, k)), builder.gep(y, [k]), align=8)


def _emit_invert(builder: ir.IRBuilder, n_vectors: ir.Value, y: ir.Value, x: ir.Value) -> None:
    with _loop(builder, n_vectors) as k:
        builder.store(builder.fdiv(_VECTOR([1.0] * LANES), _load(builder, x, k)), builder.gep(y, [k]), align=8)


def _emit_dot(builder: ir.IRBuilder, n_vectors: ir.Value, y: ir.Value, x: ir.Value) -> ir.Value:
    total = cgutils.alloca_once_value(builder, _VECTOR(None))
    with _loop(builder, n_vectors) as k:
        builder.store(_add_product(builder, builder.load(total), _load(builder, y, k), _load(builder, x, k)), total)
    signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
    add_lanes = cgutils.get_or_insert_function(builder.module, signature, f"llvm.vector.reduce.fadd.v{LANES}f64")
    return builder.call(add_lanes, [ir.DoubleType()(-0.0), builder.load(total)], fastmath=_FLAGS)


@intrinsic
def set_row(_: Any, y: Any, i: Any, a: Any, x: Any, j: Any) -> tuple:
    """y[i] = a * x[j]"""
    return _operation(types.none, _emit_set, y, a, x)


@intrinsic
def mix_rows(_: Any, y: Any, i: Any, a: Any, x: Any, j: Any, b: Any, w: Any, k: Any) -> tuple:
    """y[i] = a * x[j] + b * w[k]"""
    return _operation(types.none, _emit_set, y, a, x, b, w)


@intrinsic
def add_products(_: Any, y: Any, i: Any, a: Any, j: Any, x: Any, k: Any) -> tuple:
    """y[i] += a[j] * x[k]"""
    return _operation(types.none, _emit_products, y, a, x)


@intrinsic
def add_row(_: Any, y: Any, i: Any, a: Any, x: Any, j: Any) -> tuple:
    """y[i] += a * x[j]"""
    return _operation(types.none, _emit_add, y, a, x)


@intrinsic
def stretch_row(_: Any, y: Any, i: Any, a: Any, j: Any, b: Any, k: Any) -> tuple:
    """y[i] = a[j] * y[i] + b[k]"""
    return _operation(types.none, _emit_stretch, y, a, b)


@intrinsic
def multiply_rows(_: Any, y: Any, i: Any, x: Any, j: Any, w: Any, k: Any) -> tuple:
    """y[i] = x[j] * w[k]"""
    return _operation(types.none, _emit_multiply, y, x, w)


@intrinsic
def invert_row(_: Any, y: Any, i: Any, x: Any, j: Any) -> tuple:
    """y[i] = 1 / x[j]"""
    return _operation(types.none, _emit_invert, y, x)


@intrinsic
def dot_rows(_: Any, y: Any, i: Any, x: Any, j: Any) -> tuple:
    """y[i] . x[j]"""
    return _operation(types.float64, _emit_dot, y, x)


@intrinsic
def add_tile(_: Any, y: Any, i: Any, x: Any, j: Any, tiles: Any, t: Any) -> tuple:
    """y[i : i + 8] += x[j : j + 8] @ tiles[t], in double precision whatever that of the 8 x 8 tiles."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        def element(position: int, scale: int = 1) -> ir.Value:
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            return builder.gep(array.data, [builder.mul(arguments[position + 1], index(scale))])

        index = context.get_value_type(types.intp)
        y, x = builder.bitcast(element(0), _VECTOR.as_pointer()), element(2)
        tile_row = ir.VectorType(context.get_value_type(tiles.dtype), LANES)
        tile, total = builder.bitcast(element(4, LANES**2), tile_row.as_pointer()), _VECTOR(None)
        for r in map(index, range(LANES)):
            row = builder.fpext(_load(builder, tile, r), _VECTOR)
            total = _add_product(builder, total, _broadcast(builder, _load(builder, x, r)), row)
        builder.store(builder.fadd(total, builder.load(y, align=8)), y, align=8)

    return types.none(y, types.intp, x, types.intp, tiles, types.intp), generate


def _add_sums(builder: ir.IRBuilder, totals: list[ir.Value], count: ir.Value, factors: Callable[..., list]) -> None:
    """Add to each vector of `totals` the sum, over k < count, of the product of its pair in `factors(k)`.

    The sums stay in registers, and do not wait for each other."""
    sums = [cgutils.alloca_once_value(builder, builder.load(total, align=8)) for total in totals]
    with _loop(builder, count) as k:
        for held, (a, b) in zip(sums, factors(k), strict=True):
            builder.store(_add_product(builder, builder.load(held), a, b), held)
    for held, total in zip(sums, totals, strict=True):
        builder.store(builder.load(held), total, align=8)


class _Matrix:
    """A matrix argument of an intrinsic, whose rows are contiguous."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: types.Array, value: ir.Value) -> None:
        array = context.make_array(kind)(context, builder, value)
        self._builder, self._data, self.n_rows = builder, array.data, builder.extract_value(array.shape, 0)
        self._stride = builder.ashr(builder.extract_value(array.strides, 0), self.n_rows.type(3))

    def number(self, row: Any, column: Any) -> ir.Value:
        row, column = (self.n_rows.type(k) if isinstance(k, int) else k for k in (row, column))
        return self._builder.gep(self._data, [self._builder.add(self._builder.mul(row, self._stride), column)])

    def vector(self, row: Any, column: int) -> ir.Value:
        return self._builder.bitcast(self.number(row, column), _VECTOR.as_pointer())


@intrinsic
def add_combination(_: Any, y: Any, i: Any, a: Any, j: Any, x: Any) -> tuple:
    """y[i, :64] += a[j, : len(x)] @ x[:, :64]"""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        y, a, x = (_Matrix(context, builder, signature.args[k], arguments[k]) for k in (0, 2, 4))
        columns = range(0, LANES**2, LANES)

        def factors(k: ir.Value) -> list:
            weight = _broadcast(builder, builder.load(a.number(arguments[3], k)))
            return [(weight, builder.load(x.vector(k, column), align=8)) for column in columns]

        _add_sums(builder, [y.vector(arguments[1], column) for column in columns], x.n_rows, factors)

    return types.none(y, types.intp, a, types.intp, x), generate


@intrinsic
def add_cross_products(_: Any, y: Any, a: Any, x: Any) -> tuple:
    """y[:8, :8] += a[:, :8]' @ x[:, :8]"""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        y, a, x = (_Matrix(context, builder, *argument) for argument in zip(signature.args, arguments, strict=True))

        def factors(k: ir.Value) -> list:
            row = builder.load(x.vector(k, 0), align=8)
            return [(_broadcast(builder, builder.load(a.number(k, column))), row) for column in range(LANES)]

        _add_sums(builder, [y.vector(row, 0) for row in range(LANES)], x.n_rows, factors)

    return types.none(y, a, x), generate


@intrinsic
def transpose_tile(_: Any, y: Any, x: Any) -> tuple:
    """y[:8, :8] = x[:8, :8]', as three rounds of interleaving the first four rows with the last four."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        y, x = (_Matrix(context, builder, *argument) for argument in zip(signature.args, arguments, strict=True))
        rows, half = [builder.load(x.vector(row, 0), align=8) for row in range(LANES)], LANES // 2
        woven = [k // 2 + LANES * (k % 2) for k in range(2 * LANES)]
        masks = [ir.VectorType(ir.IntType(32), LANES)(mask) for mask in (woven[:LANES], woven[LANES:])]
        for _ in range(3):
            rows = [builder.shuffle_vector(rows[k], rows[k + half], mask) for k in range(half) for mask in masks]
        for k, row in enumerate(rows):
            builder.store(row, y.vector(k, 0), align=8)

    return types.none(y, x), generate
