"""The likelihood of rows in clusters, at any moments of the two levels and at its maximum."""

import math
from collections.abc import Sequence

import numpy as np

from dmgpy.errors import Unavailable
from dmgpy.mixed.kernels.clusters import Clusters, expect_scatters
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.likelihood import NO_MAXIMUM, is_singular, quadratic_forms
from dmgpy.mixed.target.clusters import new_clusters

RIDGE = 1e-7
"""In standard units, the least variance of a saturated model between clusters, in any direction."""


class TwoLevelLikelihood:
    """`moments` are the two levels' rough ones, which give the units and a search's start."""

    def __init__(self, moments: Sequence[Moments]) -> None:
        sample = moments[0].clusters
        assert sample
        self._sample, self._moments = sample, moments
        counts = [level.counts.copy() for level in moments]
        counts[1][sample.shared[1]] = 0
        scales = (np.log(level.sd * math.sqrt(2 * math.pi)) for level in moments)
        self._constant = -sum(count @ logs for count, logs in zip(counts, scales, strict=True))

    def loglik(self, mean: np.ndarray, covariance: np.ndarray) -> float:
        """From the moments of the variables within, and then of those between, in the data's units."""
        p, standard = len(self._moments[0].sd), []
        for level, part in zip(self._moments, (slice(p), slice(p, None)), strict=True):
            standard.append(
                ((mean[part] - level.mean) / level.sd, covariance[part, part] / np.outer(level.sd, level.sd))
            )
        return self._expect(self._new_clusters(), standard)[0]

    def maximum(self, joined: Sequence[np.ndarray] | None = None) -> float:
        """Over all means and positive semi-definite covariances, by L-BFGS on their Cholesky factors. With `joined`,
        each level's covariance is zero but in the diagonal blocks that this marks."""
        from scipy.optimize import minimize

        levels, clusters = self._moments, self._new_clusters()
        if any(is_singular(level.correlation) for level in levels):
            raise Unavailable(NO_MAXIMUM)
        masks = joined or [np.ones_like(level.together) for level in levels]
        starts = [np.linalg.cholesky(level.correlation * mask) for level, mask in zip(levels, masks, strict=True)]
        free = [np.column_stack([np.ones(len(mask), dtype=bool), np.tril(mask)]) for mask in masks]

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            roots, moments, gradients = [], [], []
            for k, values in enumerate(np.split(point, [free[0].sum()])):
                change = np.zeros(free[k].shape)
                change[free[k]] = values / math.sqrt(levels[k].n)
                roots.append(starts[k] + starts[k] @ change[:, 1:])
                moments.append((starts[k] @ change[:, 0], roots[k] @ roots[k].T + k * RIDGE * np.eye(len(change))))
            value, scatters = self._expect(clusters, moments)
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
        return -float(found.fun)

    def _new_clusters(self) -> Clusters:
        return new_clusters(self._sample, [m.mean for m in self._moments], [m.sd for m in self._moments])

    def _expect(
        self, clusters: Clusters, moments: Sequence[tuple[np.ndarray, np.ndarray]]
    ) -> tuple[float, list[np.ndarray]]:
        """The log-likelihood and the expected scatters, from each level's mean and covariance in standard units."""
        for precision, width, (mean, covariance) in zip(clusters.precisions, clusters.widths, moments, strict=True):
            precision[:width, :width] = quadratic_forms(mean[None], covariance[None])[0]
        value = self._constant + expect_scatters(clusters) - (clusters.precisions * clusters.expected).sum() / 2
        return float(value), [scatter[:w, :w] for scatter, w in zip(clusters.expected, clusters.widths, strict=True)]
