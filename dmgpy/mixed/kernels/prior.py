"""The log prior density and its gradient. `target.prior_terms` builds the arrays from `model.prior`."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import as_index, inner_kernel
from dmgpy.mixed.kernels.coordinates import SLOPE, VALUE
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import weigh, whiten_row
from dmgpy.mixed.kernels.logs import NO_LOGS, add_log, sum_logs
from dmgpy.mixed.kernels.rows import add_products, dot_rows, set_row


class Products(NamedTuple):
    """Terms `weight` * P[`child`] / P[`parent`] * (t[`coordinate`] - `mean`)^2. One more P, after the last, is 1."""

    coordinate: np.ndarray
    mean: np.ndarray
    weight: np.ndarray
    child: np.ndarray
    parent: np.ndarray


class Sums(NamedTuple):
    """Further values after the coordinates' t: in order, t[`total`] gains `weight` * t[`term`]."""

    total: np.ndarray
    term: np.ndarray
    weight: np.ndarray


class ScaledTerms(NamedTuple):
    """The terms that the directions' precisions P rescale. They are

        sum_c power_c log P_c - sum(gaussians) / 2 - sum_k tail_k log(1 + rate_k P[direction_k] V_k)

    where P_c is the sum of the `entries` from `first[c]` to before `first[c + 1]`, to the power `sign[c]`, and V_k is
    the input `variance[k]` of the factorisation.
    """

    first: np.ndarray
    entries: Products
    sign: np.ndarray
    power: np.ndarray
    gaussians: Products
    variance: np.ndarray
    direction: np.ndarray
    rate: np.ndarray
    tail: np.ndarray
    sums: Sums


class ErrorTerms(NamedTuple):
    """The other terms in V. With Omega = V^-1 they are

    sum_i (pivot_power_i log C_ii + variance_power_i log V_ii - power_i log(Omega_ii / 2 + rate_i)) - tr(Omega U) / 2

    A variable with no spouse has its last term as -`half_u` / V_ii. Otherwise the last two are for the districts in
    `spans`, each with its first row and its end. `root` holds each one's Cholesky factor of U in its rows, with a unit
    column for each vertex that has a `power`.
    """

    pivot_power: np.ndarray
    variance_power: np.ndarray
    half_u: np.ndarray
    spans: np.ndarray
    power: np.ndarray
    rate: np.ndarray
    root: np.ndarray
    widths: np.ndarray


class StatedTerms(NamedTuple):
    """The stated priors of single entries of V, which `variance` and `covariance` find in the factor's pattern.

    A row of `variance_numbers` has an exponent and a shift, for z = exponent log V_ii + shift, and then the fields of
    `model.prior.variances.LogDensity`. A row of `covariance` has the places of V_ij, V_ii and V_jj; and one of
    `covariance_numbers` has a, b, m and w, for a log(1 + r) + b log(1 - r) - w (r - m)^2 in their correlation r.
    """

    variance: np.ndarray
    variance_numbers: np.ndarray
    covariance: np.ndarray
    covariance_numbers: np.ndarray


PRECISION, D_LOG_PRECISION = range(2)


@inner_kernel
def stated_prior(terms: StatedTerms, v: np.ndarray, slope: np.ndarray) -> float:
    """The sum of the terms, given V's entries. It fills `slope` with the gradient in those."""
    total = 0.0
    for e in range(len(slope)):
        slope[e] = 0.0
    for k in range(len(terms.variance)):
        e, row = terms.variance[k], terms.variance_numbers[k]
        exponent, shift, power, rate, inverse_rate = row[0], row[1], row[2], row[3], row[4]
        centre, weight, tail, tail_weight, log_weight = row[5], row[6], row[7], row[8], row[9]
        z = exponent * math.log(v[e]) + shift
        q = math.exp(z)
        d = q - centre
        spread = 1.0 + tail_weight * d * d
        total += power * z - rate * q - inverse_rate / q - weight * d * d
        total -= tail * math.log(spread) + log_weight * (z - centre) ** 2
        d_q = -rate - 2.0 * d * (weight + tail * tail_weight / spread)
        slope[e] += (power + q * d_q + inverse_rate / q - 2.0 * log_weight * (z - centre)) * exponent / v[e]
    for k in range(len(terms.covariance)):
        e, i, j, row = (
            terms.covariance[k, 0],
            terms.covariance[k, 1],
            terms.covariance[k, 2],
            terms.covariance_numbers[k],
        )
        a, b, mean, weight = row[0], row[1], row[2], row[3]
        bound = math.sqrt(v[i] * v[j])
        r = v[e] / bound
        if not abs(r) < 1.0:
            return -math.inf
        total += a * math.log(1.0 + r) + b * math.log(1.0 - r) - weight * (r - mean) ** 2
        d_r = a / (1.0 + r) - b / (1.0 - r) - 2.0 * weight * (r - mean)
        slope[e] += d_r / bound
        slope[i] -= 0.5 * d_r * r / v[i]
        slope[j] -= 0.5 * d_r * r / v[j]
    return total


