"""Iterative conditional fitting (Chaudhuri, Drton and Richardson, 2007): the regression of `spouses.py`, in turn."""

import math

import numpy as np

from dmgpy.compiled import outer_kernel
from dmgpy.covariance.districts import District
from dmgpy.covariance.matrices import inverse
from dmgpy.covariance.spouses import add_to_both, regress, residual_row
from dmgpy.dense import solve_upper

ROUNDING = 1e-17
"""The precision fades along paths of the graph. A multiple of a row under this, in standard units, changes nothing."""


def fit_conditionally(district: District, sample: np.ndarray, matrix: np.ndarray, n_cycles: int) -> np.ndarray:
    """Refit each vertex `n_cycles` times, at O(m^2) at most. The likelihood of the sample covariance never falls."""
    matrix, precision, most = matrix.copy(), inverse(matrix), district.degrees.max()
    work = np.empty((most, most)), np.empty((3, len(district)))
    _cycle(*district.spouses, sample, matrix, precision, precision @ sample, n_cycles, *work)
    return matrix


@outer_kernel
def _cycle(
    starts: np.ndarray,
    members: np.ndarray,
    sample: np.ndarray,
    matrix: np.ndarray,
    precision: np.ndarray,
    product: np.ndarray,
    n_cycles: int,
    chol: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """Take a vertex out of the precision matrix and its product with S, regress it, and put it back."""
    size, beta, row, row_product = len(sample), vectors[0], vectors[1], vectors[2]
    for step in range(n_cycles * size):
        vertex = step % size
        spouses = members[starts[vertex] : starts[vertex + 1]]
        for other in range(size):
            if other != vertex:
                factor = -precision[vertex, other] / precision[vertex, vertex]
                if abs(factor) > ROUNDING:
                    add_to_both(precision[other], product[other], factor, precision[vertex], product[vertex])
                precision[other, vertex] = 0.0
        for j in range(size):
            precision[vertex, j] = product[vertex, j] = 0.0
        gamma = regress(precision, product, sample, vertex, spouses, size, chol, beta)
        if not gamma > 0.0:
            matrix[vertex, vertex] = math.nan
            return
        solve_upper(chol, beta, len(spouses))
        residual_row(precision, product, sample, vertex, spouses, beta, row, row_product)
        matrix[vertex, vertex] = gamma
        for a in range(len(spouses)):
            matrix[vertex, spouses[a]] = matrix[spouses[a], vertex] = beta[a]
            matrix[vertex, vertex] -= beta[a] * row[spouses[a]]
        for other in range(size):
            if abs(row[other]) > ROUNDING:
                add_to_both(precision[other], product[other], row[other] / gamma, row, row_product)
