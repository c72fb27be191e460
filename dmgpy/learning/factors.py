"""Common factors beside the sparse graph: the covariance matrix is L L' + V, for m x K loadings L.

On standardised data, column k of L is N(0, tau_k^2 I), and tau_k^2 is inverse gamma (SHAPE, RATE), so that a factor
that is not needed shrinks away. The first column has the mean mu ~ N(0, MEAN_VARIANCE) in place of 0: where all
variables move together, their loadings shrink to each other, and the variance of their sum is not shrunk at all.

The data enter as any n rows Y with Y' Y = S. Most can then be zero, and the factor scores F of those matter only by
their Wishart scatter, for which K rows stand. So a step costs O(K m^3) whatever n is.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from dmgpy.chain.mgig.gig import draw_gig
from dmgpy.sampling.wishart import wishart_root

SHAPE, RATE, MEAN_VARIANCE = 1.0, 0.002, 0.25
EM_STEPS, LEAST_UNIQUENESS = 100, 1e-3


@dataclass
class Factors:
    """One chain's L, each tau_k^2, and mu."""

    loadings: np.ndarray
    variances: np.ndarray
    mean: float

    @classmethod
    def at(cls, loadings: np.ndarray) -> "Factors":
        return cls(loadings.copy(), RATE + (loadings**2).mean(axis=0), float(loadings[:, 0].mean()))

    def redraw(self, root: np.ndarray, n: int, precision: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One Gibbs step given V^-1, for n rows with the scatter root' root. Returns the residuals Y - F L'."""
        rows, scores = self._draw_scores(root, n, precision, rng)
        squares, products = scores.T @ scores, rows.T @ scores
        for k in range(len(squares)):
            others = self.loadings @ squares[k] - self.loadings[:, k] * squares[k, k]
            self._draw_column(k, squares[k, k] * precision, precision @ (products[:, k] - others), rng)
        residuals = rows - scores @ self.loadings.T
        self._rescale(squares.diagonal(), n, rng)
        return residuals

    def _draw_scores(
        self, root: np.ndarray, n: int, precision: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Y and F. A row of F is N(C L' V^-1 y, C), with C = (I + L' V^-1 L)^-1."""
        count, weighted = len(self.variances), precision @ self.loadings
        covariance = np.linalg.inv(np.eye(count) + self.loadings.T @ weighted)
        noise = np.vstack([rng.standard_normal((len(root), count)), wishart_root(n - len(root), count, rng)])
        rows = np.vstack([root, np.zeros((len(noise) - len(root), len(precision)))])
        return rows, rows @ weighted @ covariance + noise @ np.linalg.cholesky(covariance).T

    def _draw_column(self, k: int, precision: np.ndarray, linear: np.ndarray, rng: np.random.Generator) -> None:
        """Column k, whose likelihood has this precision and linear term, and then the parameters of its prior."""
        size, variance, mean = len(linear), self.variances[k], self.mean if k == 0 else 0.0
        precision.flat[:: size + 1] += 1 / variance
        chol = lapack.dpotrf(precision.T, lower=True, clean=False, overwrite_a=True)[0]
        whitened = blas.dtrsv(chol, linear + mean / variance, lower=True) + rng.standard_normal(size)
        self.loadings[:, k] = column = blas.dtrsv(chol, whitened, lower=True, trans=True)
        if k == 0:
            weight = size / variance + 1 / MEAN_VARIANCE
            self.mean = mean = column.sum() / variance / weight + rng.standard_normal() / math.sqrt(weight)
        self.variances[k] = (RATE + ((column - mean) ** 2).sum() / 2) / rng.gamma(SHAPE + size / 2)

    def _rescale(self, squares: np.ndarray, n: int, rng: np.random.Generator) -> None:
        """Multiply a column of L, its tau and its mean by c, and divide its scores by c, which leaves F L' as it is.

        Many variables tie L to F so closely that their common scale would otherwise hardly move. By Liu and Sabatti's
        (2000) generalised Gibbs step, c^2 is generalised inverse Gaussian.
        """
        for k, sum_of_squares in enumerate(squares):
            power, rate = (0.5, self.mean**2 / MEAN_VARIANCE) if k == 0 else (0.0, 0.0)
            ratio = draw_gig(rng, power - n / 2 - SHAPE, rate, sum_of_squares + 2 * RATE / self.variances[k])
            self.loadings[:, k] *= math.sqrt(ratio)
            self.variances[k] *= ratio
            if k == 0:
                self.mean *= math.sqrt(ratio)

    def aligned(self, reference: np.ndarray) -> np.ndarray:
        """L, rotated to lie nearest to the reference, so that draws can be averaged."""
        left, _, right = np.linalg.svd(self.loadings.T @ reference)
        return self.loadings @ left @ right


def scatter_root(scatter: np.ndarray, n: int) -> np.ndarray:
    """At most n rows that have this scatter."""
    if n > len(scatter):
        return np.linalg.cholesky(scatter).T
    values, vectors = np.linalg.eigh(scatter)
    return (vectors[:, -n:] * np.sqrt(values[-n:].clip(0))).T


def principal_loadings(correlation: np.ndarray, count: int) -> np.ndarray:
    """The loadings of probabilistic principal components, largest first, each with a positive sum."""
    if not count:
        return np.zeros((len(correlation), 0))
    values, vectors = np.linalg.eigh(correlation)
    noise = max(values[:-count].mean(), 1e-6)
    return with_positive_sums((vectors[:, -count:] * np.sqrt((values[-count:] - noise).clip(0)))[:, ::-1])


def fitted_loadings(correlation: np.ndarray, count: int) -> np.ndarray:
    """Those of a factor model with no edge, by EM. With many rows, edges would make up for a rougher start."""
    loadings = principal_loadings(correlation, count)
    for _ in range(EM_STEPS if count else 0):
        weighted = loadings / (1 - (loadings**2).sum(axis=1, keepdims=True)).clip(LEAST_UNIQUENESS)
        spread = np.linalg.inv(np.eye(count) + loadings.T @ weighted)
        products = correlation @ weighted @ spread
        # Dividing by the root of the scores' second moments is Liu, Rubin and Wu's (1998) expanded step.
        loadings = np.linalg.solve(np.linalg.cholesky(spread + spread @ weighted.T @ products), products.T).T
    return with_positive_sums(loadings)


def with_positive_sums(loadings: np.ndarray) -> np.ndarray:
    return loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)
