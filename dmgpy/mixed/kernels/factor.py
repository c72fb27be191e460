"""The sparse Cholesky factor C of the error covariance, V = C C', and the adjoints that carry gradients through it.

Entries are stored by rows: row i is `start[i]:start[i + 1]`, with ascending `column`, so its diagonal comes last.
The pattern holds the bi-directed edges and their fill-in, where V is zero but C is not.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import bare_kernel


class Pattern(NamedTuple):
    start: np.ndarray
    column: np.ndarray


@bare_kernel
def factorize(
    pattern: Pattern, inputs: np.ndarray, is_factor_entry: np.ndarray, factor: np.ndarray, row: np.ndarray
) -> bool:
    """Fill `factor` from `inputs`, which are entries of V or of C. False if V is not positive definite.

    In a row whose diagonal `is_factor_entry`, the inputs u so marked are entries of C, in proportion: row i of C is
    (u, 1), scaled to the length sqrt(V_ii). Any real u then gives a positive definite V. The row's other entries are
    solved so that V is zero there, which scaling keeps. `row` is scratch, zero before and after.
    """
    start, column = pattern
    for i in range(len(start) - 1):
        last = start[i + 1] - 1
        square = 0.0
        for e in range(start[i], last):
            j, entry = column[e], inputs[e]
            if not is_factor_entry[e]:
                for f in range(start[j], start[j + 1] - 1):
                    entry -= factor[f] * row[column[f]]
                entry /= factor[start[j + 1] - 1]
            row[j] = entry
            square += entry * entry
        pivot = math.sqrt(inputs[last] / (1.0 + square) if is_factor_entry[last] else inputs[last] - square)
        factor[last] = pivot
        for e in range(start[i], last):
            factor[e] = row[column[e]] * (pivot if is_factor_entry[last] else 1.0)
            row[column[e]] = 0.0
        if not 0.0 < pivot < math.inf:
            return False
    return True


@bare_kernel
def factorize_adjoint(
    pattern: Pattern,
    inputs: np.ndarray,
    is_factor_entry: np.ndarray,
    factor: np.ndarray,
    slope: np.ndarray,
    row: np.ndarray,
    d_row: np.ndarray,
) -> None:
    """Turn `slope`, a gradient in the factor's entries, into the gradient in the inputs of `factorize`."""
    start, column = pattern
    for i in range(len(start) - 2, -1, -1):
        last = start[i + 1] - 1
        scale, d_variance = 1.0, 0.5 * slope[last] / factor[last]
        if is_factor_entry[last]:
            scale, d_variance = factor[last], 0.0
            for e in range(start[i], last + 1):
                d_variance += slope[e] * factor[e]
            d_variance *= 0.5 / inputs[last]
        slope[last] = d_variance
        for e in range(start[i], last):
            row[column[e]] = factor[e] / scale
            d_row[column[e]] = scale * (slope[e] - 2.0 * d_variance * factor[e])
        for e in range(last - 1, start[i] - 1, -1):
            j = column[e]
            d_entry = d_row[j]
            if not is_factor_entry[e]:
                d_entry /= factor[start[j + 1] - 1]
                for f in range(start[j], start[j + 1]):
                    slope[f] -= d_entry * row[column[f]]
                    d_row[column[f]] -= d_entry * factor[f]
            slope[e] = d_entry
            row[j] = 0.0


@bare_kernel
def multiply(pattern: Pattern, factor: np.ndarray, product: np.ndarray, row: np.ndarray) -> None:
    """Fill `product` with the entries of C C' on the pattern."""
    start, column = pattern
    for i in range(len(start) - 1):
        for e in range(start[i], start[i + 1]):
            j = column[e]
            row[j] = factor[e]
            entry = 0.0
            for f in range(start[j], start[j + 1]):
                entry += factor[f] * row[column[f]]
            product[e] = entry
        for e in range(start[i], start[i + 1]):
            row[column[e]] = 0.0


@bare_kernel
def multiply_adjoint(
    pattern: Pattern, factor: np.ndarray, d_product: np.ndarray, slope: np.ndarray, row: np.ndarray, d_row: np.ndarray
) -> None:
    """Add to `slope` the gradient in C that `d_product`, a gradient in the entries of C C', implies."""
    start, column = pattern
    for i in range(len(start) - 1):
        for e in range(start[i], start[i + 1]):
            j = column[e]
            row[j], d_row[j] = factor[e], 0.0
            for f in range(start[j], start[j + 1]):
                slope[f] += d_product[e] * row[column[f]]
                d_row[column[f]] += d_product[e] * factor[f]
        for e in range(start[i], start[i + 1]):
            slope[e] += d_row[column[e]]
            row[column[e]] = 0.0


@bare_kernel
def factorize_each(pattern: Pattern, entries: np.ndarray, is_factor_entry: np.ndarray, row: np.ndarray) -> None:
    """`factorize` each row of `entries` in place, which is safe as it reads each entry before it writes it."""
    for draw in range(len(entries)):
        factorize(pattern, entries[draw], is_factor_entry, entries[draw], row)
