"""Checks and operations on symmetric matrices, whatever the units of their rows. Most take stacks of matrices too."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dmgpy.errors import InputError

SINGULAR = 1e-12
"""A variable is taken for a combination of others when they leave less than this share of its variance."""


def as_floats(values: Any, what: str) -> np.ndarray:
    """An array of floats, from anything that holds only numbers."""
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of numbers", "Give a NumPy array, a list or a DataFrame") from error


def as_symmetric(values: Any, names: Sequence, what: str) -> np.ndarray:
    """A finite, symmetric matrix with a row for each name. A DataFrame is matched by its labels."""
    if hasattr(values, "loc") and set(names) <= set(values.index) & set(values.columns):
        values = values.loc[list(names), list(names)]
    matrix = as_floats(values, what)
    if matrix.shape != (len(names), len(names)):
        cause = f"{what} has the shape {matrix.shape}, and the graph has {len(names)} vertices"
        raise InputError(cause, "Give a row and a column for each vertex")
    if not np.isfinite(matrix).all():
        raise InputError(f"{what} has a missing or infinite entry", "Give a number for each entry")
    spread = np.sqrt(np.abs(np.diag(matrix)))
    if len(asymmetric := np.argwhere(np.abs(matrix - matrix.T) > 1e-8 * np.outer(spread, spread))):
        i, j = asymmetric[0]
        cause = f"{what} is not symmetric: it has {matrix[i, j]:g} and {matrix[j, i]:g} for {names[i]} and {names[j]}"
        raise InputError(cause, "Correct one of them")
    return symmetrized(matrix)


def is_positive_definite(matrix: np.ndarray) -> bool:
    try:
        return bool((diagonal(np.linalg.cholesky(matrix)) ** 2 > SINGULAR * diagonal(matrix)).all())
    except np.linalg.LinAlgError:
        return False


def diagonal(matrix: np.ndarray) -> np.ndarray:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def symmetrized(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.mT) / 2


def standardized(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix scaled to a unit diagonal, and the units: the matrix is their product, entry by entry."""
    spread = np.sqrt(diagonal(matrix))
    units = spread[..., :, None] * spread[..., None, :]
    return matrix / units, units


def inverse(matrix: np.ndarray) -> np.ndarray:
    unit, units = standardized(matrix)
    return symmetrized(np.linalg.inv(unit)) / units


def log_determinant(matrix: np.ndarray) -> np.ndarray:
    return 2 * np.log(diagonal(np.linalg.cholesky(matrix))).sum(axis=-1)


def bartlett(
    normals: np.random.Generator, squares: np.random.Generator, degrees: float, size: int, count: int
) -> np.ndarray:
    """Lower triangular T whose T T' are Wishart(degrees, I), with fewer columns if that is singular.

    With two generators, the draws do not depend on how the calls are batched.
    """
    rank = min(math.ceil(degrees), size)
    (i, j), pivots, lower = np.tril_indices(size, -1, rank), np.arange(rank), np.zeros((count, size, rank))
    lower[:, i, j] = normals.standard_normal((count, len(i)))
    lower[:, pivots, pivots] = np.sqrt(squares.chisquare(degrees - pivots, (count, rank)))
    return lower
