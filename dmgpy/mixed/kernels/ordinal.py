"""Ordinal variables: their underlying Gaussian values, and the thresholds that cut them into levels."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import bare_kernel, inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.rows import dot_rows


class Ordinal(NamedTuple):
    """Variable k is `column[k]` of the table's `block[k]`, in the rows from `rows[k, 0]` to before `rows[k, 1]`, where
    it has `level[k]` (-1 if missing). Row k of `cuts` lists its places in `thresholds`.

    Row s of `scales` lists variables that share the thresholds from `first[s]` to before `first[s + 1]`. `moments` are
    their location and scale as the table holds them, and `coordinates` their places in a point, or -1 if they have
    none. Row t of `neighbours` lists the thresholds next to t, and `between` counts the values. The rest is scratch.
    """

    block: np.ndarray
    column: np.ndarray
    rows: np.ndarray
    level: np.ndarray
    cuts: Pattern
    thresholds: np.ndarray
    is_free: np.ndarray
    scales: Pattern
    first: np.ndarray
    moments: np.ndarray
    coordinates: np.ndarray
    neighbours: Pattern
    between: np.ndarray
    shift: np.ndarray
    pull: np.ndarray
    curvature: np.ndarray


@inner_kernel
def rescale(ordinal: Ordinal, s: int, values: np.ndarray, point: np.ndarray) -> None:
    """Carry scale s's underlying values and thresholds to the location and scale in `point`."""
    location, scale = point[ordinal.coordinates[s, 0]], math.exp(point[ordinal.coordinates[s, 1]])
    ratio = scale / ordinal.moments[s, 1]
    shift = location - ratio * ordinal.moments[s, 0]
    for k in ordinal.scales.column[ordinal.scales.start[s] : ordinal.scales.start[s + 1]]:
        for r in range(ordinal.rows[k, 0], ordinal.rows[k, 1]):
            values[r, ordinal.column[k]] = shift + ratio * values[r, ordinal.column[k]]
    for t in range(ordinal.first[s], ordinal.first[s + 1]):
        ordinal.thresholds[t] = shift + ratio * ordinal.thresholds[t]


@inner_kernel
def update_ordinal(
    ordinal: Ordinal,
    s: int,
    values: np.ndarray,
    precisions: np.ndarray,
    prior_precision: float,
    rng: np.random.Generator,
) -> None:
    """Redraw scale s's underlying values, each given the rest of its row, and then move its thresholds.

    A threshold hemmed in by fixed values hardly moves. Here the values move with it: each keeps its share u of the way
    across its level (or, in an end level, its distance from the threshold). Shifting a level's bounds by d and d'
    shifts a value by (1 - u) d + u d', so the log-likelihood of all the shifts is -pull' d - d' curvature d / 2.
    """
    members = ordinal.scales.column[ordinal.scales.start[s] : ordinal.scales.start[s + 1]]
    first, size = ordinal.first[s], ordinal.first[s + 1] - ordinal.first[s]
    shift, pull, curvature, thresholds = ordinal.shift, ordinal.pull, ordinal.curvature, ordinal.thresholds
    for t in range(size):
        shift[t] = pull[t] = 0.0
        for other in range(size):
            curvature[t, other] = 0.0
    since, width = 0, 0.0
    for m in range(len(members)):
        k = members[m]
        since = since if ordinal.block[members[since]] == ordinal.block[k] else m
        precision = precisions[ordinal.block[k]]
        _redraw(ordinal, k, members[since:m], first, values, precision, rng)
        width = max(width, 2.0 / math.sqrt(precision[ordinal.column[k], ordinal.column[k]]))

    for turn in range(2 * size):  # slice sampling, by shrinkage (Neal, 2003)
        t = turn % size
        if not ordinal.is_free[first + t]:
            continue
        present, linear = shift[t], pull[t] + prior_precision * thresholds[first + t]
        for other in range(size):
            linear += 0.5 * (curvature[t, other] + curvature[other, t]) * shift[other] if other != t else 0.0
        square = 0.5 * (curvature[t, t] + prior_precision)
        height = _log_density_of_shift(ordinal, first, t, linear, square) - rng.standard_exponential()
        left = present - width * rng.random()
        right = left + width
        while True:
            shift[t] = left + (right - left) * rng.random()
            if _log_density_of_shift(ordinal, first, t, linear, square) >= height or not right - left > 1e-14:
                break
            left, right = (shift[t], right) if shift[t] < present else (left, shift[t])

    for k in members:
        cuts = ordinal.cuts.column[ordinal.cuts.start[k] : ordinal.cuts.start[k + 1]]
        c, levels, rows = ordinal.column[k], ordinal.level[k], values[ordinal.rows[k, 0] : ordinal.rows[k, 1]]
        for r in range(len(rows)):
            if levels[r] >= 0:
                low, high, share = _locate(cuts, thresholds, levels[r], rows[r, c])
                rows[r, c] += (1.0 - share) * shift[low - first] + share * shift[high - first]
    for t in range(size):
        thresholds[first + t] += shift[t]


