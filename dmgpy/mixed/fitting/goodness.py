"""Log-likelihoods of the fitted and the saturated model, for the chi-square test."""

import math

import numpy as np

from dmgpy.mixed.fitting.density import Density
from dmgpy.mixed.fitting.missing import ObservedDensity, Patterns, expected_scatter, row_precision

MOST_STEPS = 20_000


def logliks(density: Density, mean: np.ndarray, covariance: np.ndarray, saturate: bool) -> tuple[float, float | None]:
    """The log-likelihood, in the data's units, at observed moments in standard units; and if asked the greatest at any
    moments, which is None where there is no greatest."""
    target = density.target
    sample, observed = target.sample, target.layout.observed
    scale, saturated = target.scale[observed], None
    if isinstance(density, ObservedDensity):
        counts = (~np.isnan(density.table)).sum(axis=0)
        fitted, _ = _expectation(density.patterns, mean, covariance)
        saturated = _saturate(density.patterns, mean, covariance) if saturate else None
    else:
        n, p, (average, seen) = sample.n, len(mean), density.sample_moments()
        counts, gap = np.full(p, n), (average - mean) * (sample.values is not None)
        distance = np.linalg.solve(covariance, seen + np.outer(gap, gap)).trace()
        fitted = -n / 2 * (np.linalg.slogdet(covariance)[1] + distance)
        if saturate and n > p and np.linalg.eigvalsh(sample.correlation)[0] > 1e-13:
            saturated = -n / 2 * (np.linalg.slogdet(seen)[1] + p)
    constant = counts @ np.log(scale * math.sqrt(2 * math.pi))
    return float(fitted - constant), None if saturated is None else float(saturated - constant)


def _expectation(patterns: Patterns, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray]:
    """The log-likelihood of the known cells, less its 2 pi, and the expected mean scatter."""
    scatter, precision = np.zeros((2, *patterns.known.shape))
    entropy, n = expected_scatter(*patterns, mean, covariance, scatter), patterns.known[0, 0]
    log_determinant = row_precision(mean, covariance, precision)
    return float(entropy - (n * log_determinant + np.vdot(precision, scatter)) / 2), scatter / n


def _saturate(patterns: Patterns, mean: np.ndarray, covariance: np.ndarray) -> float | None:
    """EM from the fitted moments, until the gains still to come, as a geometric series, are negligible."""
    value, gain = -math.inf, math.inf
    for _ in range(MOST_STEPS):
        height, scatter = _expectation(patterns, mean, covariance)
        if math.isnan(height):
            return None
        before, gain = gain, height - value
        if gain <= 0 or gain**2 < 1e-9 * (before - gain) < math.inf:
            sd = np.sqrt(covariance.diagonal())
            return height if np.linalg.eigvalsh(covariance / sd / sd[:, None])[0] > 1e-9 else None
        value, mean = height, scatter[0, 1:]
        covariance = scatter[1:, 1:] - np.outer(mean, mean)
    return None
