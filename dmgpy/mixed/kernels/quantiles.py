"""Quantiles of equal mixtures of Gaussians."""

import numpy as np

from dmgpy.compiled import bare_kernel
from dmgpy.mixed.kernels.truncated import normal_cdf_and_density

TOLERANCE = 1e-3
"""Of a quantile, in its mixture's standard deviations."""


@bare_kernel
def lower_quantiles(centres: np.ndarray, inverse_sds: np.ndarray, tail: float, quantiles: np.ndarray) -> None:
    """Improve the guesses in `quantiles`, for mixtures of mean 0 and variance 1 whose components are along a row.

    Newton's method is kept within a bracket that starts at Cantelli's bounds.
    """
    count = centres.shape[1]
    for k in range(len(quantiles)):
        low, high = -(tail**-0.5), 1.0
        x = min(max(quantiles[k], low), high)
        for _ in range(60):
            below, slope = 0.0, 1e-200
            for d in range(count):
                mass, density = normal_cdf_and_density((x - centres[k, d]) * inverse_sds[k, d])
                below += mass
                slope += density * inverse_sds[k, d]
            miss = below / count - tail
            step = miss * count / slope
            low, high = (x, high) if miss < 0.0 else (low, x)
            is_near = abs(step) < 0.02 and abs(miss) < 0.05 * tail
            is_inside = low < x - step < high and abs(step) > 1e-4
            x = x - step if is_near or is_inside else (low + high) / 2
            if is_near or high - low <= TOLERANCE:
                break
        quantiles[k] = x
