"""Data augmentation: missing values, and those that underlie ranks, drawn given the covariance matrix.

The means have a flat prior. Ranks show no scale, and a prior for standardised columns should not have to supply one. So
each ranked column is standardised after every draw, and the covariance matrix follows it. That is parameter expansion
(Liu and Wu, 1999), exact but for the prior's change over a rescaling of about n^-1/2.
"""

import numpy as np

from dmgpy.chain.matrices import cholesky, inverse
from dmgpy.covariance.matrices import standardized
from dmgpy.learning.inputs import Standardized
from dmgpy.mixed.observation.completed_rows import CompletedRows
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
            np.divide(rows.values, sd, out=rows.values)
        self._mean = mean / sd
        return scatter / sd / sd[:, None], sd


def saturated_copula(sample: Standardized) -> tuple[np.ndarray, np.ndarray]:
    """The mean correlations of the completed rows under the complete graph, and the last such rows.

    This is Hoff's (2007) sampler, with his inverse Wishart prior of size + 2 degrees of freedom and mean I.
    """
    imputation, rng, size = Imputation(sample), np.random.default_rng(0), len(sample.names)
    scatter, total = (sample.n - 1) * sample.correlation, np.zeros((size, size))
    for sweep in range(BURN_IN + SWEEPS):
        root = np.linalg.solve(wishart_root(sample.n + size + 1, size, rng).T, cholesky(scatter + np.eye(size)).T)
        scatter, _ = imputation.redraw(root.T @ root, rng)
        if sweep >= BURN_IN:
            total += scatter
    return np.ascontiguousarray(standardized(total)[0]), imputation.rows.values
