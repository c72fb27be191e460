"""The probability that a Gaussian row falls in a box, by expectation propagation (Minka, 2001).

A row is y = f + e, with f = mean + L u, u ~ N(0, I) and e ~ N(0, diag(noise)). Each ordinal value's likelihood, as a
function of f_j, is replaced by a Gaussian site exp(-t f_j^2 / 2 + s f_j), which is refitted to match two moments given
the other sites. The work on a value grows with the square of L's width, and not with the number of variables.

Rows go in strips of `LANES`, which are the last axis of every array, so that the loops over them vectorise.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import bare_kernel, kernel
from dmgpy.dense import add_multiple
from dmgpy.mixed.kernels.truncated import truncated_moments

LANES = 64
MOST_SWEEPS = 30
TOLERANCE = 0.005
"""Sweeps end when one moves the values' means by less than this, as a root mean square of standard deviations."""


class Cells(NamedTuple):
    """The distinct rows, as (strip, variable, lane), and how often each occurs. An ordinal value lies between the cuts
    `lower` and `lower + 1`. Any other has a `lower` of -1 and a value, which is NaN if it is missing."""

    values: np.ndarray
    lower: np.ndarray
    counts: np.ndarray


@kernel
def propagate(
    values: np.ndarray,
    lower: np.ndarray,
    counts: np.ndarray,
    cuts: np.ndarray,
    mean: np.ndarray,
    loadings: np.ndarray,
    noise: np.ndarray,
    sites: np.ndarray,
    scatter: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """The log-likelihood of the `Cells`, less the continuous ones' 2 pi. Refines the `sites` (strip, variable, t or s,
    lane), and adds to the expected `scatter` of a 1 and y, and to the log-likelihood's `slopes` in the cuts.

    `state` holds u's covariance and then its mean; `view` u's covariance with one f_j, and f_j's mean and variance.
    """
    p, r = loadings.shape
    state, view, change = np.empty((r + 1, r, LANES)), np.empty((r + 2, LANES)), np.empty((2, LANES))
    densities, left, right = np.zeros((p, 2, LANES)), np.zeros((p + 1, r + 1, LANES)), np.zeros((p + 1, r + 1, LANES))
    growth, total = np.empty(LANES), 0.0
    for strip in range(len(counts)):
        site, weight, scales = sites[strip], counts[strip], 0.0
        for b in range(LANES):
            growth[b] = 1.0
        for i in range(r + 1):
            for k in range(r):
                for b in range(LANES):
                    state[i, k, b] = 1.0 if i == k else 0.0
        for sweep in range(MOST_SWEEPS):  # the first only takes in the continuous values and the old sites
            scales, moved = 0.0, 0.0
            for j in range(p):
                _project(state, loadings[j], mean[j], view)
                for b in range(LANES):
                    k, t, s = lower[strip, j, b], site[j, 0, b], site[j, 1, b]
                    present, spread = view[r, b], view[r + 1, b]
                    change[0, b] = change[1, b] = 0.0
                    if k < 0:
                        if not (sweep or math.isnan(values[strip, j, b])):
                            variance, residual = spread + noise[j], values[strip, j, b] - present
                            change[0, b], change[1, b] = 1.0 / variance, residual / variance
                            total -= 0.5 * weight[b] * (math.log(variance) + residual * residual / variance)
                        continue
                    if sweep:
                        variance = spread / (1.0 - t * spread)  # of f_j, without its site
                        centre, root = present + variance * (t * present - s), 1.0 / math.sqrt(variance + noise[j])
                        mass, exponent, shift, shrink, below, above = truncated_moments(
                            (cuts[k] - centre) * root, (cuts[k + 1] - centre) * root
                        )
                        slope, curvature = shift * root, (1.0 - shrink) * root * root
                        gain = 1.0 / (1.0 - variance * curvature)
                        site[j, 0, b], site[j, 1, b] = curvature * gain, (slope + centre * curvature) * gain
                        t, s = site[j, 0, b] - t, site[j, 1, b] - s
                        densities[j, 0, b], densities[j, 1, b] = below * root, above * root
                        moved += ((centre + variance * slope - present) * root) ** 2
                        if sweep > 1:  # the factor that gives the site the true mass
                            exponent -= (
                                0.5 * gain * (centre * (2.0 * slope + centre * curvature) + variance * slope * slope)
                            )
                            scales += weight[b] * (exponent + math.log(mass * math.sqrt(gain)))
                    ratio = 1.0 / (1.0 + t * spread)
                    change[0, b], change[1, b] = t * ratio, (s - t * present) * ratio
                    total += 0.5 * weight[b] * (s * (2.0 * present + s * spread) - t * present * present) * ratio
                    growth[b] *= ratio
                    if growth[b] < 1e-100:
                        total, growth[b] = total + 0.5 * weight[b] * math.log(growth[b]), 1.0
                _update(state, view, change)
            if sweep > 1 and not moved > TOLERANCE**2 * p * LANES:
                break

        total += scales
        for b in range(LANES):
            total += 0.5 * weight[b] * math.log(growth[b])
            left[0, r, b], right[0, r, b] = weight[b], 1.0
        for j in range(p):  # given u, y_j has the mean share f_j + noise s and the variance share noise
            _project(state, loadings[j], mean[j], view)
            for b in range(LANES):
                k, share = lower[strip, j, b], 1.0 - noise[j] * site[j, 0, b]
                expected = share * view[r, b] + noise[j] * site[j, 1, b]
                if k >= 0:
                    slopes[k] -= weight[b] * densities[j, 0, b]
                    slopes[k + 1] += weight[b] * densities[j, 1, b]
                elif not math.isnan(values[strip, j, b]):
                    share, expected = 0.0, values[strip, j, b]
                scatter[j + 1, j + 1] += weight[b] * share * noise[j]
                change[0, b], left[j + 1, r, b], right[j + 1, r, b] = share, weight[b] * expected, expected
            for k in range(r):
                for b in range(LANES):
                    left[j + 1, k, b] = weight[b] * change[0, b] * view[k, b]
                    right[j + 1, k, b] = change[0, b] * loadings[j, k]
        _add_products(left.reshape(p + 1, -1), right.reshape(p + 1, -1), scatter)
    return total


@bare_kernel
def _project(state: np.ndarray, loadings: np.ndarray, mean: float, view: np.ndarray) -> None:
    r = len(loadings)
    for i in range(r + 2):
        for b in range(LANES):
            view[i, b] = mean if i == r else 0.0
    for k in range(r):
        for i in range(r + 1):
            add_multiple(view[i], loadings[k], state[i, k])
    for k in range(r):
        add_multiple(view[r + 1], loadings[k], view[k])


@bare_kernel
def _update(state: np.ndarray, view: np.ndarray, change: np.ndarray) -> None:
    """With c the covariances in `view`, take change[0] c c' from u's covariance and add change[1] c to its mean."""
    r = len(view) - 2
    for k in range(r):
        for i in range(r):
            for b in range(LANES):
                state[i, k, b] -= change[0, b] * view[i, b] * view[k, b]
        for b in range(LANES):
            state[r, k, b] += change[1, b] * view[k, b]


@bare_kernel
def _add_products(left: np.ndarray, right: np.ndarray, scatter: np.ndarray) -> None:
    """Add left right', which is symmetric."""
    for i in range(len(left)):
        for j in range(i + 1):
            total = scatter[i, j]
            for k in range(left.shape[1]):
                total += left[i, k] * right[j, k]
            scatter[i, j] = scatter[j, i] = total
