"""Data augmentation: draws of the missing values and of ordinal variables' underlying values, given the parameters.

The latents stay integrated out. Each block's completed rows are reduced to their mean and the root of their scatter,
which is all that the rest of the sweep reads.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import bare_kernel, inlined, inner_kernel
from dmgpy.dense import solve_lower, solve_upper
from dmgpy.mixed.kernels.categories import MissingCells, draw_cells
from dmgpy.mixed.kernels.cluster_effects import ClusterRows, draw_effects, reduce_clusters
from dmgpy.mixed.kernels.conditional import Patterns, factor_submatrix
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import NO_VALUE, Panel, gaussian_term
from dmgpy.mixed.kernels.log_density import Terms, Work
from dmgpy.mixed.kernels.ordinal import Ordinal, rescale, update_ordinal
from dmgpy.mixed.kernels.products import MissingFactors, draw_factors, remove_auxiliary
from dmgpy.mixed.kernels.ranks import Ranks, update_ranks
from dmgpy.mixed.kernels.rows import LANES, add_cross_products, add_row, dot_rows, set_row
from dmgpy.mixed.kernels.scatter import set_moments, set_precision
from dmgpy.mixed.kernels.slices import TILE
from dmgpy.mixed.kernels.threshold_prior import ThresholdTerms


class Missing(NamedTuple):
    """The missing values of `observation.patterns.PackedRows`, with room to draw them."""

    patterns: Patterns
    freedom: np.ndarray
    lead: np.ndarray
    chol: np.ndarray
    vector: np.ndarray


ROWS, PATTERNS, VARIABLES = range(3)
FEW_UNKNOWN = 0.15
"""The share of a block's cells below which it pays to sum only the products that change."""


class Table(NamedTuple):
    """The rows that need completing, block after block, each a 1 and then its block's observed variables.

    Block b has `sizes[b]` columns, of which c + 1 is the variable `observed[b, c]`. Its rows, patterns and
    variables are those from `first[b]` to before `end[b]`. `complete_scatter[b]` is that of its other rows. `unknown`
    lists each row's missing and ordinal values, and `settled[b]` is the whole scatter with those at zero. `unit` is
    the identity as a panel of data. `spare` has one row more than the scatter. Two levels have `clusters`.
    """

    values: np.ndarray
    sizes: np.ndarray
    observed: np.ndarray
    first: np.ndarray
    end: np.ndarray
    complete_scatter: np.ndarray
    unknown: Pattern
    settled: np.ndarray
    missing: Missing
    cells: MissingCells
    products: MissingFactors
    ordinal: Ordinal
    ranks: Ranks
    unit: Panel
    precisions: np.ndarray
    scatter: np.ndarray
    spare: np.ndarray
    clusters: ClusterRows | None = None


@inlined
def augment(
    terms: Terms, work: Work, table: Table, intercepts: np.ndarray, point: np.ndarray, rng: np.random.Generator
) -> None:
    """Redraw the table's unknown values and the thresholds, given the parameters in `work`."""
    set_precisions(terms, work, table, intercepts)
    rescale(table.ordinal, table.values, point)
    draw_effects(table.clusters, work.levels, table.values, table.precisions, rng)
    redraw(table, terms.thresholds, rng)
    reduce_changes(table, work, point)


@inlined
def set_precisions(terms: Terms, work: Work, table: Table, intercepts: np.ndarray) -> None:
    """Set each block's precision, under which a row y has the density exp(-y' precision y / 2)."""
    white, none = table.unit.white, work.slopes[:0]
    gaussian_term(terms.arrows, terms.pattern, work.slots, work.factor, intercepts, table.unit, none, none, NO_VALUE)
    for b in range(len(table.sizes)):
        set_precision(table.precisions[b], table.sizes[b], white, table.first[b, VARIABLES], table.end[b, VARIABLES])
        remove_auxiliary(table.products, b, table.precisions[b])


@inlined
def redraw(table: Table, prior: ThresholdTerms, rng: np.random.Generator) -> None:
    """Redraw the unknown values and the thresholds, given the table's precisions."""
    for b in range(len(table.sizes)):
        first, end = table.first[b, PATTERNS], table.end[b, PATTERNS]
        draw_missing(table.missing, first, end, table.values, table.precisions[b], rng)
        draw_cells(table.cells, table.products, b, table.values, table.precisions[b], rng)
        draw_factors(table.products, b, table.values, table.precisions[b], rng)
    update_ordinal(table.ordinal, table.values, table.precisions, prior, rng)
    update_ranks(table.ranks, table.values, table.precisions, rng)


