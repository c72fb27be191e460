"""The log posterior density and its gradient, with the latents and the free intercepts integrated out.

With A = I - B, the data enter through their scatter S and their mean y, in two Gaussian terms of one form:

    S is that of n - 1 rows of A z = e,            e ~ N(0, V)
    y is one row of            A z = offset + e,   e ~ N(0, V / n + diag(the intercepts' prior variances))

Everything is in standard units, with variables in the order of the factor's rows. `engine.target` builds the
arrays, and docs/methods.md derives the terms.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import as_index, inlined, inner_kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper
from dmgpy.mixed.kernels.coordinates import Coordinates, add_slopes, set_slots
from dmgpy.mixed.kernels.factor import Pattern, factorize, factorize_adjoint, multiply, multiply_adjoint
from dmgpy.mixed.kernels.gaussian import Arrows, Block, gaussian_term, weigh, whiten_row
from dmgpy.mixed.kernels.rows import dot_rows, set_row

THRESHOLD_VARIANCE = 25.0


class Errors(NamedTuple):
    """The terms of the log density in V alone. With Omega = V^-1 they are

    sum_i (pivot_power_i log C_ii + variance_power_i log V_ii - power_i log(Omega_ii / 2 + rate_i)) - tr(Omega U) / 2

    `root` holds each district's Cholesky factor of U in its own rows, with a unit column in place of each vertex that
    has a `power`. Vertex i's district is the rows from `first[i]` to before `last[i]`.
    """

    pivot_power: np.ndarray
    variance_power: np.ndarray
    power: np.ndarray
    rate: np.ndarray
    root: np.ndarray
    widths: np.ndarray
    first: np.ndarray
    last: np.ndarray


class Means(NamedTuple):
    """The intercepts' prior variances; 1 where one is in the data's units and 0 where centred; and the centres.

    Unless `any_free`, the variances are all zero, and the mean's covariance has the factor C / sqrt(n).
    """

    variance: np.ndarray
    uncentred: np.ndarray
    centre: np.ndarray
    none_given: np.ndarray
    any_free: bool


class Terms(NamedTuple):
    """All that is fixed for a model and its data.

    `loops` has a row for each set of variables that directed cycles join. `looped` is each one's place there, or -1.
    """

    n: float
    arrows: Arrows
    scatter_arrows: Arrows
    pattern: Pattern
    coordinates: Coordinates
    errors: Errors
    means: Means
    ordinal: np.ndarray
    loops: Pattern
    looped: np.ndarray


class Work(NamedTuple):
    """One chain's data, and the values at the point last evaluated.

    Ordinal variable k's underlying values are location + scale * y, and so are its thresholds, with y standardised.
    `shape` holds y's row of the scatter's root, and `cuts` the number, sum and sum of squares of y's thresholds.
    `vectors` and `entries` are scratch rows, as long as the variables and as the factor.
    """

    scatter: Block
    average: Block
    shape: np.ndarray
    cuts: np.ndarray
    transformed: np.ndarray
    slots: np.ndarray
    slopes: np.ndarray
    factor: np.ndarray
    entries: np.ndarray
    vectors: np.ndarray
    prior_white: np.ndarray
    prior_weighted: np.ndarray
    loop: np.ndarray


COVARIANCE, MEAN_COVARIANCE, MEAN_FACTOR, MEAN_SLOPE = range(4)
ROW, D_ROW, OFFSET = range(3)


@inlined
def log_density(terms: Terms, work: Work, x: np.ndarray, gradient: np.ndarray, value: bool, pull: bool) -> float:
    """The log density at x, up to a constant, with its gradient in `gradient`; minus infinity outside the support.

    To save time, without `value` the result says only whether x is in the support, and without `pull` the gradient
    leaves out the term of the data's mean.
    """
    arrows, pattern, coordinates, scatter = terms.arrows, terms.pattern, terms.coordinates, work.scatter
    slots, slopes, factor, vectors = work.slots, work.slopes, work.factor, work.vectors
    first_entry = len(arrows.child) + len(terms.looped)
    inputs, slope = slots[first_entry:], slopes[first_entry:]
    total = set_slots(coordinates, x, work.transformed, slots, gradient, value)
    for s in range(len(slopes)):
        slopes[s] = 0.0
    if not factorize(pattern, inputs, coordinates.given, factor, vectors[ROW]):
        return -math.inf

    first_ordinal = first_entry + len(factor)
    for k in range(len(terms.ordinal)):
        work.average.z[terms.ordinal[k], 0] = slots[first_ordinal + 2 * k]
        set_row(scatter.z, terms.ordinal[k], slots[first_ordinal + 2 * k + 1], work.shape, k)
    no_offset, count = vectors[OFFSET][:0], terms.n - 1.0
    total += gaussian_term(
        terms.scatter_arrows, pattern, slots, factor, no_offset, count, scatter, slopes, slope, value
    )
    if value or pull:
        total += _mean_term(arrows, pattern, terms.means, terms.n, work, value, pull)
    if len(terms.ordinal):
        total += _ordinal_term(arrows, terms.ordinal, terms.n, work, pull)
    total += _loop_term(terms, slots, slopes, work.loop)
    total += _error_term(pattern, terms.errors, factor, slope, work.prior_white, work.prior_weighted, value)

    factorize_adjoint(pattern, inputs, coordinates.given, factor, slope, vectors[ROW], vectors[D_ROW])
    for i in range(len(terms.looped)):
        power, last = terms.errors.variance_power[i], pattern.start[i + 1] - 1
        if power != 0.0:
            slope[last] += power / inputs[last]
            total += power * math.log(inputs[last]) if value else 0.0
    add_slopes(coordinates, work.transformed, slopes, gradient)
    return total if total < math.inf else -math.inf


@inner_kernel
def _mean_term(arrows: Arrows, pattern: Pattern, means: Means, n: float, work: Work, value: bool, pull: bool) -> float:
    """The log density of the data's mean. An uncentred intercept mu is mu - A centre on the centred data."""
    parent, child = arrows.parent, arrows.child
    slots, slopes, entries, block = work.slots, work.slopes, work.entries, work.average
    row, d_row, offset = work.vectors[ROW], work.vectors[D_ROW], work.vectors[OFFSET]
    covariance, factor, slope = entries[MEAN_COVARIANCE], entries[MEAN_FACTOR], entries[MEAN_SLOPE]
    if value or means.any_free:
        multiply(pattern, work.factor, entries[COVARIANCE], row)
    for e in range(len(factor)):
        covariance[e], slope[e], factor[e] = entries[COVARIANCE, e] / n, 0.0, work.factor[e] / math.sqrt(n)
    for i in range(len(offset)):
        covariance[pattern.start[i + 1] - 1] += means.variance[i]
        offset[i] = slots[len(child) + i] - means.uncentred[i] * means.centre[i]
    for e in range(len(child)):
        offset[child[e]] += means.uncentred[child[e]] * slots[e] * means.centre[parent[e]]
    if means.any_free and not factorize(pattern, covariance, means.none_given, factor, row):
        return -math.inf
    total = gaussian_term(arrows, pattern, slots, factor, offset, 1.0, block, slopes, slope[: pull * len(slope)], value)
    if value:
        for i in range(len(offset)):
            total -= math.log(factor[pattern.start[i + 1] - 1])
    if pull:
        for i in range(len(offset)):
            slope[pattern.start[i + 1] - 1] -= 1.0 / factor[pattern.start[i + 1] - 1]
            slopes[len(child) + i] = block.weighted[i, 0]
        for e in range(len(child)):
            slopes[e] += means.uncentred[child[e]] * block.weighted[child[e], 0] * means.centre[parent[e]]
        d_factor = slopes[len(child) + len(offset) :]
        if means.any_free:
            factorize_adjoint(pattern, covariance, means.none_given, factor, slope, row, d_row)
            for e in range(len(slope)):
                slope[e] /= n
            multiply_adjoint(pattern, work.factor, slope, d_factor, row, d_row)
        else:
            for e in range(len(slope)):
                d_factor[e] += slope[e] / math.sqrt(n)
    return total


