"""Ordinal variables: their underlying Gaussian values, and the thresholds that cut them into levels.

The work is done on a copy of the table in tiles of 64 rows, each held column by column, so that every loop runs in
vector lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import as_index, inlined, inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.rows import LANES, add_combination, dot_rows, set_row, stretch_row, transpose_tile
from dmgpy.mixed.kernels.slices import HIGH, LOW, MEAN, TILE, VALUE, slice_step
from dmgpy.mixed.kernels.threshold_prior import ThresholdTerms, add_to_sums, prior_slope, set_sums

SLICE_WIDTH = 5.0
"""A threshold's first interval, in the standard deviations that its shift would have without the Jacobian."""


class Ordinal(NamedTuple):
    """Variable k is `column[k]` of the table's `block[k]`, in the rows from `rows[k, 0]` to before `rows[k, 1]`, where
    it has `level[k]` (-1 if missing). Row k of `cuts` lists its places in `thresholds`. Row b of `variables` lists
    block b's variables, and its tiles are those from `first_tile[b]` to before `first_tile[b + 1]`.

    Row s of `scales` lists variables that share the thresholds from `first[s]` to before `first[s + 1]`. `moments` are
    their location and scale as the table holds them, and `coordinates` their places in a point, or -1 if they have
    none. `has_shape` says of each variable whether those leave its thresholds any freedom. Row t of `neighbours` lists
    the thresholds next to t, and `between` counts the values. The rest is scratch.
    """

    block: np.ndarray
    column: np.ndarray
    rows: np.ndarray
    level: np.ndarray
    cuts: Pattern
    variables: Pattern
    first_tile: np.ndarray
    thresholds: np.ndarray
    is_free: np.ndarray
    scales: Pattern
    first: np.ndarray
    moments: np.ndarray
    coordinates: np.ndarray
    has_shape: np.ndarray
    neighbours: Pattern
    between: np.ndarray
    tiles: np.ndarray
    lanes: np.ndarray
    bounds: np.ndarray
    lines: np.ndarray
    shares: np.ndarray
    stretch: np.ndarray
    shift: np.ndarray
    pull: np.ndarray
    curvature: np.ndarray
    prior_sums: np.ndarray


@inner_kernel
def rescale(ordinal: Ordinal, values: np.ndarray, point: np.ndarray) -> None:
    """Carry each scale's underlying values and thresholds to its location and scale in `point`."""
    offsets, ratios = ordinal.stretch[0], ordinal.stretch[1]
    for s in range(len(ordinal.moments)):
        if ordinal.coordinates[s, 0] >= 0:
            ratio = math.exp(point[ordinal.coordinates[s, 1]]) / ordinal.moments[s, 1]
            offset = point[ordinal.coordinates[s, 0]] - ratio * ordinal.moments[s, 0]
            for k in _row(ordinal.scales, s):
                offsets[ordinal.block[k], ordinal.column[k]] = offset
                ratios[ordinal.block[k], ordinal.column[k]] = ratio
            for t in range(ordinal.first[s], ordinal.first[s + 1]):
                ordinal.thresholds[t] = offset + ratio * ordinal.thresholds[t]
    for b in range(len(offsets)):
        for k in _row(ordinal.variables, b)[:1]:
            for r in range(ordinal.rows[k, 0], ordinal.rows[k, 1]):
                stretch_row(values, r, ratios, b, offsets, b)


@inner_kernel
def update_ordinal(
    ordinal: Ordinal, values: np.ndarray, precisions: np.ndarray, prior: ThresholdTerms, rng: np.random.Generator
) -> None:
    """Move every underlying value given the rest of its row, and the thresholds.

    A threshold hemmed in by fixed values hardly moves. Here the values move with it: each keeps its share u of the way
    across its level (or, in an end level, its distance from the threshold). Shifting a level's bounds by d and d'
    shifts a value by (1 - u) d + u d', so the log-likelihood of all the shifts is -pull' d - d' curvature d / 2.
    """
    for b in range(len(precisions)):
        for t in range(ordinal.first_tile[b + 1] - ordinal.first_tile[b]):
            _copy_tile(ordinal, b, t, values, False)
    set_sums(prior, ordinal.thresholds, ordinal.prior_sums)
    for s in range(len(ordinal.moments)):
        if ordinal.has_shape[_row(ordinal.scales, s)[0]]:
            _redraw_scale(ordinal, s, precisions, rng)
            _draw_shifts(ordinal, s, prior, rng)
            _shift_scale(ordinal, s)
    for b in range(len(precisions)):
        for t in range(ordinal.first_tile[b + 1] - ordinal.first_tile[b]):
            for k in _row(ordinal.variables, b):
                if not ordinal.has_shape[k] and len(_row(ordinal.cuts, k)):  # a ranked column has none
                    _redraw(ordinal, k, t, precisions[b], rng)
            _copy_tile(ordinal, b, t, values, True)