@inner_kernel
def scaled_prior(
    terms: ScaledTerms, t: np.ndarray, inputs: np.ndarray, d_inputs: np.ndarray, scales: np.ndarray, with_value: bool
) -> float:
    """The sum of the terms, whose gradient is added to the slopes in t and to `d_inputs`. `scales` is scratch."""
    first, entries, gaussians = terms.first, terms.entries, terms.gaussians
    precision, slope, count, total = scales[PRECISION], scales[D_LOG_PRECISION], len(terms.sign), 0.0
    precision[count], slope[count], sums, logs = 1.0, 0.0, terms.sums, NO_LOGS
    for e in range(len(sums.total)):
        t[VALUE, sums.total[e]], t[SLOPE, sums.total[e]] = 0.0, 0.0
    for e in range(len(sums.total)):
        t[VALUE, sums.total[e]] += sums.weight[e] * t[VALUE, sums.term[e]]
    for c in range(count):
        length = 0.0
        for e in range(first[c], first[c + 1]):
            length += entries.weight[e] * precision[entries.child[e]] * t[VALUE, entries.coordinate[e]] ** 2
        precision[c], slope[c] = length if terms.sign[c] > 0 else 1.0 / length, terms.power[c]
        if with_value:
            logs = add_log(logs, terms.power[c], precision[c])

    for e in range(len(gaussians.mean)):
        k, child, parent = gaussians.coordinate[e], gaussians.child[e], gaussians.parent[e]
        distance = t[VALUE, k] - gaussians.mean[e]
        pull = gaussians.weight[e] * precision[child] / precision[parent] * distance
        t[SLOPE, k] -= pull
        total -= 0.5 * pull * distance
        if child != parent:
            slope[child] -= 0.5 * pull * distance
            slope[parent] += 0.5 * pull * distance

    for e in range(len(terms.variance)):
        rate = terms.rate[e] * precision[terms.direction[e]]
        variance = inputs[terms.variance[e]]
        pull = terms.tail[e] * rate / (1.0 + rate * variance)
        d_inputs[terms.variance[e]] -= pull
        slope[terms.direction[e]] -= pull * variance
        if with_value:
            logs = add_log(logs, -terms.tail[e], 1.0 + rate * variance)

    for c in range(count - 1, -1, -1):
        d_length = slope[c] / precision[c] if terms.sign[c] > 0 else -slope[c] * precision[c]
        for e in range(first[c], first[c + 1]):
            k, child = entries.coordinate[e], entries.child[e]
            half = d_length * entries.weight[e] * precision[child] * t[VALUE, k]
            t[SLOPE, k] += 2.0 * half
            slope[child] += half * t[VALUE, k]
    for e in range(len(sums.total) - 1, -1, -1):
        t[SLOPE, sums.term[e]] += sums.weight[e] * t[SLOPE, sums.total[e]]
    return total + sum_logs(logs)


@inner_kernel
def inverse_wishart_prior(
    pattern: Pattern,
    terms: ErrorTerms,
    factor: np.ndarray,
    slope: np.ndarray,
    white: np.ndarray,
    weighted: np.ndarray,
    with_value: bool,
) -> float:
    """The terms in Omega, whose gradient in C is added to `slope`.

    A term -power log(Omega_ii / 2 + rate) has the gradient of -u Omega_ii / 2 at u = power / (Omega_ii / 2 + rate).
    """
    total, logs = 0.0, NO_LOGS
    for span in range(len(terms.spans)):
        first, end = terms.spans[span, 0], terms.spans[span, 1]
        set_row(weighted, first, 0.0, terms.root, first)  # to hold each Omega_jj, and then sqrt(u_j) - 1
        for i in range(first, end):
            part, scale = white[:, : terms.widths[i]], 1.0 / factor[pattern.start[i + 1] - 1]
            set_row(part, i, scale, terms.root, i)
            whiten_row(pattern, factor, part, as_index(0), as_index(i), scale)
            add_products(weighted[:, : terms.widths[i]], first, white, i, white, i)
        for j in range(first, end):
            power, half = terms.power[j], terms.rate[j] + 0.5 * weighted[first, j - first]
            weighted[first, j - first] = math.sqrt(power / half) - 1.0 if power > 0.0 else 0.0
            if with_value and power > 0.0:
                logs = add_log(logs, -power, half)
                total += power * (1.0 - terms.rate[j] / half)
        for i in range(first, end):
            add_products(white[:, : terms.widths[i]], i, weighted, first, white, i)
        weigh(pattern, factor, white, weighted, terms.widths, as_index(0), first, end, slope)
        if with_value:
            for i in range(first, end):
                total -= 0.5 * dot_rows(white[:, : terms.widths[i]], i, white, i)
    return total + sum_logs(logs)
