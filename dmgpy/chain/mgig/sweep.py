"""The block Gibbs sampler of Hamura, Irie and Sugasawa for MGIG(nu, diag(d), I).

The matrix is T diag(a) T', with T unit lower triangular. A sweep draws each a_i, then each column of T.
"""

import math

import numpy as np

from dmgpy.chain.mgig.gig import draw_gig
from dmgpy.compiled import inner_kernel, outer_kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper


def sweeps(rng: np.random.Generator, nu: float, d: np.ndarray, unit: np.ndarray, n_draws: int, step: int) -> np.ndarray:
    """Take `n_draws * step` sweeps from T = `unit`, in place, and return every `step`-th T diag(a)^(1/2)."""
    k = len(d)
    roots = np.zeros((n_draws, k, k))
    _sweeps(rng, float(nu), d, unit, step, roots, np.zeros((4, k, k)), np.zeros((2, k)))
    return roots


@outer_kernel
def _sweeps(
    rng: np.random.Generator,
    nu: float,
    d: np.ndarray,
    unit: np.ndarray,
    step: int,
    roots: np.ndarray,
    squares: np.ndarray,
    vectors: np.ndarray,
) -> None:
    k, a = len(d), vectors[0]
    for draw in range(len(roots)):
        for _ in range(step):
            _draw_diagonal(rng, nu, d, unit, a, squares[0], squares[1])
            _draw_columns(rng, d, unit, a, squares[1], squares[2], squares[3], vectors[1])
        for i in range(k):
            for j in range(i + 1):
                roots[draw, i, j] = unit[i, j] * math.sqrt(a[j])


@inner_kernel
def _draw_diagonal(
    rng: np.random.Generator,
    nu: float,
    d: np.ndarray,
    unit: np.ndarray,
    a: np.ndarray,
    columns: np.ndarray,
    r: np.ndarray,
) -> None:
    """a_i ~ GIG(nu + (k+1)/2 - i, (T'T)_ii, (T^-1 diag(d) T^-T)_ii); then R = T^-T diag(1/a) T^-1.

    Row j of `columns` is set to column j of T^-1.
    """
    k = len(d)
    for j in range(k):
        for i in range(k):
            columns[j, i] = 1.0 if i == j else 0.0
        solve_lower(unit, columns[j], k)
    for i in range(k):
        u = v = 0.0
        for j in range(k):
            u += unit[j, i] * unit[j, i]
            v += columns[j, i] * columns[j, i] * d[j]
        a[i] = draw_gig(rng, nu + (k - 1) / 2 - i, u, v)
    for i in range(k):
        for j in range(i + 1):
            total = 0.0
            for m in range(i, k):
                total += columns[i, m] * columns[j, m] / a[m]
            r[i, j] = r[j, i] = total


@inner_kernel
def _draw_columns(
    rng: np.random.Generator,
    d: np.ndarray,
    unit: np.ndarray,
    a: np.ndarray,
    r: np.ndarray,
    n: np.ndarray,
    h: np.ndarray,
    t: np.ndarray,
) -> None:
    """With J the indices after i and H = a_i I + N_ii R_JJ, draw T_Ji = t ~ N(H^-1 R_JJ N_Ji, H^-1).

    N starts as diag(d), and N_JJ gains N_ii t t' - t N_iJ - N_Ji t' after each column. Its upper triangle is kept.
    """
    k = len(d)
    for i in range(k):
        for j in range(k):
            n[i, j] = d[i] if i == j else 0.0
    for i in range(k - 1):
        first, size = i + 1, k - i - 1
        for row in range(size):
            total = 0.0
            for column in range(size):
                total += r[first + row, first + column] * n[i, first + column]
                h[row, column] = n[i, i] * r[first + row, first + column]
            h[row, row] += a[i]
            t[row] = total
        if not cholesky(h, size):
            t[0] = math.nan
        solve_lower(h, t, size)
        for row in range(size):
            t[row] += rng.standard_normal()
        solve_upper(h, t, size)
        for row in range(size):
            unit[first + row, i] = t[row]
            weight = n[i, i] * t[row] - n[i, first + row]
            for column in range(row, size):
                n[first + row, first + column] += weight * t[column] - t[row] * n[i, first + column]
