"""Data augmentation: missing values, and those that underlie ranks, drawn given the covariance matrix.

The means have a flat prior. Ranks show no scale, and a prior for standardised columns should not have to supply one. So
each ranked column is standardised after every draw, and the covariance matrix follows it. That is parameter expansion
(Liu and Wu, 1999), exact but for the prior's change over a rescaling of about n^-1/2.
"""

from typing import NamedTuple

import numpy as np

from dmgpy.chain.matrices import cholesky, inverse
from dmgpy.covariance.matrices import standardized
from dmgpy.learning.inputs import Standardized
from dmgpy.mixed.observation.completion.completed_rows import CompletedRows
from dmgpy.sampling.wishart import wishart_root

BURN_IN, SWEEPS = 40, 160


class Imputation:
    """One chain's completed `rows`."""

    def __init__(self, sample: Standardized) -> None:
        assert sample.rows is not None
        self.rows, self._ranked = CompletedRows(sample.rows, sample.ranked), sample.ranked
        self._mean = np.zeros(len(sample.names))

    def redraw(self, covariance: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw the means and then the values. Returns the centred scatter, and what each column was divided by."""
        rows, chol, sd = self.rows, cholesky(covariance), np.ones(len(covariance))
        rows.redraw(self._mean + chol @ rng.standard_normal(len(chol)) / np.sqrt(rows.n), inverse(chol), rng)
        mean, scatter = rows.moments()
        if self._ranked:
            sd[self._ranked] = np.sqrt(scatter.diagonal()[self._ranked] / (rows.n - 1))
            rows.values[:, self._ranked] = (rows.values - mean)[:, self._ranked] / sd[self._ranked]
            mean[self._ranked] = 0.0
        self._mean = mean / sd
        return scatter / sd / sd[:, None], sd


class Copula(NamedTuple):
    """The completed rows' mean `correlation`, the variance of each one's Fisher z, and the last such `rows`."""

    correlation: np.ndarray
    variance: np.ndarray
    rows: np.ndarray


def saturated_copula(sample: Standardized) -> Copula:
    """Complete the rows under the complete graph.

    This is Hoff's (2007) sampler. His inverse Wishart prior, held to unit variances, would favour nearly singular
    matrices. Here the prior is |V|^(-a / 2) exp(-(1 + a / 2) tr(V^-1) / 2), which is flat but for the edges: a is 0,
    or as much as few rows need for a proper posterior.
    """
    imputation, rng, size = Imputation(sample), np.random.default_rng(0), len(sample.names)
    scatter, sums = (sample.n - 1) * sample.correlation, np.zeros((3, size, size))
    a = max(0, 2 * size + 4 - sample.n)
    freedom, ridge = sample.n + a - size - 2, (1 + a / 2) * np.eye(size)
    for sweep in range(BURN_IN + SWEEPS):
        root = np.linalg.solve(wishart_root(freedom, size, rng).T, cholesky(scatter + ridge).T)
        scatter, _ = imputation.redraw(root.T @ root, rng)
        if sweep >= BURN_IN:
            z = np.arctanh(np.tril(standardized(scatter)[0], -1))
            sums += scatter, z, z**2
    variance = (sums[2] - sums[1] ** 2 / SWEEPS) / (SWEEPS - 1)
    return Copula(np.ascontiguousarray(standardized(sums[0])[0]), variance, imputation.rows.values)
