"""The deviance that ordinal columns' underlying variables would have if they were observed.

In a draw's standard units, with R its correlations, a table estimates those variables' mean m and covariance S: from
its margins, and its polychoric, polyserial and Pearson's correlations. With e the eigenvalues of R^-1 S, it is

    n (sum (e - 1 - log e) + m' R^-1 m),

as for Gaussian rows, plus the thresholds' misfit that no mean or variance explains. The estimates are noisier than
moments of Gaussian rows, so the deviance is larger even under a true model. Replicated tables measure by how much.

Arrays have the axes (table, draw, ...), where the first table is the data and the second is the draw's replicate.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtri

from dmgpy.sampling.diagnostics import batches_of

LEAST_EIGENVALUE = 0.25
"""Polychoric correlations need not be positive definite. Below this, log e goes on as its Taylor polynomial."""
LEAST_SHARE = 0.25
"""Imputed values fit the model, so an error is divided by the share of the rows that show it, or by this if less."""


def ordinal_margin(shares: np.ndarray, thresholds: np.ndarray, n: int) -> np.ndarray:
    """A variable's mean, its standard deviation and its thresholds' misfit, from its levels' shares of n rows.

    Each draw's standardised thresholds are regressed on the shares' normal quantiles t, weighted by their precision in
    one row, phi(t)^2 / (Phi(t) (1 - Phi(t))). A single threshold shows no scale, and a slight ridge leaves that at 1.
    """
    below = np.cumsum(shares[..., :-1], axis=-1).clip(0.5 / n, 1 - 0.5 / n)
    quantiles = ndtri(below)
    weights = np.exp(-(quantiles**2)) / (2 * np.pi * below * (1 - below))

    def total(terms: np.ndarray | float) -> np.ndarray:
        return np.sum(weights * terms, axis=-1, keepdims=True)

    centre, shift = total(quantiles) / total(1.0), total(thresholds - quantiles) / total(1.0)
    spread, residuals = quantiles - centre, thresholds - quantiles - shift
    stretch = total(spread * residuals) / (total(spread**2) + 1 / n)
    return np.array([shift - stretch * centre, 1 + stretch, total((residuals - stretch * spread) ** 2)])[..., 0]


class UnderlyingDeviance:
    """One row's worth. `correlations` are the draws', `errors` the estimated ones less those, and `shown` has the
    share of the rows that show each pair of variables."""

    def __init__(self, correlations: np.ndarray, errors: np.ndarray, shown: np.ndarray) -> None:
        self._correlations, self._shown = correlations, shown.diagonal().clip(LEAST_SHARE)
        self._estimates = correlations + errors / shown.clip(LEAST_SHARE)

    def of_draws(self, mean: np.ndarray, sd: np.ndarray, misfit: np.ndarray) -> np.ndarray:
        """Given each variable's margin."""
        mean, sd = mean / self._shown, 1 + (sd - 1) / self._shown
        eigenvalues = _eigenvalues(self._correlations, self._estimates * sd[..., None] * sd[..., None, :])
        of_means = mean * np.linalg.solve(self._correlations, mean[..., None])[..., 0] + misfit / self._shown**2
        return np.sum(eigenvalues - 1 - _log(eigenvalues) + of_means, axis=-1)

    def of_baseline(
        self, sets: list[tuple[int, list[int]]], ends: tuple[np.ndarray, np.ndarray], n: int
    ) -> tuple[float, int]:
        """In n rows, that of the model with `FitCheck.baseline_sets`, and its degrees of freedom over these pairs."""
        sets = [(sign, columns) for sign, columns in sets if len(columns) > 1]
        df = len(ends[0]) - sum(sign * int(np.isin(ends, at).all(axis=0).sum()) for sign, at in sets)
        within = sum(sign * self._of_independence(at) for sign, at in sets)
        return n * (self._of_independence(range(len(self._shown))) - within) + df, df

    def _of_independence(self, variables: Iterable[int]) -> float:
        """-log |S| for the data's correlations among some variables, less what noise adds to it: as much as it adds to
        a true model's deviance."""
        at = np.array(sorted(variables))
        correlations = self._correlations[..., at[:, None], at]
        observed, replicated = _eigenvalues(correlations, self._estimates[..., at[:, None], at])
        noise = replicated - 1 - _log(replicated)
        return -float(np.mean(np.linalg.slogdet(correlations)[1] + np.sum(_log(observed) + noise, axis=-1)))


def calibrated(observed: np.ndarray, replicated: np.ndarray, n_moments: int) -> np.ndarray:
    """The deviances by draw, moved so that under a true model their mean is `n_moments`, as for Gaussian rows.

    Each batch of draws is moved by its replicates' mean, so that an error by batch means counts the replicates' too.
    """
    noise = np.concatenate([np.full(len(batch), batch.mean()) for batch in batches_of(replicated)])
    return observed - noise + n_moments


def _eigenvalues(correlations: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    white = np.linalg.inv(np.linalg.cholesky(correlations))
    return np.linalg.eigvalsh(white @ estimates @ white.mT)


def _log(eigenvalues: np.ndarray) -> np.ndarray:
    shortfall = (1 - eigenvalues / LEAST_EIGENVALUE).clip(0)
    return np.log(eigenvalues.clip(LEAST_EIGENVALUE)) - shortfall - shortfall**2 / 2
