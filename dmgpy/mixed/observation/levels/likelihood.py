"""The likelihood of rows in clusters, at any moments of the two levels and at its maximum."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dmgpy.errors import Unavailable
from dmgpy.mixed.kernels.clusters import Clusters, expect_scatters
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.gaussian.likelihood import NO_MAXIMUM, is_singular, quadratic_forms
from dmgpy.mixed.observation.sample import standardized
from dmgpy.mixed.target.clusters import new_clusters
from dmgpy.mixed.target.density import LEAST_VARIANCE

RIDGE = 1e-7
"""In standard units, the least variance of a saturated model between clusters, in any direction."""


class Maximum(NamedTuple):
    """The log-likelihood there, and each level's covariance in standard units."""

    loglik: float
    covariances: list[np.ndarray]


class TwoLevelLikelihood:
    """`moments` are the two levels' rough ones, which give the units and a search's start.

    Each level has `n_moments` that the data show, about as well as so many `independent_rows` would.
    """

    def __init__(self, moments: Sequence[Moments]) -> None:
        sample = moments[0].clusters
        assert sample
        self._sample, self.moments = sample, moments
        self.n_moments = [len(level.sd) + int(np.triu(level.together).sum()) for level in moments]
        self.n_moments[0] -= sample.shared.shape[1]
        within, between = (float(level.counts.mean()) for level in moments)
        self.independent_rows = [within - between + 1, between]
        counts = [level.counts.copy() for level in moments]
        counts[1][sample.shared[1]] = 0
        scales = (np.log(level.sd * math.sqrt(2 * math.pi)) for level in moments)
        self._constant = -sum(count @ logs for count, logs in zip(counts, scales, strict=True))

    def logliks(self, implied: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """From each level's means and covariances by draw, in the data's units."""
        forms, clusters = [], self._new_clusters()
        for level, moments in zip(self.moments, implied, strict=True):
            means, covariances = standardized(level, *moments)
            forms.append(quadratic_forms(means, covariances + LEAST_VARIANCE * np.eye(len(level.sd))))
        return np.array([self._expect(clusters, pair)[0] for pair in zip(*forms, strict=True)])

    @cached_property
    def saturated(self) -> Maximum:
        return self.maximum([np.ones_like(level.together) for level in self.moments])

    def maximum(self, masks: Sequence[np.ndarray]) -> Maximum:
        """Over all means, and the positive semi-definite covariances that are zero but in the diagonal blocks that
        each level's mask marks. It is found by L-BFGS on their Cholesky factors."""
        from scipy.optimize import minimize

        levels, clusters = self.moments, self._new_clusters()
        if any(is_singular(level.correlation) for level in levels):
            raise Unavailable(NO_MAXIMUM)
        starts = [np.linalg.cholesky(level.correlation * mask) for level, mask in zip(levels, masks, strict=True)]
        free = [np.column_stack([np.ones(len(mask), dtype=bool), np.tril(mask)]) for mask in masks]

        def unpack(point: np.ndarray) -> tuple[list[np.ndarray], list[tuple[np.ndarray, np.ndarray]]]:
            roots, moments = [], []
            for k, values in enumerate(np.split(point, [free[0].sum()])):
                change = np.zeros(free[k].shape)
                change[free[k]] = values / math.sqrt(levels[k].n)
                roots.append(starts[k] + starts[k] @ change[:, 1:])
                ridge = RIDGE if k else 0.0
                moments.append((starts[k] @ change[:, 0], roots[k] @ roots[k].T + ridge * np.eye(len(change))))
            return roots, moments

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            roots, moments = unpack(point)
            forms, gradients = [quadratic_forms(mean[None], covariance[None])[0] for mean, covariance in moments], []
            value, scatters = self._expect(clusters, forms)
            for k, ((mean, covariance), scatter) in enumerate(zip(moments, scatters, strict=True)):
                centring, n = np.column_stack([-mean, np.eye(len(mean))]), levels[k].n
                excess = np.linalg.solve(covariance, centring @ scatter @ centring.T - n * covariance)
                d_mean = np.linalg.solve(covariance, centring @ scatter[0])
                slopes = np.column_stack([d_mean, excess @ np.linalg.solve(covariance, roots[k])])
                gradients.append((starts[k].T @ slopes)[free[k]] / math.sqrt(n))
            return -value, -np.concatenate(gradients)

        point, options = np.zeros(sum(mask.sum() for mask in free)), {"ftol": 1e-14, "gtol": 1e-5, "maxiter": 3000}
        found = minimize(objective, point, jac=True, method="L-BFGS-B", options=options)
        if not np.abs(found.jac).max() < 0.05:
            raise Unavailable(NO_MAXIMUM)
        return Maximum(-float(found.fun), [covariance for _, covariance in unpack(found.x)[1]])

    def _new_clusters(self) -> Clusters:
        return new_clusters(self._sample, [m.mean for m in self.moments], [m.sd for m in self.moments])

    def _expect(self, clusters: Clusters, forms: Sequence[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        """The log-likelihood and the expected scatters, from each level's quadratic form in standard units."""
        for precision, width, form in zip(clusters.precisions, clusters.widths, forms, strict=True):
            precision[:width, :width] = form
        value = self._constant + expect_scatters(clusters, True) - (clusters.precisions * clusters.expected).sum() / 2
        return float(value), [scatter[:w, :w] for scatter, w in zip(clusters.expected, clusters.widths, strict=True)]
