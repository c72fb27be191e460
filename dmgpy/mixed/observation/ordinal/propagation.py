"""The probability that a Gaussian row falls in a box, by expectation propagation (Minka, 2001).

A row is y = f + e, with f = mean + L u, u ~ N(0, I) and e ~ N(0, diag(noise)). Each ordinal value's likelihood, as a
function of f_j, is replaced by a Gaussian site exp(-t f_j^2 / 2 + s f_j), which is refitted to match two moments given
the other sites. The work on a value grows with the square of L's width, and not with the number of variables.
The sites then guide a simulation, whose mean is the exact probability.

Rows go in strips of `LANES`, which are the last axis of every array, so that the loops over them vectorise.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import as_index, bare_kernel, inner_kernel, kernel
from dmgpy.dense import add_multiple
from dmgpy.mixed.kernels.truncated import (
    ABOVE,
    BELOW,
    EXPONENT,
    HIGH,
    LANES,
    LOW,
    MASS,
    MEAN,
    SIZE,
    VARIANCE,
    truncated_moments,
    truncated_normal,
)

MOST_SWEEPS = 30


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
    tolerance: float,
    logs: np.ndarray,
    scatter: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Refine the `sites` (strip, variable, t or s, lane), until a sweep moves the values' means by less than
    `tolerance`, as a root mean square of standard deviations.

    Fills `logs` with each row's log density, less the continuous values' 2 pi. Adds to the expected `scatter` of a 1
    and y, and to the log-likelihood's `slopes` in the cuts, unless `scatter` is empty.

    `state` holds u's covariance and then its mean; `view` u's covariance with one f_j, and f_j's mean and variance.
    """
    p, r = loadings.shape
    state, view, change = np.empty((r + 1, r, LANES)), np.empty((r + 2, LANES)), np.empty((2, LANES))
    densities, left, right = np.zeros((p, 2, LANES)), np.zeros((p + 1, r + 1, LANES)), np.zeros((p + 1, r + 1, LANES))
    integral, scales, cavity, moments = np.empty((2, LANES)), np.empty((2, LANES)), np.empty((3, LANES)), np.empty(SIZE)
    step = np.empty((2, LANES))
    for strip in range(len(counts)):
        site, weight = sites[strip], counts[strip]
        _condition(values[strip], lower[strip], mean, loadings, noise, site, state, view, change, integral)
        for _ in range(MOST_SWEEPS):
            moved = 0.0
            _set_to_one(scales)  # the product of the factors that give each site the true mass
            for j in range(p):
                _project(state, loadings[j], mean[j], view)
                _tilt(view, site[j], noise[j], lower[strip, j], cuts, cavity, moments)
                for b in range(LANES):
                    centre, variance, root = cavity[0, b], cavity[1, b], cavity[2, b]
                    slope, curvature = moments[MEAN + b] * root, (1.0 - moments[VARIANCE + b]) * root * root
                    gain = 1.0 / (1.0 - variance * curvature)
                    step[0, b], step[1, b] = curvature * gain, (slope + centre * curvature) * gain
                    moved += ((centre + variance * slope - view[r, b]) * root) ** 2
                    exponent = 0.5 * gain * (centre * (2.0 * slope + centre * curvature) + variance * slope * slope)
                    scales[0, b] += moments[EXPONENT + b] - exponent
                    scales[1, b] *= moments[MASS + b] ** 2 * gain
                for b in range(LANES):
                    densities[j, 0, b] = moments[BELOW + b] * cavity[2, b]
                    densities[j, 1, b] = moments[ABOVE + b] * cavity[2, b]
                for i in range(2):
                    for b in range(LANES):
                        site[j, i, b], step[i, b] = step[i, b], step[i, b] - site[j, i, b]
                _keep_in_range(scales)
                _add_site(step, 1.0, view, change, integral)
                _update(state, view, change)
            if not moved > tolerance**2 * p * LANES:
                break

        for b in range(LANES):
            logs[strip, b] = _logarithm(integral, b) + _logarithm(scales, b)
            left[0, r, b], right[0, r, b] = weight[b], 1.0
        if not scatter.size:
            continue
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


