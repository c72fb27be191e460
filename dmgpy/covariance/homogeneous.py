"""Closed forms of the shape-per-vertex Wishart on one district under a Hasse order (Khare and Rajaratnam, 2011).

Regress vertex i on its parents under the scale U: b_i = U_pa^-1 U[pa, i] and u_i = U_ii - U[i, pa] b_i. With
a_i = (alpha_i - n_i) / 2 - 1, the same regressions under Sigma are independent over i:

    D_i ~ InverseGamma(a_i, u_i / 2)        beta_i | D_i ~ N(b_i, D_i U_pa^-1)

One Cholesky factor of U holds the regressions of a whole class of twins. `scale` may be a stack of matrices.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import digamma, gammaln

from dmgpy.arguments import checked
from dmgpy.covariance.districts import District, block
from dmgpy.covariance.matrices import as_floats, diagonal, symmetrized

LOG_2PI = math.log(2 * math.pi)


@dataclass
class Factor:
    """U = C C' on a class of `twins` and, before them, the vertices `below` it."""

    below: np.ndarray
    twins: np.ndarray
    chol: np.ndarray

    @cached_property
    def whitener(self) -> np.ndarray:
        """C^-1. Its row for vertex i is (-b_i, 1) / sqrt(u_i)."""
        norms = np.linalg.norm(self.chol, axis=-1)
        return np.tril(np.linalg.inv(self.chol / norms[..., :, None])) / norms[..., None, :]


def factors(district: District, scale: np.ndarray) -> Iterator[Factor]:
    for below, twins in district.twin_classes:
        both = np.concatenate([below, twins])
        yield Factor(below, twins, np.linalg.cholesky(block(scale, both, both)))


def _shape(alpha: np.ndarray, n_parents: np.ndarray) -> np.ndarray:
    return (alpha - n_parents) / 2 - 1


def _log_terms(alpha: np.ndarray, n_parents: np.ndarray, log_residual: np.ndarray, log_det: np.ndarray) -> np.ndarray:
    """log z_i = lgamma(a_i) - a_i log(u_i / 2) + (n_i / 2) log(2 pi) - log|U_pa| / 2."""
    shape = _shape(alpha, n_parents)
    return gammaln(shape) - shape * (log_residual - math.log(2)) + (n_parents * LOG_2PI - log_det) / 2


