"""The log posterior density and its gradient, with the latents and the free intercepts integrated out.

It is the log prior plus a sum over blocks. With A = I - B, a block's n rows enter through their scatter S and their
mean y, in two Gaussian terms of one form:

    S is that of n - 1 rows of A z = e,            e ~ N(0, V)
    y is one row of            A z = offset + e,   e ~ N(0, V / n + diag(the intercepts' prior variances))

A variable that a block is conditional on has a row of z, as a parent, but no equation. Everything is in standard
units, with variables in the order of the factor's rows. `target.density` builds the arrays.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import inlined, inner_kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper
from dmgpy.mixed.kernels.coordinates import Coordinates, add_slopes, set_slots
from dmgpy.mixed.kernels.factor import Pattern, factorize, factorize_adjoint, multiply, multiply_adjoint
from dmgpy.mixed.kernels.gaussian import Arrows, Panel, gaussian_term
from dmgpy.mixed.kernels.indicators import Indicators, indicator_term, measure_latents
from dmgpy.mixed.kernels.levels import Levels, expect_levels
from dmgpy.mixed.kernels.logs import NO_LOGS, add_log, sum_logs
from dmgpy.mixed.kernels.prior import (
    ErrorTerms,
    ScaledTerms,
    StatedTerms,
    inverse_wishart_prior,
    scaled_prior,
    stated_prior,
)
from dmgpy.mixed.kernels.rows import dot_rows, set_row
from dmgpy.mixed.kernels.threshold_prior import ThresholdTerms, prior_slope, set_sums


class Means(NamedTuple):
    """The intercepts' prior variances; 1 where one is in the data's units and 0 where centred; and the centres.

    `root_share` is 1 / sqrt(n) for each entry of C. Unless `any_free`, the variances are all zero, and the mean's
    covariance has the factor C / sqrt(n). `no_factor_entries` tells `factorize` that its inputs are covariances.
    """

    variance: np.ndarray
    uncentred: np.ndarray
    centre: np.ndarray
    root_share: np.ndarray
    no_factor_entries: np.ndarray
    any_free: bool


class Terms(NamedTuple):
    """All that is fixed for a model and its data. `n` has the rows of each variable's block.

    `loops` has a row for each set of variables that directed cycles join. `looped` is each one's place there, or -1.
    `ordinal` is the number of each variable's ordinal scale, or -1 if that has no coordinates.
    """

    n: np.ndarray
    arrows: Arrows
    scatter_arrows: Arrows
    pattern: Pattern
    coordinates: Coordinates
    scaled: ScaledTerms
    errors: ErrorTerms
    stated: StatedTerms
    means: Means
    ordinal: np.ndarray
    thresholds: ThresholdTerms
    loops: Pattern
    looped: np.ndarray


class Work(NamedTuple):
    """One chain's data, and the values at the point last evaluated.

    An ordinal scale's underlying values are location + scale * y, and so are its thresholds, with y standardised.
    `offsets` and `shape` hold each variable's mean of y and row of the scatter's root. The first row of `cuts`
    has y's thresholds, and two more are scratch.
    `vectors` and `entries` are scratch rows, as long as the variables and as the factor. With `levels`, the two
    blocks' `scatter` and `average` are expected anew at each point. `noise` is that of the intercepts' last draw.
    """

    scatter: Panel
    indicators: Indicators
    average: Panel
    offsets: np.ndarray
    shape: np.ndarray
    cuts: np.ndarray
    transformed: np.ndarray
    slots: np.ndarray
    slopes: np.ndarray
    factor: np.ndarray
    entries: np.ndarray
    vectors: np.ndarray
    scales: np.ndarray
    prior_white: np.ndarray
    prior_weighted: np.ndarray
    noise: np.ndarray
    loop: np.ndarray
    levels: Levels | None


COVARIANCE, MEAN_COVARIANCE, MEAN_FACTOR, MEAN_SLOPE = range(4)
ROW, D_ROW, OFFSET = range(3)


@inlined
def log_density(
    terms: Terms, work: Work, x: np.ndarray, gradient: np.ndarray, with_value: bool, with_mean: bool
) -> float:
    """The log density at x, up to a constant, with its gradient in `gradient`; minus infinity outside the support.

    To save time, unless `with_value` the result says only whether x is in the support, and unless `with_mean` the
    gradient leaves out the term of the data's mean.
    """
    arrows, pattern, coordinates, scatter = terms.arrows, terms.pattern, terms.coordinates, work.scatter
    slots, slopes, factor, vectors = work.slots, work.slopes, work.factor, work.vectors
    first_entry = len(arrows.child) + len(terms.n)
    inputs, slope = slots[first_entry:], slopes[first_entry:]
    total = set_slots(coordinates, x, work.transformed, slots, gradient, with_value)
    for s in range(len(slopes)):
        slopes[s] = 0.0
    if not factorize(pattern, inputs, coordinates.is_factor_entry, factor, vectors[ROW]):
        return -math.inf

    first_ordinal = first_entry + len(factor)
    for i in range(len(work.offsets)):
        if terms.ordinal[i] >= 0:
            at = first_ordinal + 2 * terms.ordinal[i]
            work.average.z[i, 0] = slots[at] + slots[at + 1] * work.offsets[i]
            set_row(scatter.z, i, slots[at + 1], work.shape, i)
    total += _cluster_term(work.levels, terms, work, with_value)
    no_offset = vectors[OFFSET][:0]
    measure_latents(work.indicators, arrows, pattern, slots, factor, scatter)
    total += gaussian_term(terms.scatter_arrows, pattern, slots, factor, no_offset, scatter, slopes, slope, with_value)
    total += indicator_term(work.indicators, arrows, pattern, slots, factor, scatter, slopes, slope)
    has_stated = len(terms.stated.variance) + len(terms.stated.covariance) > 0
    if with_value or has_stated or (with_mean and terms.means.any_free):
        multiply(pattern, factor, work.entries[COVARIANCE], vectors[ROW])
    if len(scatter.counts) and (with_value or with_mean):
        total += _mean_term(arrows, pattern, terms.means, work, with_value, with_mean)
    if len(terms.thresholds.power):
        total += _ordinal_term(terms, work, with_mean)
    total += _loop_term(terms, slots, slopes, work.loop)
    logs = NO_LOGS
    for i in range(len(terms.n)):
        power, last = terms.errors.pivot_power[i] - (terms.n[i] - 1.0), pattern.start[i + 1] - 1
        slope[last] += power / factor[last]
        if with_value:
            logs = add_log(logs, power, factor[last])

    if has_stated:
        total += stated_prior(terms.stated, work.entries[COVARIANCE], work.entries[MEAN_SLOPE])
        multiply_adjoint(pattern, factor, work.entries[MEAN_SLOPE], slope, vectors[ROW], vectors[D_ROW])
    white, weighted = work.prior_white, work.prior_weighted
    total += inverse_wishart_prior(pattern, terms.errors, factor, slope, white, weighted, with_value)
    factorize_adjoint(pattern, inputs, coordinates.is_factor_entry, factor, slope, vectors[ROW], vectors[D_ROW])
    total += scaled_prior(terms.scaled, work.transformed, inputs, slope, work.scales, with_value)
    for i in range(len(terms.n)):
        power, half_u, last = terms.errors.variance_power[i], terms.errors.half_u[i], pattern.start[i + 1] - 1
        if power != 0.0 or half_u != 0.0:
            inverse = 1.0 / inputs[last]
            slope[last] += (power + half_u * inverse) * inverse
            if with_value:
                logs = add_log(logs, power, inputs[last])
                total -= half_u * inverse
    total += sum_logs(logs)
    add_slopes(coordinates, work.transformed, slopes, gradient)
    return total if total < math.inf else -math.inf


@inner_kernel
def centre_intercepts(arrows: Arrows, means: Means, slots: np.ndarray, offset: np.ndarray) -> None:
    """Fill `offset` with the slots' intercepts on the centred data, where an uncentred mu is mu - A centre."""
    parent, child = arrows.parent, arrows.child
    for i in range(len(offset)):
        offset[i] = slots[len(child) + i] - means.uncentred[i] * means.centre[i]
    for e in range(len(child)):
        offset[child[e]] += means.uncentred[child[e]] * slots[e] * means.centre[parent[e]]


