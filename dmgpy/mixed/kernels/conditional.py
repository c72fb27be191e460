"""The Gaussian distribution of a row's missing values, given its observed ones.

Let a row y have the density exp(-y' P y / 2), and let h be its missing columns, with P[h, h] = G G'. Whatever stands
in y[h], moving it by G'^-1 (xi - G^-1 P[h, :] y) gives the conditional mean if xi is 0, and a draw if xi is standard
normal. The conditional covariance is P[h, h]^-1.
"""

from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.dense import cholesky, solve_lower


class Patterns(NamedTuple):
    """The rows `first_row[g]:first_row[g + 1]` lack the columns `column[first_column[g]:first_column[g + 1]]`."""

    first_row: np.ndarray
    first_column: np.ndarray
    column: np.ndarray


@inner_kernel
def factor_submatrix(matrix: np.ndarray, columns: np.ndarray, chol: np.ndarray) -> bool:
    """Fill `chol` with the Cholesky factor of matrix[columns, columns]. False if that is not positive definite."""
    for i in range(len(columns)):
        for j in range(i + 1):
            chol[i, j] = matrix[columns[i], columns[j]]
    return cholesky(chol, len(columns))


@inner_kernel
def whitened_mean(
    precision: np.ndarray, columns: np.ndarray, chol: np.ndarray, row: np.ndarray, vector: np.ndarray
) -> None:
    """Fill `vector` with -G^-1 P[h, :] y, where `chol` holds G."""
    for i in range(len(columns)):
        total = 0.0
        for j in range(len(row)):
            total -= precision[columns[i], j] * row[j]
        vector[i] = total
    solve_lower(chol, vector, len(columns))