@kernel
def simulate(
    values: np.ndarray,
    lower: np.ndarray,
    cuts: np.ndarray,
    mean: np.ndarray,
    loadings: np.ndarray,
    noise: np.ndarray,
    sites: np.ndarray,
    rng: np.random.Generator,
    logs: np.ndarray,
) -> None:
    """Fill `logs` (replicate, strip, lane) with the logs of unbiased estimates of the densities that `propagate` gives.

    This is the GHK simulator, looking ahead through the sites. In turn each site is taken out, and its y_j is drawn
    between its cuts, given the earlier draws and the later sites. The estimate is the integral over u with all the
    sites, times each step's mass between the cuts over its site's integral. Those ratios are nearly constant.
    """
    p, r = loadings.shape
    start, state, view = np.empty((r + 1, r, LANES)), np.empty((r + 1, r, LANES)), np.empty((r + 2, LANES))
    change, integral, weight = np.empty((2, LANES)), np.empty((2, LANES)), np.empty((2, LANES))
    cavity, moments = np.empty((3, LANES)), np.empty(SIZE)
    for strip in range(len(sites)):
        site = sites[strip]
        _condition(values[strip], lower[strip], mean, loadings, noise, site, start, view, change, integral)
        for replicate in range(len(logs)):
            _set_to_one(weight)
            for i in range(r + 1):
                for k in range(r):
                    for b in range(LANES):
                        state[i, k, b] = start[i, k, b]
            for j in range(p):
                _project(state, loadings[j], mean[j], view)
                _tilt(view, site[j], noise[j], lower[strip, j], cuts, cavity, moments)
                for b in range(LANES):
                    weight[0, b] += moments[EXPONENT + b]
                    weight[1, b] *= moments[MASS + b] ** 2
                _add_site(site[j], -1.0, view, change, weight)
                for b in range(LANES):
                    if lower[strip, j, b] >= 0:  # taking the site out stretches f_j's covariances
                        slope = (1.0 - change[0, b] * view[r + 1, b]) * cavity[2, b]
                        change[0, b] += slope * slope
                        change[1, b] += slope * truncated_normal(moments[LOW + b], moments[HIGH + b], rng)
                _update(state, view, change)
            for b in range(LANES):
                logs[replicate, strip, b] = _logarithm(integral, b) + _logarithm(weight, b)


@inner_kernel
def _condition(
    values: np.ndarray,
    lower: np.ndarray,
    mean: np.ndarray,
    loadings: np.ndarray,
    noise: np.ndarray,
    site: np.ndarray,
    state: np.ndarray,
    view: np.ndarray,
    change: np.ndarray,
    integral: np.ndarray,
) -> None:
    """Set a strip's `state` to u's distribution given the continuous values and the sites, with their `integral`."""
    p, r = loadings.shape
    _set_to_one(integral)
    for i in range(r + 1):
        for k in range(r):
            for b in range(LANES):
                state[i, k, b] = 1.0 if i == k else 0.0
    for j in range(p):
        _project(state, loadings[j], mean[j], view)
        _add_site(site[j], 1.0, view, change, integral)
        for b in range(LANES):
            if lower[j, b] < 0 and not math.isnan(values[j, b]):
                precision, residual = 1.0 / (view[r + 1, b] + noise[j]), values[j, b] - view[r, b]
                change[0, b], change[1, b] = precision, residual * precision
                integral[0, b] -= 0.5 * residual * residual * precision
                integral[1, b] *= precision
        _update(state, view, change)


@inner_kernel
def _tilt(
    view: np.ndarray,
    site: np.ndarray,
    noise: float,
    lower: np.ndarray,
    cuts: np.ndarray,
    cavity: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Without its site, put f_j's mean and variance and 1 / sd(y_j) in `cavity`, and in `moments` those of the
    standardised y_j between its cuts. A lane with no ordinal value has no bounds, and so keeps a site of 0."""
    r = len(view) - 2
    for b in range(LANES):
        variance = view[r + 1, b] / (1.0 - site[0, b] * view[r + 1, b])
        cavity[0, b], cavity[1, b] = view[r, b] + variance * (site[0, b] * view[r, b] - site[1, b]), variance
        cavity[2, b] = 1.0 / math.sqrt(variance + noise) if lower[b] >= 0 else 0.0
    for b in range(LANES):
        moments[LOW + b], moments[HIGH + b] = -math.inf, math.inf
        if lower[b] >= 0:
            k = as_index(lower[b])
            moments[LOW + b] = (cuts[k] - cavity[0, b]) * cavity[2, b]
            moments[HIGH + b] = (cuts[k + 1] - cavity[0, b]) * cavity[2, b]
    truncated_moments(moments)


@inner_kernel
def _add_site(site: np.ndarray, power: float, view: np.ndarray, change: np.ndarray, integral: np.ndarray) -> None:
    """Find the `change` that a power of a site makes, and multiply `integral` by that factor's mean."""
    r = len(view) - 2
    for b in range(LANES):
        t, s, present, spread = power * site[0, b], power * site[1, b], view[r, b], view[r + 1, b]
        ratio = 1.0 / (1.0 + t * spread)
        change[0, b], change[1, b] = t * ratio, (s - t * present) * ratio
        integral[0, b] += 0.5 * (s * (2.0 * present + s * spread) - t * present * present) * ratio
        integral[1, b] *= ratio
    _keep_in_range(integral)


@bare_kernel
def _set_to_one(product: np.ndarray) -> None:
    """A product is exp(product[0]) sqrt(product[1]) in each lane, which saves a logarithm for each factor."""
    for b in range(LANES):
        product[0, b], product[1, b] = 0.0, 1.0


@bare_kernel
def _keep_in_range(product: np.ndarray) -> None:
    for b in range(LANES):
        if not 1e-100 < product[1, b] < 1e100:
            product[0, b], product[1, b] = _logarithm(product, b), 1.0


@bare_kernel
def _logarithm(product: np.ndarray, b: int) -> float:
    return product[0, b] + 0.5 * math.log(product[1, b])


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