@inner_kernel
def _cluster_term(levels: Levels | None, terms: Terms, work: Work, with_value: bool) -> float:
    """The entropy of what two levels leave unknown. With one level, the compiler drops the rest."""
    if levels is None:
        return 0.0
    offset, scatter, average = work.vectors[OFFSET], work.scatter.z, work.average.z
    centre_intercepts(terms.arrows, terms.means, work.slots, offset)
    return expect_levels(
        levels, terms.arrows, terms.pattern, work.slots, work.factor, offset, scatter, average, work.slopes, with_value
    )


@inner_kernel
def _mean_term(
    arrows: Arrows, pattern: Pattern, means: Means, work: Work, with_value: bool, with_slopes: bool
) -> float:
    """The log density of the data's mean."""
    parent, child, root_share = arrows.parent, arrows.child, means.root_share
    slots, slopes, entries, panel = work.slots, work.slopes, work.entries, work.average
    row, d_row, offset = work.vectors[ROW], work.vectors[D_ROW], work.vectors[OFFSET]
    covariance, factor, slope = entries[MEAN_COVARIANCE], entries[MEAN_FACTOR], entries[MEAN_SLOPE]
    for e in range(len(factor)):
        slope[e], factor[e] = 0.0, work.factor[e] * root_share[e]
    centre_intercepts(arrows, means, slots, offset)
    if means.any_free:
        for e in range(len(factor)):
            covariance[e] = entries[COVARIANCE, e] * root_share[e] ** 2
        for i in range(len(offset)):
            covariance[pattern.start[i + 1] - 1] += means.variance[i]
        if not factorize(pattern, covariance, means.no_factor_entries, factor, row):
            return -math.inf
    wanted = slope if with_slopes else slope[:0]
    total = gaussian_term(arrows, pattern, slots, factor, offset, panel, slopes, wanted, with_value)
    if with_value:
        logs = NO_LOGS
        for i in range(len(offset)):
            logs = add_log(logs, -1.0, factor[pattern.start[i + 1] - 1])
        total += sum_logs(logs)
    if with_slopes:
        for i in range(len(offset)):
            slope[pattern.start[i + 1] - 1] -= 1.0 / factor[pattern.start[i + 1] - 1]
            slopes[len(child) + i] = panel.weighted[i, 0]
        for e in range(len(child)):
            slopes[e] += means.uncentred[child[e]] * panel.weighted[child[e], 0] * means.centre[parent[e]]
        d_factor = slopes[len(child) + len(offset) :]
        if means.any_free:
            factorize_adjoint(pattern, covariance, means.no_factor_entries, factor, slope, row, d_row)
            for e in range(len(slope)):
                slope[e] *= root_share[e] ** 2
            multiply_adjoint(pattern, work.factor, slope, d_factor, row, d_row)
        else:
            for e in range(len(slope)):
                d_factor[e] += slope[e] * root_share[e]
    return total