@inner_kernel
def _locate(cuts: np.ndarray, thresholds: np.ndarray, level: int, value: float) -> tuple[int, int, float]:
    """The thresholds below and above a level, which are the same for an end level, and a value's share of the way."""
    low, high = cuts[max(level - 1, 0)], cuts[min(level, len(cuts) - 1)]
    return low, high, (value - thresholds[low]) / (thresholds[high] - thresholds[low] + (low == high))


@inner_kernel
def _redraw(
    ordinal: Ordinal,
    k: int,
    earlier: np.ndarray,
    first: int,
    values: np.ndarray,
    precision: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Redraw variable k, and add its terms to the pull and the curvature: alone, and with the `earlier` variables of
    its scale in the same rows."""
    c, levels, rows = ordinal.column[k], ordinal.level[k], values[ordinal.rows[k, 0] : ordinal.rows[k, 1]]
    start, thresholds, pull, curvature = ordinal.cuts.start, ordinal.thresholds, ordinal.pull, ordinal.curvature
    cuts, root = ordinal.cuts.column[start[k] : start[k + 1]], math.sqrt(precision[c, c])
    sd = 1.0 / root
    for r in range(len(rows)):
        level, old = levels[r], rows[r, c]
        if level < 0:
            continue
        mean = old - sd * sd * dot_rows(precision, c, rows, r)
        bottom = (thresholds[cuts[level - 1]] - mean) * root if level else -math.inf
        top = (thresholds[cuts[level]] - mean) * root if level < len(cuts) else math.inf
        z = truncated_normal(bottom, top, rng)
        rows[r, c] = mean + sd * z
        low, high, u = _locate(cuts, thresholds, level, rows[r, c])
        a, b, at_a, at_b = low - first, high - first, (1.0 - u) * root, u * root
        pull[a] += at_a * z
        pull[b] += at_b * z
        curvature[a, a] += at_a * at_a
        curvature[a, b] += 2.0 * at_a * at_b
        curvature[b, b] += at_b * at_b
        for j in earlier:
            if ordinal.level[j, r] >= 0:
                column, other_cuts = ordinal.column[j], ordinal.cuts.column[start[j] : start[j + 1]]
                low, high, v = _locate(other_cuts, thresholds, ordinal.level[j, r], rows[r, column])
                for t, weight in ((low - first, 1.0 - v), (high - first, v)):
                    pull[t] += weight * precision[c, column] * (rows[r, c] - old)
                    curvature[t, a] += 2.0 * weight * precision[c, column] * (1.0 - u)
                    curvature[t, b] += 2.0 * weight * precision[c, column] * u


@inner_kernel
def _log_density_of_shift(ordinal: Ordinal, first: int, t: int, linear: float, square: float) -> float:
    """The terms in one threshold's shift d: -linear d - square d^2, and the Jacobian of the levels that it bounds."""
    shift, thresholds = ordinal.shift, ordinal.thresholds
    total = -shift[t] * (linear + square * shift[t])
    for e in range(ordinal.neighbours.start[first + t], ordinal.neighbours.start[first + t + 1]):
        other = ordinal.neighbours.column[e]
        ratio = 1.0 + (shift[t] - shift[other - first]) / (thresholds[first + t] - thresholds[other])
        if ratio <= 0.0:
            return -math.inf
        total += ordinal.between[e] * math.log(ratio)
    return total


@bare_kernel
def truncated_normal(low: float, high: float, rng: np.random.Generator) -> float:
    """A standard normal between `low` and `high`, by rejection from a normal, uniform or exponential (Robert, 1995)."""
    sign = 1.0
    if low + high < 0.0:
        sign, low, high = -1.0, -high, -low
    nearest = max(low, 0.0)
    if not (high - low) * max(nearest, 1.0) > 2.0:
        while True:
            x = low + (high - low) * rng.random()
            if not x * x - nearest * nearest > 2.0 * rng.standard_exponential():
                return sign * x
    if low < 0.3:
        while True:
            x = rng.standard_normal()
            x = abs(x) if low >= 0.0 else x
            if low <= x <= high:
                return sign * x
    rate = 0.5 * (low + math.sqrt(low * low + 4.0))
    while True:
        x = low + rng.standard_exponential() / rate
        if not x > high and not (x - rate) ** 2 > 2.0 * rng.standard_exponential():
            return sign * x
