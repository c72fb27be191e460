"""Ranked columns: Gaussian values of which only the order is known, as in Hoff's (2007) extended rank likelihood.

Given the rest of their rows, a column's values z_i are independent N(m_i, sd^2), but for having to keep the data's
order. Drawing each between its neighbours takes about L^2 sweeps to move a run of L levels. So the sorted values are
also cut into segments, each ending in a knot, and a knot moves with its two segments in tow: a value keeps its share u
of the way between the knots around it. Every second knot moves and is dropped, which merges its segments, until only
the least and greatest values are left; those move as a location and a scale. Such hat functions of all widths are
nearly independent under the distribution of order statistics (they are Levy's construction of a Brownian bridge), so
one pass renews the column at every scale. It takes linear time, since a move needs only five sums of each segment.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import as_int, inner_kernel
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.rows import dot_rows
from dmgpy.mixed.kernels.truncated import truncated_normal


class Ranks(NamedTuple):
    """Ranked variable k is `column[k]` of the table's `block[k]`, from the row `first_row[k]` on. Row k of `positions`
    has each of its values' place from the least up, with the missing ones last. Row k of `levels` has the places at
    which each run of tied values ends, and row k of `segments` some of those, with the last.

    The rest is scratch: the `sorted` values and means, and a row of `sums` for each segment and one more.
    """

    block: np.ndarray
    column: np.ndarray
    first_row: np.ndarray
    positions: Pattern
    levels: Pattern
    segments: Pattern
    sorted: np.ndarray
    sums: np.ndarray


COUNT, U, UU, M, UM, KNOT, SHARE, N_SUMS = range(8)
"""Row s + 1 of `sums` has segment s's sums of 1, u, u^2, m and u m, its upper knot, and that knot's own u once it is
dropped. Row 0 has the least value as its knot."""
_UNBOUNDED = 1e100


@inner_kernel
def update_ranks(ranks: Ranks, values: np.ndarray, precisions: np.ndarray, rng: np.random.Generator) -> None:
    """Redraw what underlies each ranked column, where it is not missing. A row y of a block has the density
    exp(-y' precision y / 2)."""
    z, m = ranks.sorted[0], ranks.sorted[1]
    for k in range(len(ranks.column)):
        positions = ranks.positions.column[ranks.positions.start[k] : ranks.positions.start[k + 1]]
        levels = ranks.levels.column[ranks.levels.start[k] : ranks.levels.start[k + 1]]
        segments = ranks.segments.column[ranks.segments.start[k] : ranks.segments.start[k + 1]]
        c, rows, precision = ranks.column[k], values[ranks.first_row[k] :], precisions[ranks.block[k]]
        variance, sums = 1.0 / precision[c, c], ranks.sums[: len(segments) + 1]
        for r in range(len(positions)):
            z[positions[r]], m[positions[r]] = rows[r, c], rows[r, c] - variance * dot_rows(precision, c, rows, r)
        _draw_between_neighbours(levels, z, m, math.sqrt(variance), rng)
        _to_shares(segments, z, m, sums)
        _move_knots(sums, precision[c, c], rng)
        _from_shares(segments, z, sums)
        for r in range(len(positions)):
            rows[r, c] = z[positions[r]]


@inner_kernel
def _draw_between_neighbours(
    levels: np.ndarray, z: np.ndarray, m: np.ndarray, sd: float, rng: np.random.Generator
) -> None:
    """Each value, above the greatest of the level below and under the least of the level above."""
    first, low, root = 0, -math.inf, 1.0 / sd
    for level in range(len(levels)):
        end, high, greatest = as_int(levels[level]), math.inf, -math.inf
        for i in range(end, as_int(levels[min(level + 1, len(levels) - 1)])):
            high = min(high, z[i])
        for i in range(first, end):
            z[i] = m[i] + sd * truncated_normal((low - m[i]) * root, (high - m[i]) * root, rng)
            greatest = max(greatest, z[i])
        first, low = end, greatest


@inner_kernel
def _to_shares(segments: np.ndarray, z: np.ndarray, m: np.ndarray, sums: np.ndarray) -> None:
    """Fill in the knots and the sums, and replace each value by its u."""
    first, low = 0, math.inf
    for i in range(as_int(segments[0])):
        low = min(low, z[i])
    sums[0, KNOT] = low
    for s in range(len(segments)):
        end, high = as_int(segments[s]), -math.inf
        for i in range(first, end):
            high = max(high, z[i])
        inverse_width, u, uu, total, um = 1.0 / (high - low), 0.0, 0.0, 0.0, 0.0
        for i in range(first, end):
            z[i] = (z[i] - low) * inverse_width
            u, uu, total, um = u + z[i], uu + z[i] * z[i], total + m[i], um + z[i] * m[i]
        row = sums[s + 1]
        row[COUNT], row[U], row[UU], row[M], row[UM], row[KNOT] = end - first, u, uu, total, um, high
        first, low = end, high


@inner_kernel
def _from_shares(segments: np.ndarray, z: np.ndarray, sums: np.ndarray) -> None:
    first = 0
    for s in range(len(segments)):
        low, width, end = sums[s, KNOT], sums[s + 1, KNOT] - sums[s, KNOT], as_int(segments[s])
        for i in range(first, end):
            z[i] = low + width * z[i]
        first = end


@inner_kernel
def _move_knots(sums: np.ndarray, precision: float, rng: np.random.Generator) -> None:
    """From the narrowest hats to the widest, and then back down to put each dropped knot in its place."""
    last, reach = len(sums) - 1, 1
    while reach < last:
        for s in range(reach, last, 2 * reach):
            left, right = sums[s], sums[min(s + reach, last)]
            _move_knot(left, right, sums[s - reach, KNOT], s == reach, precision, rng)
            _merge(left, right)
        reach *= 2

    whole = sums[last]
    n, width = whole[COUNT], whole[KNOT] - sums[0, KNOT]
    linear, square = precision * (whole[UM] - whole[U] * whole[M] / n), precision * (whole[UU] - whole[U] ** 2 / n)
    width = _slice_sample(width, _UNBOUNDED, n - 2.0, 0.0, linear, square, rng)
    sums[0, KNOT] = (whole[M] - width * whole[U]) / n + rng.standard_normal() / math.sqrt(n * precision)
    whole[KNOT] = sums[0, KNOT] + width

    while reach > 1:
        reach //= 2
        for s in range(reach, last, 2 * reach):
            low, high = sums[s - reach, KNOT], sums[min(s + reach, last), KNOT]
            sums[s, KNOT] = low + sums[s, SHARE] * (high - low)


@inner_kernel
def _move_knot(
    left: np.ndarray, right: np.ndarray, low: float, is_lowest: bool, precision: float, rng: np.random.Generator
) -> None:
    """Draw the share of the knot between two segments. At x above `low`, it puts a value on its left at low + u x,
    and one on its right at low + u width + (1 - u) x. The Jacobian has a factor for each value that is not a knot."""
    width = right[KNOT] - low
    square = left[UU] + right[COUNT] - 2.0 * right[U] + right[UU]
    linear = left[UM] + right[M] - right[UM] - low * (left[U] + right[COUNT] - right[U])
    linear -= width * (right[U] - right[UU])
    below, above = left[COUNT] - (2.0 if is_lowest else 1.0), right[COUNT] - 1.0
    x = _slice_sample(left[KNOT] - low, width, below, above, precision * linear, precision * square, rng)
    left[SHARE] = x / width


@inner_kernel
def _merge(left: np.ndarray, right: np.ndarray) -> None:
    """Give `right` the sums of both. With v the share of the knot between, u becomes v u, or v + (1 - v) u."""
    v, rest = left[SHARE], 1.0 - left[SHARE]
    right[UU] = v * v * (left[UU] + right[COUNT]) + rest * (2.0 * v * right[U] + rest * right[UU])
    right[UM] = v * (left[UM] + right[M]) + rest * right[UM]
    right[U] = v * (left[U] + right[COUNT]) + rest * right[U]
    right[M] += left[M]
    right[COUNT] += left[COUNT]


@inner_kernel
def _slice_sample(
    x: float, end: float, below: float, above: float, linear: float, square: float, rng: np.random.Generator
) -> float:
    """A step from x under x^below (end - x)^above exp(linear x - square x^2 / 2), by shrinkage (Neal, 2003) from a
    window of about six standard deviations."""
    beta_precision = (below + above + 2.0) ** 3 / ((below + 1.0) * (above + 1.0) * end * end)
    window, depth = 6.0 / math.sqrt(square + beta_precision), rng.standard_exponential()
    left = x - window * rng.random()
    left, right = max(left, 0.0), min(left + window, end)
    while right - left > 1e-15 * right:
        y = left + (right - left) * rng.random()
        gain = below * math.log(y / x) + above * math.log((end - y) / (end - x))
        if gain + (y - x) * (linear - 0.5 * square * (x + y)) > -depth:
            return y
        left, right = (y, right) if y < x else (left, y)
    return x
