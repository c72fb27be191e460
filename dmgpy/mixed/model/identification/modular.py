"""Exact linear algebra on whole numbers modulo a prime, in which a rank needs no tolerance."""

from fractions import Fraction

import numpy as np

PRIME = 2**26 - 5
_HALF = 13
_LEAF = 48


def residue(value: float) -> int:
    """A number as it was typed, so that 0.1 + 0.2 is 0.3."""
    if value.is_integer() and abs(value) < 1e15:
        return int(value) % PRIME
    fraction = Fraction(repr(value))
    return fraction.numerator * inverse(fraction.denominator) % PRIME


def inverse(number: int) -> int:
    """1 / number, and 0 for 0."""
    return pow(number, -1, PRIME) if number % PRIME else 0


def reduced(values: np.ndarray) -> np.ndarray:
    """`values % PRIME`. On a large array, dividing is several times quicker."""
    return values % PRIME if values.size < 600 else values - values // PRIME * PRIME


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The matrix product. With `left` split into halves of 13 bits, floating point is exact for 16,384 terms."""
    if left.size * right.shape[1] < 20_000 and len(right) < 2048:
        return reduced(left @ right)
    floats = right.astype(float)
    high, low = ((half.astype(float) @ floats).astype(np.int64) for half in (left >> _HALF, left & (1 << _HALF) - 1))
    return reduced((reduced(high) << _HALF) + low)


def echelon(matrix: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Independent rows with the same span, and each one's pivot: a column that is 1 in that row and 0 in the rest."""
    if len(matrix) <= _LEAF:
        return _eliminate(matrix)
    top, first = echelon(matrix[: len(matrix) // 2])
    rest = matrix[len(matrix) // 2 :]
    bottom, second = echelon(reduced(rest - product(rest[:, first], top)))
    return np.vstack([reduced(top - product(top[:, second], bottom)), bottom]), first + second


def _eliminate(matrix: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Gauss-Jordan. A step adds under 2^52 to an entry, so only the pivot's row and column are reduced on the way."""
    matrix, kept, pivots = matrix.copy(), [], []
    for k in range(len(matrix)):
        row = matrix[k] % PRIME
        pivot = int((row != 0).argmax())
        if row[pivot]:
            row = row * inverse(int(row[pivot])) % PRIME
            matrix -= matrix[:, pivot, None] % PRIME * row
            matrix[k] = row
            kept.append(k)
            pivots.append(pivot)
    return reduced(matrix[kept]), pivots


def null_space(matrix: np.ndarray) -> np.ndarray:
    """Independent columns x with matrix x = 0."""
    rows, pivots = echelon(matrix)
    free = sorted(set(range(matrix.shape[1])).difference(pivots))
    null = np.zeros((matrix.shape[1], len(free)), dtype=np.int64)
    null[pivots], null[free, range(len(free))] = reduced(-rows[:, free]), 1
    return null