@inner_kernel
def _error_term(
    pattern: Pattern,
    errors: Errors,
    factor: np.ndarray,
    slope: np.ndarray,
    white: np.ndarray,
    weighted: np.ndarray,
    value: bool,
) -> float:
    """The terms of `Errors`, but for the powers of V_ii.

    A term -power log(Omega_ii / 2 + rate) has the gradient of -u Omega_ii / 2 at u = power / (Omega_ii / 2 + rate).
    """
    for i in range(len(white)):
        part, scale = white[:, : errors.widths[i]], 1.0 / factor[pattern.start[i + 1] - 1]
        set_row(part, i, scale, errors.root, i)
        whiten_row(pattern, factor, part, as_index(0), as_index(i), scale)
    total = 0.0
    for j in range(len(white)):
        last = pattern.start[j + 1] - 1
        slope[last] += errors.pivot_power[j] / factor[last]
        total += errors.pivot_power[j] * math.log(factor[last]) if value else 0.0
        if errors.power[j] > 0.0:
            own, half = j - errors.first[j], errors.rate[j]
            for i in range(j, errors.last[j]):
                half += 0.5 * white[i, own] ** 2
            root_u = math.sqrt(errors.power[j] / half)
            for i in range(j, errors.last[j]):
                white[i, own] *= root_u
            total += errors.power[j] * (1.0 - errors.rate[j] / half - math.log(half)) if value else 0.0
    weigh(pattern, factor, white, weighted, errors.widths, as_index(0), as_index(len(white)), slope)
    for i in range(len(white) if value else 0):
        total -= 0.5 * dot_rows(white[:, : errors.widths[i]], i, white, i)
    return total


