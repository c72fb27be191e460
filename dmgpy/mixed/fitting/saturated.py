"""The saturated Gaussian model of rows with gaps, by EM (Dempster, Laird and Rubin, 1977)."""

import math
from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.fitting.missing import Patterns, expected_scatter, row_precision

MOST_STEPS = 20_000
SINGULAR = 1e-9
"""Below this least eigenvalue of the correlations, the likelihood is taken to grow without limit."""


@dataclass(frozen=True)
class Maximum:
    """`loglik` is of the known cells, less its 2 pi."""

    loglik: float
    mean: np.ndarray
    covariance: np.ndarray


def expectation(patterns: Patterns, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray]:
    """The log-likelihood of the known cells, less its 2 pi, and the expected mean scatter."""
    scatter, precision = np.zeros((2, *patterns.known.shape))
    entropy, n = expected_scatter(*patterns, mean, covariance, scatter), patterns.known[0, 0]
    log_determinant = row_precision(mean, covariance, precision)
    return float(entropy - (n * log_determinant + np.vdot(precision, scatter)) / 2), scatter / n


def saturated_maximum(patterns: Patterns, mean: np.ndarray, covariance: np.ndarray, tolerance: float) -> Maximum | None:
    """Climb from these moments until the gains still to come, as a geometric series, are under `tolerance`.

    Returns None where there is no maximum.
    """
    value, gain, mean, covariance = -math.inf, math.inf, mean.copy(), covariance.copy()
    for _ in range(MOST_STEPS):
        height, scatter = expectation(patterns, mean, covariance)
        if math.isnan(height):
            return None
        before, gain = gain, height - value
        if gain <= 0 or gain**2 < tolerance * (before - gain) < math.inf:
            return None if is_singular(covariance) else Maximum(height, mean, covariance)
        value, mean = height, scatter[0, 1:]
        covariance = scatter[1:, 1:] - np.outer(mean, mean)
    return None


def is_singular(covariance: np.ndarray) -> bool:
    sd = np.sqrt(covariance.diagonal())
    return not (sd.all() and np.linalg.eigvalsh(covariance / sd / sd[:, None])[0] > SINGULAR)
