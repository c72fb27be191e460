"""What follows for each row from the sites of expectation propagation: its score, and the error in its probability.

A site is a noisy observation of an underlying value. With B the precision of a row's observations r, less their means,
each value's distribution given the rest of the row is Gaussian: its cavity. The row's score is z = B r in the mean and
(z z' - B) / 2 in the covariance, and in a threshold it is the cavity's density there over its mass in the level.
"""

import numpy as np
from scipy.special import log_ndtr

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_REACH = 6.0


class Cavities:
    """Of rows whose observations are the `residuals`, with errors of these `variances`. An ordinal value's residual
    lies between `low` and `high`, which are NaN for the others."""

    def __init__(
        self, covariance: np.ndarray, residuals: np.ndarray, variances: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> None:
        self._inverse = np.linalg.inv(covariance + variances[:, :, None] * np.eye(len(covariance)))
        self._z, self._is_ordinal = np.einsum("rjk,rk->rj", self._inverse, residuals), ~np.isnan(low)
        at, diagonal = self._is_ordinal, np.diagonal(self._inverse, axis1=1, axis2=2)
        centre, self._variances = (residuals - self._z / diagonal)[at], variances[at]
        self._sd = np.sqrt(1 / diagonal[at] - self._variances)
        self._low, self._high = (low[at] - centre) / self._sd, (high[at] - centre) / self._sd

    def moment_scores(self) -> np.ndarray:
        """By row, in the means and then in the covariance's upper triangle."""
        z, (i, j) = self._z, np.triu_indices(self._z.shape[1])
        return np.hstack([z, (z[:, i] * z[:, j] - self._inverse[:, i, j]) * np.where(i == j, 0.5, 1.0)])

    def cut_scores(self) -> np.ndarray:
        """In the lower and in the upper cut of each ordinal value, row after row."""
        is_high = self._low + self._high > 0
        far, near = log_ndtr(np.where(is_high, [-self._high, -self._low], [self._low, self._high]))
        log_mass = near + np.log(-np.expm1(far - near))
        densities = np.exp(-(np.array([self._low, self._high]) ** 2) / 2 - log_mass) / (np.sqrt(2 * np.pi) * self._sd)
        return densities * [[-1], [1]]

    def shortfalls(self) -> np.ndarray:
        """What each row's log probability lacks, to the second order (Opper, Paquet and Winther, 2013).

        Propagation gives each value the mean and variance of its truncated cavity, but not its skewness c3 or its
        excess kurtosis c4. With rho the values' correlations given the row, what lacks is the sum over pairs j < k of
        c3_j c3_k rho_jk^3 / 3! + c4_j c4_k rho_jk^4 / 4!. It is greatest for binary items with high loadings.
        """
        at, (scales, skewness, kurtosis) = self._is_ordinal, np.zeros((3, *self._z.shape))
        spread, skewness[at], kurtosis[at] = _truncated_shape(self._low, self._high)
        scales[at] = self._variances / (self._sd * spread)
        rho = -np.triu(self._inverse, 1) * scales[:, None] * scales[:, :, None]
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
