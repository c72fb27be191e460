"""The regression of a vertex on its spouses' pseudo-variables, which the importance sampler and the fitting share.

Let W invert a covariance matrix V that lacks vertex i, and let S be a scatter matrix of variables Y. The
pseudo-variables are W Y. Regress Y_i on those of its spouses, with coefficients beta and residual variance gamma:
then V[i, spouses] = beta and V_ii = gamma + beta' W beta extend V to a positive definite matrix with the graph's zeros.

The kernels hold some rows of W in `inverse` and the same rows of W S in `product`; `spouses` says which are the
spouses'. Only the first `size` columns of W may be other than zero.
"""

import math

import numpy as np

from dmgpy.compiled import inner_kernel
from dmgpy.dense import add_multiple, cholesky, solve_lower


@inner_kernel
def regress(
    inverse: np.ndarray,
    product: np.ndarray,
    scatter: np.ndarray,
    vertex: int,
    spouses: np.ndarray,
    size: int,
    chol: np.ndarray,
    whitened: np.ndarray,
) -> float:
    """Return the residual S_ii - h' M^-1 h, where M = W[sp, :] S W[:, sp] and h = W[sp, :] S[:, i]; NaN on failure.

    It leaves C in `chol`, where M = C C', and C^-1 h in `whitened`.
    """
    count = len(spouses)
    for a in range(count):
        first = spouses[a]
        whitened[a] = product[first, vertex]
        for b in range(a + 1):
            second, total = spouses[b], 0.0
            for j in range(size):
                total += inverse[first, j] * product[second, j]
            chol[a, b] = total
    if not cholesky(chol, count):
        return math.nan
    solve_lower(chol, whitened, count)
    residual = scatter[vertex, vertex]
    for a in range(count):
        residual -= whitened[a] * whitened[a]
    return residual


@inner_kernel
def residual_row(
    inverse: np.ndarray,
    product: np.ndarray,
    scatter: np.ndarray,
    vertex: int,
    spouses: np.ndarray,
    beta: np.ndarray,
    row: np.ndarray,
    row_product: np.ndarray,
) -> None:
    """Fill `row` with t = e_i - W[:, sp] beta, so that the residual is t'Y, and `row_product` with S t."""
    for j in range(len(row)):
        row[j] = 0.0
        row_product[j] = scatter[vertex, j]
    for a in range(len(spouses)):
        spouse = spouses[a]
        add_to_both(row, row_product, -beta[a], inverse[spouse], product[spouse])
    row[vertex] = 1.0


@inner_kernel
def add_to_both(
    row: np.ndarray, row_product: np.ndarray, factor: float, other: np.ndarray, other_product: np.ndarray
) -> None:
    """Add a multiple of one row to another, and keep their products with S in step. So W gains t t' / gamma."""
    add_multiple(row, factor, other)
    add_multiple(row_product, factor, other_product)
