"""What expectation propagation misses in a row's log probability, to the second order (Opper, Paquet and Winther, 2013).

Propagation gives each underlying value the mean and variance of a truncated normal, but not its skewness c3 or its
excess kurtosis c4. With rho the values' correlations under the Gaussian that it finds, the log probability lacks

    the sum over pairs j < k of c3_j c3_k rho_jk^3 / 3! + c4_j c4_k rho_jk^4 / 4!.

That is greatest for a few binary items with high loadings.
"""

import numpy as np

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_REACH = 6.0


def shortfalls(
    covariance: np.ndarray, residuals: np.ndarray, variances: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Each row's. Its values stand as observations of the underlying ones, less their means: the `residuals`, whose
    errors have these `variances`. An ordinal value's are its site's, and it lies between `low` and `high`, which are NaN
    for the others."""
    inverse = np.linalg.inv(covariance + variances[:, :, None] * np.eye(len(covariance)))
    diagonal, is_ordinal = np.diagonal(inverse, axis1=1, axis2=2), ~np.isnan(low)
    centre = (residuals - np.einsum("rjk,rk->rj", inverse, residuals) / diagonal)[is_ordinal]
    sd = np.sqrt((1 / diagonal - variances)[is_ordinal])  # these two are given the rest of the row
    scales, skewness, kurtosis = np.zeros((3, *low.shape))
    spread, skewness[is_ordinal], kurtosis[is_ordinal] = _truncated_shape(
        (low[is_ordinal] - centre) / sd, (high[is_ordinal] - centre) / sd
    )
    scales[is_ordinal] = variances[is_ordinal] / (sd * spread)
    rho = -np.triu(inverse, 1) * scales[:, None] * scales[:, :, None]
    cubes = rho * rho * rho
    third = np.einsum("rj,rjk,rk->r", skewness, cubes, skewness)
    return third / 6 + np.einsum("rj,rjk,rk->r", kurtosis, cubes * rho, kurtosis) / 24


def _truncated_shape(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The standard deviation, skewness and excess kurtosis of a standard normal between these, by quadrature."""
    peak = np.clip(0.0, low, high)
    reach = np.hypot(peak, _REACH)
    low, high = np.maximum(low, -reach), np.minimum(high, reach)
    x = ((low + high) / 2)[:, None] + np.outer((high - low) / 2, _NODES)
    shares = _WEIGHTS * np.exp((peak[:, None] ** 2 - x * x) / 2)
    shares /= shares.sum(axis=1, keepdims=True)
    x -= np.einsum("vn,vn->v", shares, x)[:, None]
    squares = x * x
    second, third, fourth = (np.einsum("vn,vn->v", shares * squares, power) for power in (np.ones_like(x), x, squares))
    return np.sqrt(second), third / second**1.5, fourth / second**2 - 3