@inner_kernel
def draw_missing(
    missing: Missing, first: int, end: int, values: np.ndarray, precision: np.ndarray, rng: np.random.Generator
) -> None:
    """Redraw the missing values of the patterns from `first` to before `end`, as `kernels.conditional` describes."""
    (first_row, first_column, column), freedom, lead, chol, vector = missing
    for g in range(first, end):
        columns = column[first_column[g] : first_column[g + 1]]
        size = len(columns)
        if not factor_submatrix(precision, columns, chol):
            continue
        for r in range(first_row[g], first_row[g + 1]):
            for i in range(size):
                vector[i] = -dot_rows(precision, columns[i], values, r)
            solve_lower(chol, vector, size)
            first_normal = lead[r]
            if freedom[r] > 0.0:
                vector[lead[r]] += math.sqrt(2.0 * rng.standard_gamma(0.5 * freedom[r]))
                first_normal += 1
            for i in range(first_normal, size):
                vector[i] += rng.standard_normal()
            solve_upper(chol, vector, size)
            for i in range(size):
                values[r, columns[i]] += vector[i]


def reduce_table(table: Table, work: Work, point: np.ndarray) -> None:
    """`reduce_changes`, for a table whose known values are new too."""
    known = table.values.copy()
    known[np.repeat(np.arange(len(known)), np.diff(table.unknown.start)), table.unknown.column] = 0.0
    for b, (first, end) in enumerate(zip(table.first[:, ROWS], table.end[:, ROWS], strict=True)):
        table.settled[b] = table.complete_scatter[b] + known[first:end, : table.settled.shape[1]].T @ known[first:end]
    reduce_changes(table, work, point)


@inner_kernel
def _sum_scatter(table: Table, b: int) -> None:
    """The upper triangle of block b's scatter, from all of each row."""
    size, scatter = table.sizes[b], table.scatter
    for c in range(size):
        set_row(scatter, c, 1.0, table.complete_scatter[b], c)
    for r in range(table.first[b, ROWS], table.end[b, ROWS], TILE):
        rows = table.values[r : min(r + TILE, table.end[b, ROWS])]
        for i in range(0, size, LANES):
            for j in range(i, size, LANES):
                add_cross_products(scatter[i:, j:], rows[:, i:], rows[:, j:])


@inner_kernel
def _update_scatter(table: Table, b: int) -> None:
    """Block b's scatter from its unknown values alone, which is less work where they are few.

    With a row y = a + h, where h holds its unknown values, y y' = a a' + t + t' for t = h (y - h / 2)'.
    """
    values, (start, column), t, size = table.values, table.unknown, table.spare, table.sizes[b]
    for c in range(size):
        set_row(t, c, 0.0, table.settled[b], c)
    for r in range(table.first[b, ROWS], table.end[b, ROWS]):
        set_row(t, size, 1.0, values, r)
        for e in range(start[r], start[r + 1]):
            t[size, column[e]] *= 0.5
        for e in range(start[r], start[r + 1]):
            add_row(t, column[e], values[r, column[e]], t, size)
    for c in range(size):
        for j in range(size):
            table.scatter[c, j] = table.settled[b, c, j] + t[c, j] + t[j, c]


@bare_kernel
def reduce_changes(table: Table, work: Work, point: np.ndarray) -> None:
    """Give `work` each block's mean and the root of its scatter, and `point` the ordinal locations and log scales."""
    for b in range(len(table.sizes)):
        size, observed = table.sizes[b], table.observed[b]
        first, end = table.first[b, ROWS], table.end[b, ROWS]
        if table.unknown.start[end] - table.unknown.start[first] > FEW_UNKNOWN * (end - first) * size:
            _sum_scatter(table, b)
        else:
            _update_scatter(table, b)
        set_moments(table.scatter, size, observed, work.average.z, work.scatter.z)
    for s in range(len(table.ordinal.moments)):
        if table.ordinal.coordinates[s, 0] >= 0:
            _standardize_scale(table, s, work, point)
    reduce_clusters(table.clusters, work.levels, table.values, table.ordinal, work.average.z, work.scatter.z)


@inner_kernel
def _standardize_scale(table: Table, s: int, work: Work, point: np.ndarray) -> None:
    """Give `point` the mean and the log standard deviation of all scale s's values, and `work` them in those units."""
    ordinal, average, root = table.ordinal, work.average.z, work.scatter.z
    members = ordinal.scales.column[ordinal.scales.start[s] : ordinal.scales.start[s + 1]]
    count, total, square = 0.0, 0.0, 0.0
    for k in members:
        i, n = table.observed[ordinal.block[k], ordinal.column[k] - 1], ordinal.rows[k, 1] - ordinal.rows[k, 0]
        count, total, square = count + n, total + n * average[i, 0], square + n * average[i, 0] ** 2
        for j in range(ordinal.column[k]):
            square += root[i, j] ** 2
    location = total / count
    scale = math.sqrt(square / count - location * location)
    for k in members:
        i = table.observed[ordinal.block[k], ordinal.column[k] - 1]
        work.offsets[i] = (average[i, 0] - location) / scale
        for j in range(ordinal.column[k]):
            work.shape[i, j] = root[i, j] / scale
    at = ordinal.coordinates[s, 0]
    ordinal.moments[s, 0], ordinal.moments[s, 1] = location, scale
    point[at], point[ordinal.coordinates[s, 1]] = location, math.log(scale)
    for t in range(ordinal.first[s], ordinal.first[s + 1]):
        work.cuts[0, t] = (ordinal.thresholds[t] - location) / scale
