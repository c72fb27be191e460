"""Small dense linear algebra for kernels, in place, on the leading `size` rows and columns of a buffer."""

import math

import numpy as np

from dmgpy.compiled import bare_kernel, inner_kernel


@bare_kernel
def cholesky(matrix: np.ndarray, size: int) -> bool:
    """Overwrite the lower triangle of A with C, where A = C C'. False if A is not positive definite."""
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = rest / matrix[j, j]
            elif rest > 0.0:
                matrix[i, i] = math.sqrt(rest)
            else:
                return False
    return True


@bare_kernel
def semidefinite_cholesky(matrix: np.ndarray, size: int) -> None:
    """Overwrite a positive semi-definite matrix with its Cholesky factor, with a zero column for each lost rank."""
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j], matrix[j, i] = rest / matrix[j, j] if matrix[j, j] > 0.0 else 0.0, 0.0
            else:
                matrix[i, i] = math.sqrt(rest) if rest > 1e-14 * matrix[i, i] else 0.0


@bare_kernel
def solve_lower(chol: np.ndarray, vector: np.ndarray, size: int) -> None:
    """Overwrite b with C^-1 b."""
    for i in range(size):
        rest = vector[i]
        for k in range(i):
            rest -= chol[i, k] * vector[k]
        vector[i] = rest / chol[i, i]


@bare_kernel
def solve_upper(chol: np.ndarray, vector: np.ndarray, size: int) -> None:
    """Overwrite b with C'^-1 b."""
    for i in range(size - 1, -1, -1):
        solved = vector[i] / chol[i, i]
        vector[i] = solved
        for k in range(i):
            vector[k] -= chol[i, k] * solved


@inner_kernel
def add_multiple(row: np.ndarray, factor: float, other: np.ndarray) -> None:
    for j in range(len(row)):
        row[j] += factor * other[j]


@inner_kernel
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Assigning to a slice would allocate."""
    for k in range(target.size):
        target.flat[k] = source.flat[k]