@inlined
def _row(pattern: Pattern, i: int) -> np.ndarray:
    return pattern.column[pattern.start[i] : pattern.start[i + 1]]


@inlined
def _tile(ordinal: Ordinal, k: int, t: int) -> np.ndarray:
    """Tile t of variable k's block."""
    return ordinal.tiles[ordinal.first_tile[ordinal.block[k]] + t]


@inlined
def _n_tiles(ordinal: Ordinal, k: int) -> int:
    return ordinal.first_tile[ordinal.block[k] + 1] - ordinal.first_tile[ordinal.block[k]]


@inner_kernel
def _copy_tile(ordinal: Ordinal, b: int, t: int, values: np.ndarray, back: bool) -> None:
    """Copy block b's tile t from the table, or `back` to it."""
    k = _row(ordinal.variables, b)[0]
    tile, rows = _tile(ordinal, k, t), values[ordinal.rows[k, 0] : ordinal.rows[k, 1]][t * TILE : (t + 1) * TILE]
    whole = len(rows) // LANES * LANES
    for r in range(0, whole, LANES):
        for c in range(0, len(tile), LANES):
            by_row, by_column = rows[r:, c:], tile[c:, r:]
            transpose_tile(by_row if back else by_column, by_column if back else by_row)
    for r in range(whole, len(rows)):
        for c in range(len(tile)):
            rows[r, c] = tile[c, r] = tile[c, r] if back else rows[r, c]


@inner_kernel
def _redraw(ordinal: Ordinal, k: int, t: int, precision: np.ndarray, rng: np.random.Generator) -> None:
    """Move variable k's values in tile t, and leave them in `lanes` with their conditional means."""
    tile, lanes, c, levels = _tile(ordinal, k, t), ordinal.lanes, ordinal.column[k], ordinal.level[k, t * TILE :]
    _set_means(lanes, tile, c, precision)
    cuts, bounds = _row(ordinal.cuts, k), ordinal.bounds
    for level in range(len(cuts)):
        bounds[level + 1, 1] = bounds[level + 2, 0] = ordinal.thresholds[cuts[level]]
    bounds[len(cuts) + 1, 1] = math.inf
    _look_up(lanes, bounds, levels)
    slice_step(lanes, 1.0 / precision[c, c], rng)
    set_row(tile, c, 1.0, lanes, VALUE)


@inner_kernel
def _look_up(lanes: np.ndarray, pairs: np.ndarray, levels: np.ndarray) -> None:
    """Set LOW and HIGH to each level's pair. The first pair is for a missing value."""
    for r in range(TILE):
        lanes[LOW, r], lanes[HIGH, r] = pairs[as_index(levels[r] + 1), 0], pairs[as_index(levels[r] + 1), 1]


@inner_kernel
def _set_means(lanes: np.ndarray, tile: np.ndarray, c: int, precision: np.ndarray) -> None:
    """Column c's values, and their means given the rest of the row y: y[c] - (precision y)[c] / precision[c, c]."""
    set_row(lanes, VALUE, 1.0, tile, c)
    set_row(lanes, MEAN, -precision[c, c], tile, c)
    add_combination(lanes, MEAN, precision, c, tile[: len(precision)])
    set_row(lanes, MEAN, -1.0 / precision[c, c], lanes, MEAN)


@inner_kernel
def _set_shares(ordinal: Ordinal, k: int, t: int, i: int, row: int) -> tuple[float, float, float]:
    """Fill a `row` of `shares` with the share of the shift of variable k's threshold i that each value in tile t takes.

    Returns the sums of the shares times: the values' residuals, themselves, and those of the threshold below.
    """
    levels, cuts, lanes = ordinal.level[k, t * TILE :], _row(ordinal.cuts, k), ordinal.lanes
    threshold = ordinal.thresholds[cuts[i]]
    below = 1.0 / (threshold - ordinal.thresholds[cuts[i - 1]]) if i else 0.0
    above = 1.0 / (threshold - ordinal.thresholds[cuts[i + 1]]) if i + 1 < len(cuts) else 0.0
    residuals = squares = with_lower = 0.0
    for r in range(TILE):
        is_below, is_above = levels[r] == i, levels[r] == i + 1
        share = 1.0 + (lanes[VALUE, r] - threshold) * (below if is_below else above) if is_below | is_above else 0.0
        ordinal.shares[row, r] = share
        residuals += share * (lanes[VALUE, r] - lanes[MEAN, r])
        squares += share * share
        with_lower += share * (1.0 - share) if is_below else 0.0
    return residuals, squares, with_lower


