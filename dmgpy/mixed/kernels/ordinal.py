"""Ordinal variables: their underlying Gaussian values, and the thresholds that cut them into levels."""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import bare_kernel, inner_kernel
from dmgpy.mixed.kernels.rows import dot_rows


class Ordinal(NamedTuple):
    """Variable k is its block's `column[k]`, with `level[k]` (-1 if missing) and `thresholds[first[k]:first[k + 1]]`.

    `moments` are each one's location and scale as the table holds them, and `coordinates` their places in a point.
    `sums` is scratch, with a column for each level.
    """

    column: np.ndarray
    level: np.ndarray
    first: np.ndarray
    thresholds: np.ndarray
    moments: np.ndarray
    coordinates: np.ndarray
    sums: np.ndarray


LOW, HIGH, COUNT, SHARE, SQUARE, RESIDUAL, PRODUCT, SHIFT = range(8)


@inner_kernel
def rescale(ordinal: Ordinal, k: int, values: np.ndarray, point: np.ndarray) -> None:
    """Carry variable k's underlying values and thresholds to the location and scale in `point`."""
    location, scale = point[ordinal.coordinates[k, 0]], math.exp(point[ordinal.coordinates[k, 1]])
    ratio = scale / ordinal.moments[k, 1]
    shift = location - ratio * ordinal.moments[k, 0]
    for r in range(len(values)):
        values[r, ordinal.column[k]] = shift + ratio * values[r, ordinal.column[k]]
    for t in range(ordinal.first[k], ordinal.first[k + 1]):
        ordinal.thresholds[t] = shift + ratio * ordinal.thresholds[t]


@inner_kernel
def update_ordinal(
    ordinal: Ordinal,
    k: int,
    values: np.ndarray,
    precision: np.ndarray,
    prior_precision: float,
    rng: np.random.Generator,
) -> None:
    """Redraw variable k's underlying values, each given the rest of its row, and then move its thresholds.

    A threshold hemmed in by fixed values hardly moves. Here the values move with it: each keeps its share u of the way
    across its level (or, in an end level, its distance from the threshold). Shifting a level's bounds by d and d'
    shifts a value by (1 - u) d + u d', so a few sums over the rows give the likelihood of every shift.
    """
    c, sums = ordinal.column[k], ordinal.sums
    thresholds = ordinal.thresholds[ordinal.first[k] : ordinal.first[k + 1]]
    top, variance = len(thresholds), 1.0 / precision[c, c]
    sd = math.sqrt(variance)
    for level in range(top + 1):
        sums[LOW, level] = thresholds[level - 1] if level else -math.inf
        sums[HIGH, level] = thresholds[level] if level < top else math.inf
        for row in range(COUNT, SHIFT + 1):
            sums[row, level] = 0.0
    for r in range(len(values)):
        level = ordinal.level[k, r]
        if level >= 0:
            low, high = sums[LOW, level], sums[HIGH, level]
            mean = values[r, c] - variance * dot_rows(precision, c, values, r)
            residual = sd * truncated_normal((low - mean) / sd, (high - mean) / sd, rng)
            values[r, c] = mean + residual
            share = (mean + residual - low) / (high - low) if level else 1.0
            sums[COUNT, level] += 1.0
            sums[SHARE, level] += share
            sums[SQUARE, level] += share * share
            sums[RESIDUAL, level] += residual
            sums[PRODUCT, level] += residual * share

    for turn in range(2 * top):  # slice sampling, by shrinkage (Neal, 2003)
        t = turn % top
        present = sums[SHIFT, t]
        height = _log_density_of_shift(sums, t, top, variance, prior_precision) - rng.standard_exponential()
        left = present - 2.0 * sd * rng.random()
        right = left + 2.0 * sd
        while True:
            sums[SHIFT, t] = left + (right - left) * rng.random()
            if _log_density_of_shift(sums, t, top, variance, prior_precision) >= height or not right - left > 1e-14:
                break
            left, right = (sums[SHIFT, t], right) if sums[SHIFT, t] < present else (left, sums[SHIFT, t])

    for r in range(len(values)):
        level = ordinal.level[k, r]
        if level >= 0:
            below, above = sums[SHIFT, max(level - 1, 0)], sums[SHIFT, min(level, top - 1)]
            low, high = sums[LOW, level], sums[HIGH, level]
            values[r, c] += below + (above - below) * (values[r, c] - low) / (high - low) if level else above
    for t in range(top):
        thresholds[t] += sums[SHIFT, t]


@inner_kernel
def _log_density_of_shift(sums: np.ndarray, t: int, top: int, variance: float, prior_precision: float) -> float:
    """The terms that involve threshold t: its prior, and its two levels' likelihoods and Jacobians."""
    total = -0.5 * (sums[HIGH, t] + sums[SHIFT, t]) ** 2 * prior_precision
    for level in range(t, t + 2):
        below = sums[SHIFT, max(level - 1, 0)]
        stretch = sums[SHIFT, min(level, top - 1)] - below
        ratio = 1.0 + stretch / (sums[HIGH, level] - sums[LOW, level])
        if ratio <= 0.0:
            return -math.inf
        square = below * (below * sums[COUNT, level] + 2.0 * stretch * sums[SHARE, level])
        square += stretch * stretch * sums[SQUARE, level]
        total -= (below * sums[RESIDUAL, level] + stretch * sums[PRODUCT, level] + 0.5 * square) / variance
        total += sums[COUNT, level] * math.log(ratio)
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