def _log_regressions(district: District, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log u_i and log|U_pa| for each vertex."""
    log_residual, log_det = np.empty((2, *scale.shape[:-1]))
    for factor in factors(district, scale):
        logs = 2 * np.log(diagonal(factor.chol))
        log_residual[..., factor.twins] = logs[..., len(factor.below) :]
        log_det[..., factor.twins] = (np.cumsum(logs, axis=-1) - logs)[..., len(factor.below) :]
    return log_residual, log_det


def log_normalizer(district: District, scale: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """log z = sum log z_i. `alpha` may be a stack of vectors."""
    return _log_terms(alpha, district.n_earlier, *_log_regressions(district, scale)).sum(axis=-1)


@checked
def vertex_score(
    vertex: int, parents: Sequence[int], scatter: object, n: float, scale: object, c: float = 5.0
) -> float:
    """One vertex's term in the log marginal likelihood of a homogeneous graph, under alpha_i = 2 n_i + c.

    It is f(i, pa) = log z_i(posterior) - log z_i(prior) - (n / 2) log(2 pi). Over the vertices, each with its parents
    under a Hasse order, these sum to the log marginal likelihood.

    Parameters
    ----------
    vertex : int
        The vertex's row in the matrices.
    parents : list of int
        The rows of its earlier neighbours.
    scatter : array_like
        Y'Y on all vertices, for rows with mean zero. It is taken to be symmetric.
    n : float
        The number of rows.
    scale : array_like
        U on all vertices. It is taken to be positive definite.
    c : float
        The constant of the shapes.

    Returns
    -------
    float

    References
    ----------
    Khare and Rajaratnam (2011), "Wishart distributions for decomposable covariance graph models", Annals of Statistics.
    """
    both = np.array([*parents, vertex])
    scatter, scale = as_floats(scatter, "the scatter matrix"), as_floats(scale, "the scale matrix U")
    prior = block(scale, both, both)
    logs = 2 * np.log(diagonal(np.linalg.cholesky([prior, prior + block(scatter, both, both)])))
    alpha = 2 * len(parents) + c + np.array([0, n])
    before, after = _log_terms(alpha, np.array(len(parents)), logs[:, -1], logs[:, :-1].sum(axis=1))
    return float(after - before - n / 2 * LOG_2PI)


def mean_log_determinant(district: District, scale: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """E log|Sigma| = sum log(u_i / 2) - digamma(a_i)."""
    log_residual, _ = _log_regressions(district, scale)
    return (log_residual - math.log(2) - digamma(_shape(alpha, district.n_earlier))).sum(axis=-1)


def mean(district: District, scale: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """E[Sigma] has the regressions b_i, with variances u_i (1 + r_i) / (alpha_i - n_i - 4).

    Here r_i = tr(E[Sigma_pa] U_pa^-1).
    """
    matrix = np.zeros_like(scale)
    for factor in factors(district, scale):
        size = len(factor.below)
        whitener = factor.whitener[..., :size, :size]
        first_trace = (whitener @ block(matrix, factor.below, factor.below) * whitener).sum(axis=(-2, -1))
        rates = 1 / (alpha - district.n_earlier - 4)[factor.twins]
        growth = np.cumprod(1 + rates) / (1 + rates)  # of 1 + r, from one twin to the next
        _attach(matrix, factor, (1 + first_trace[..., None]) * growth * rates)
    return matrix


def mode(district: District, scale: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """The matrix with the regressions b_i and variances u_i / divisor_i: a mode, or maximum likelihood."""
    matrix = np.zeros_like(scale)
    for factor in factors(district, scale):
        _attach(matrix, factor, 1 / divisors[factor.twins])
    return matrix


def mean_precision(district: District, scale: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """E[Sigma^-1] = sum (2 a_i / u_i) t_i t_i' + U_pa^-1, with t_i = (-b_i, 1) and each term padded with zeros."""
    matrix = np.zeros_like(scale)
    for factor in factors(district, scale):
        count, both = len(factor.twins), np.concatenate([factor.below, factor.twins])
        twin_weights = 2 * _shape(alpha, district.n_earlier)[factor.twins] + np.arange(count)[::-1]
        weights = np.concatenate([np.full(len(factor.below), count), twin_weights])
        matrix[..., both[:, None], both] += factor.whitener.mT * weights @ factor.whitener
    return symmetrized(matrix)


def log_regression_transform(
    district: District, scale: np.ndarray, alpha: np.ndarray, vertex: int, rate: float, weights: np.ndarray
) -> float:
    """log E exp(-rate D_i - w' beta_i), which is infinite where s = rate - w' U_pa^-1 w / 2 is negative.

    It is -w' b_i + log E exp(-s D_i); the last mean is 2 (s u_i / 2)^(a_i / 2) K(a_i, sqrt(2 s u_i)) / Gamma(a_i).
    `weights` has an entry for each vertex of the district, and is read at the parents.
    """
    parents = np.flatnonzero(district.adjacent[vertex, :vertex])
    both = np.append(parents, vertex)
    factor = Factor(parents, both[-1:], np.linalg.cholesky(block(scale, both, both)))
    whitened = factor.whitener[:-1, :-1] @ weights[parents]
    linear, tilt = -whitened @ factor.chol[-1, :-1], rate - whitened @ whitened / 2
    if tilt <= 0:
        return float(linear) if tilt == 0 else math.inf
    shape, argument = float(_shape(alpha, district.n_earlier)[vertex]), math.sqrt(2 * tilt) * factor.chol[-1, -1]
    return float(linear + math.log(2) + shape * math.log(argument / 2) + _log_bessel(shape, argument) - gammaln(shape))


def _log_bessel(order: float, x: float) -> float:
    """log K(order, x) by K(v + 1) = K(v - 1) + (2 v / x) K(v): K itself overflows at the orders of a posterior."""
    from scipy.special import kve

    least = order % 1
    total, ratio = math.log(kve(least, x)) - x, kve(least + 1, x) / kve(least, x)
    for step in range(1, int(order) + 1):
        total += math.log(ratio)
        ratio = 1 / ratio + 2 * (least + step) / x
    return total


def _attach(matrix: np.ndarray, factor: Factor, ratios: np.ndarray) -> None:
    """Fill in a class, whose members have U's regressions with the variances `ratios * u_i`."""
    below, twins, size = factor.below, factor.twins, len(factor.below)
    twin_chol = factor.chol[..., size:, size:]
    slopes, root = -twin_chol @ factor.whitener[..., size:, :size], twin_chol * np.sqrt(ratios)[..., None, :]
    across = slopes @ block(matrix, below, below)
    matrix[..., twins[:, None], below] = across
    matrix[..., below[:, None], twins] = across.mT
    matrix[..., twins[:, None], twins] = symmetrized(across @ slopes.mT + root @ root.mT)