@inner_kernel
def _ordinal_term(arrows: Arrows, ordinal: np.ndarray, n: float, work: Work, pull: bool) -> float:
    """The thresholds' prior, the Jacobian scale^(n - 2 + thresholds), and the gradient in locations and scales."""
    slots, slopes, scatter, average = work.slots, work.slopes, work.scatter, work.average
    total = 0.0
    for k in range(len(ordinal)):
        i, at = ordinal[k], len(slots) - 2 * (len(ordinal) - k)
        location, scale = slots[at], slots[at + 1]
        count, first, second = work.cuts[k, 0], work.cuts[k, 1], work.cuts[k, 2]
        d_location = -(count * location + first * scale) / THRESHOLD_VARIANCE
        d_scale = -(first * location + second * scale) / THRESHOLD_VARIANCE
        total += 0.5 * (location * d_location + scale * d_scale) + (n - 2.0 + count) * math.log(scale)
        d_location -= average.weighted[i, 0] if pull else 0.0
        d_scale += (n - 2.0 + count - dot_rows(scatter.weighted, i, scatter.z, i)) / scale
        for e in range(len(arrows.child)):
            if arrows.parent[e] == i:
                d_location += slots[e] * average.weighted[arrows.child[e], 0] if pull else 0.0
                d_scale += slots[e] * dot_rows(scatter.weighted, arrows.child[e], scatter.z, i) / scale
        slopes[at], slopes[at + 1] = d_location, d_scale
    return total


@inner_kernel
def _loop_term(terms: Terms, coefficients: np.ndarray, slopes: np.ndarray, loop: np.ndarray) -> float:
    """n log|det A| = n log|A'A| / 2, a loop at a time. Adds its gradient, -n A (A'A)^-1, to `slopes`."""
    parent, into, looped = terms.arrows.parent, terms.arrows.into, terms.looped
    a, gram, total = loop[0], loop[1], 0.0
    for number in range(len(terms.loops.start) - 1):
        first = terms.loops.start[number]
        members = terms.loops.column[first : terms.loops.start[number + 1]]
        size = len(members)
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
            total += terms.n * math.log(gram[i, i])
            solve_lower(gram, a[i], size)
            solve_upper(gram, a[i], size)
            for e in range(into[members[i]], into[members[i] + 1]):
                j = looped[parent[e]] - first
                if j >= 0 and j < size:
                    slopes[e] -= terms.n * a[i, j]
    return total