@inner_kernel
def _redraw_scale(ordinal: Ordinal, s: int, precisions: np.ndarray, rng: np.random.Generator) -> None:
    """Move scale s's values, and sum the pull and the curvature. Those in one block meet in the curvature."""
    members, first, size = _row(ordinal.scales, s), ordinal.first[s], ordinal.first[s + 1] - ordinal.first[s]
    for i in range(size):
        ordinal.pull[i] = 0.0
        for j in range(size):
            ordinal.curvature[i, j] = 0.0
    since = 0
    for end in range(1, len(members) + 1):
        if end == len(members) or ordinal.block[members[end]] != ordinal.block[members[since]]:
            precision = precisions[ordinal.block[members[since]]]
            for t in range(_n_tiles(ordinal, members[since])):
                for k in members[since:end]:
                    _redraw(ordinal, k, t, precision, rng)
                _add_sums(ordinal, members[since:end], t, first, precision)
            since = end


@inner_kernel
def _add_sums(ordinal: Ordinal, members: np.ndarray, t: int, first: int, precision: np.ndarray) -> None:
    """Add tile t's terms to the pull and the curvature. `lanes` holds the last member, as `_redraw` left it."""
    lanes, shares, most = ordinal.lanes, ordinal.shares, len(ordinal.pull)
    for m in range(len(members) - 1, -1, -1):
        k, c, cuts = members[m], ordinal.column[members[m]], _row(ordinal.cuts, members[m])
        if m < len(members) - 1:
            _set_means(lanes, _tile(ordinal, k, t), c, precision)
        for i in range(len(cuts)):
            a, row = cuts[i] - first, m * most + i
            residuals, squares, with_lower = _set_shares(ordinal, k, t, i, row)
            ordinal.pull[a] += precision[c, c] * residuals
            ordinal.curvature[a, a] += precision[c, c] * squares
            ordinal.curvature[a, cuts[max(i - 1, 0)] - first] += 2.0 * precision[c, c] * with_lower
            for other in range(m + 1, len(members)):
                weight = 2.0 * precision[c, ordinal.column[members[other]]]
                for j, cut in enumerate(_row(ordinal.cuts, members[other])):
                    ordinal.curvature[a, cut - first] += weight * dot_rows(shares, row, shares, other * most + j)


@inner_kernel
def _draw_shifts(ordinal: Ordinal, s: int, prior: ThresholdTerms, rng: np.random.Generator) -> None:
    """Two sweeps over the shifts of scale s's free thresholds, by slice sampling with shrinkage (Neal, 2003)."""
    first, size = ordinal.first[s], ordinal.first[s + 1] - ordinal.first[s]
    shift, pull, curvature, thresholds = ordinal.shift, ordinal.pull, ordinal.curvature, ordinal.thresholds
    for t in range(size):
        shift[t] = 0.0
    for turn in range(2 * size):
        t = turn % size
        if not ordinal.is_free[first + t]:
            continue
        present, prior_precision = shift[t], prior.diagonal[first + t]
        slope = prior_slope(prior, first + t, thresholds[first + t] + present, ordinal.prior_sums)
        linear = pull[t] + slope - prior_precision * present
        for other in range(size):
            linear += 0.5 * (curvature[t, other] + curvature[other, t]) * shift[other] if other != t else 0.0
        square = 0.5 * (curvature[t, t] + prior_precision)
        height = _log_density_of_shift(ordinal, first, t, linear, square) - rng.standard_exponential()
        width = SLICE_WIDTH / math.sqrt(2.0 * square)
        left = present - width * rng.random()
        right = left + width
        while True:
            shift[t] = left + (right - left) * rng.random()
            if _log_density_of_shift(ordinal, first, t, linear, square) >= height or not right - left > 1e-14:
                break
            left, right = (shift[t], right) if shift[t] < present else (left, shift[t])
        add_to_sums(prior, first + t, shift[t] - present, ordinal.prior_sums)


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


@inner_kernel
def _shift_scale(ordinal: Ordinal, s: int) -> None:
    """Shift scale s's thresholds, and carry the values along."""
    first, lines = ordinal.first[s], ordinal.lines
    for k in _row(ordinal.scales, s):
        cuts = _row(ordinal.cuts, k)
        for level in range(len(cuts) + 1):
            low, high = cuts[max(level - 1, 0)], cuts[min(level, len(cuts) - 1)]
            rise = ordinal.shift[high - first] - ordinal.shift[low - first]
            slope = rise / (ordinal.thresholds[high] - ordinal.thresholds[low]) if high != low else 0.0
            lines[level + 1, 0], lines[level + 1, 1] = (
                ordinal.shift[low - first] - slope * ordinal.thresholds[low],
                slope,
            )
        for t in range(_n_tiles(ordinal, k)):
            _look_up(ordinal.lanes, lines, ordinal.level[k, t * TILE :])
            values = _tile(ordinal, k, t)[ordinal.column[k]]
            for r in range(TILE):
                values[r] += ordinal.lanes[LOW, r] + ordinal.lanes[HIGH, r] * values[r]
    for t in range(first, ordinal.first[s + 1]):
        ordinal.thresholds[t] += ordinal.shift[t - first]