@inner_kernel
def _ordinal_term(terms: Terms, work: Work, with_mean: bool) -> float:
    """The thresholds' prior, the Jacobian scale^(values + thresholds - 2), and the gradient in locations and scales."""
    arrows, slots, slopes, scatter, average = terms.arrows, work.slots, work.slopes, work.scatter, work.average
    prior, standardized, thresholds, sums = terms.thresholds, work.cuts[0], work.cuts[1], work.cuts[2]
    total, first = 0.0, len(slots) - 2 * len(prior.power)
    for k in range(len(prior.power)):
        at = first + 2 * k
        total += prior.power[k] * math.log(slots[at + 1])
        slopes[at + 1] += prior.power[k] / slots[at + 1]
    for t in range(len(prior.scale)):
        at = first + 2 * prior.scale[t]
        thresholds[t] = slots[at] + slots[at + 1] * standardized[t] if prior.scale[t] >= 0 else 0.0
    set_sums(prior, thresholds, sums)
    for t in range(len(prior.scale)):
        if prior.scale[t] >= 0:
            at, slope = first + 2 * prior.scale[t], prior_slope(prior, t, thresholds[t], sums)
            total -= 0.5 * slope * thresholds[t]
            slopes[at] -= slope
            slopes[at + 1] -= slope * standardized[t]
    for e in range(-len(terms.n), len(arrows.child)):  # a variable enters its own equation, and then its children's
        child = np.int64(arrows.child[e]) if e >= 0 else e + len(terms.n)
        i, weight = (np.int64(arrows.parent[e]), slots[e]) if e >= 0 else (child, -1.0)
        if terms.ordinal[i] >= 0:
            at, d_mean = first + 2 * terms.ordinal[i], weight * average.weighted[child, 0] if with_mean else 0.0
            d_root = weight * dot_rows(scatter.weighted, child, scatter.z, i)
            slopes[at] += d_mean
            slopes[at + 1] += d_mean * work.offsets[i] + d_root / slots[at + 1]
    return total


@inner_kernel
def _loop_term(terms: Terms, coefficients: np.ndarray, slopes: np.ndarray, loop: np.ndarray) -> float:
    """n log|det A| = n log|A'A| / 2, a loop at a time. Adds its gradient, -n A (A'A)^-1, to `slopes`."""
    parent, into, looped = terms.arrows.parent, terms.arrows.into, terms.looped
    a, gram, total = loop[0], loop[1], 0.0
    for number in range(len(terms.loops.start) - 1):
        first = terms.loops.start[number]
        members = terms.loops.column[first : terms.loops.start[number + 1]]
        size, n = len(members), terms.n[members[0]]
        for i in range(size):
            for j in range(size):
                a[i, j] = 1.0 if i == j else 0.0
            for e in range(into[members[i]], into[members[i] + 1]):
                j = looped[parent[e]] - first
                if j >= 0 and j < size:
                    a[i, j] = -coefficients[e]
        for i in range(size):
            for j in range(i + 1):
                gram[i, j] = 0.0
                for k in range(size):
                    gram[i, j] += a[k, i] * a[k, j]
        if not cholesky(gram, size):
            return -math.inf
        for i in range(size):
            total += n * math.log(gram[i, i])
            solve_lower(gram, a[i], size)
            solve_upper(gram, a[i], size)
            for e in range(into[members[i]], into[members[i] + 1]):
                j = looped[parent[e]] - first
                if j >= 0 and j < size:
                    slopes[e] -= n * a[i, j]
    return total
