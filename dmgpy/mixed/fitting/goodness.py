"""Log-likelihoods of the fitted and the saturated model, for the chi-square test."""

import math

import numpy as np

from dmgpy.mixed.fitting.density import Density
from dmgpy.mixed.fitting.missing import ObservedDensity
from dmgpy.mixed.fitting.saturated import expectation, saturated_maximum


def logliks(density: Density, mean: np.ndarray, covariance: np.ndarray, saturate: bool) -> tuple[float, float | None]:
    """The log-likelihood, in the data's units, at observed moments in standard units; and if asked the greatest at any
    moments, which is None where there is no greatest."""
    target = density.target
    sample, observed = target.sample, target.layout.observed
    scale, saturated = target.scale[observed], None
    if isinstance(density, ObservedDensity):
        counts = (~np.isnan(density.table)).sum(axis=0)
        fitted, _ = expectation(density.patterns, mean, covariance)
        if saturate and (top := saturated_maximum(density.patterns, mean, covariance, 1e-9)):
            saturated = top.loglik
    else:
        n, p, (average, seen) = sample.n, len(mean), density.sample_moments()
        counts, gap = np.full(p, n), (average - mean) * (sample.values is not None)
        distance = np.linalg.solve(covariance, seen + np.outer(gap, gap)).trace()
        fitted = -n / 2 * (np.linalg.slogdet(covariance)[1] + distance)
        if saturate and n > p and np.linalg.eigvalsh(sample.correlation)[0] > 1e-13:
            saturated = -n / 2 * (np.linalg.slogdet(seen)[1] + p)
    constant = counts @ np.log(scale * math.sqrt(2 * math.pi))
    return float(fitted - constant), None if saturated is None else float(saturated - constant)
