"""Completing the data: draws of the missing cells and of ordinal variables' underlying values, given the parameters.

The latents stay integrated out. The completed rows are reduced to their mean and the root of their scatter, which is
all that the rest of the sweep reads.
"""

import math
from typing import NamedTuple

import numpy as np

from dmgpy.compiled import bare_kernel, inlined, inner_kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper
from dmgpy.mixed.kernels.factor import Pattern
from dmgpy.mixed.kernels.gaussian import NO_VALUE, Block, gaussian_term
from dmgpy.mixed.kernels.log_density import Terms, Work
from dmgpy.mixed.kernels.ordinal import Ordinal, update_ordinal
from dmgpy.mixed.kernels.rows import LANES, add_row, dot_rows, set_row


class Gaps(NamedTuple):
    """Rows `first_row[g]:first_row[g + 1]` lack the columns `column[first_column[g]:first_column[g + 1]]`.

    Many rows with the same gaps are replaced by a few with the same scatter, the R of their QR factorisation. The
    rest of their rotation is zero in the known columns, so its share is Wishart: a row with `freedom` above zero
    is row `lead` of its Bartlett factor.
    """

    first_row: np.ndarray
    first_column: np.ndarray
    column: np.ndarray
    freedom: np.ndarray
    lead: np.ndarray
    chol: np.ndarray
    vector: np.ndarray


class Table(NamedTuple):
    """The rows that need completing, each a 1 and then the observed variables, and the scatter of all the others.

    Column c + 1 is the variable `observed[c]`. `unknown` lists each row's missing and ordinal cells, and `settled` is
    the whole scatter with those at zero. `unit` is the identity as a block of data. `spare` has one row more than the
    scatter.
    """

    values: np.ndarray
    known_scatter: np.ndarray
    unknown: Pattern
    settled: np.ndarray
    observed: np.ndarray
    gaps: Gaps
    ordinal: Ordinal
    unit: Block
    precision: np.ndarray
    scatter: np.ndarray
    spare: np.ndarray


@inlined
def impute(terms: Terms, work: Work, table: Table, intercepts: np.ndarray, rng: np.random.Generator) -> None:
    """Redraw the table's unknown cells. A row y then has the density exp(-y' precision y / 2)."""
    white, precision = table.unit.white, table.precision
    none = work.slopes[:0]
    gaussian_term(
        terms.arrows, terms.pattern, work.slots, work.factor, intercepts, 0.0, table.unit, none, none, NO_VALUE
    )
    for c in range(len(precision)):
        set_row(precision, c, 0.0, white, 0)
    for i in range(len(white)):
        for c in range(len(precision)):
            if white[i, c] != 0.0:
                add_row(precision, c, white[i, c], white, i)
    fill_gaps(table.gaps, table.values, precision, rng)
    for k in range(len(table.ordinal.column)):
        update_ordinal(table.ordinal, k, table.values, precision, rng)


@inner_kernel
def fill_gaps(gaps: Gaps, values: np.ndarray, precision: np.ndarray, rng: np.random.Generator) -> None:
    """A row's missing cells h have the precision P[h, h] = G G', so they move by G'^-1 (xi - G^-1 P[h, :] y)."""
    chol, vector = gaps.chol, gaps.vector
    for g in range(len(gaps.first_row) - 1):
        columns = gaps.column[gaps.first_column[g] : gaps.first_column[g + 1]]
        size = len(columns)
        for i in range(size):
            for j in range(i + 1):
                chol[i, j] = precision[columns[i], columns[j]]
        if not cholesky(chol, size):
            continue
        for r in range(gaps.first_row[g], gaps.first_row[g + 1]):
            for i in range(size):
                vector[i] = -dot_rows(precision, columns[i], values, r)
            solve_lower(chol, vector, size)
            first = gaps.lead[r]
            if gaps.freedom[r] > 0.0:
                vector[first] += math.sqrt(2.0 * rng.standard_gamma(0.5 * gaps.freedom[r]))
                first += 1
            for i in range(first, size):
                vector[i] += rng.standard_normal()
            solve_upper(chol, vector, size)
            for i in range(size):
                values[r, columns[i]] += vector[i]


def reduce_table(table: Table, work: Work, point: np.ndarray) -> None:
    """`reduce_changes`, for a table whose known cells are new too."""
    known = table.values.copy()
    known[np.repeat(np.arange(len(known)), np.diff(table.unknown.start)), table.unknown.column] = 0.0
    table.settled[:] = table.known_scatter + known[:, : len(table.settled)].T @ known
    reduce_changes(table, work, point)


@inner_kernel
def _sum_scatter(table: Table) -> None:
    """With a row y = a + h, where h holds its unknown cells, y y' = a a' + t + t' for t = h (y - h / 2)'."""
    values, (start, column), t, size = table.values, table.unknown, table.spare, len(table.scatter)
    for c in range(size):
        set_row(t, c, 0.0, table.settled, c)
    for r in range(len(values)):
        set_row(t, size, 1.0, values, r)
        for e in range(start[r], start[r + 1]):
            t[size, column[e]] *= 0.5
        for e in range(start[r], start[r + 1]):
            add_row(t, column[e], values[r, column[e]], t, size)
    for c in range(size):
        for j in range(size):
            table.scatter[c, j] = table.settled[c, j] + t[c, j] + t[j, c]


@bare_kernel
def reduce_changes(table: Table, work: Work, point: np.ndarray) -> None:
    """Give `work` the table's mean and the root of its scatter, and `point` the ordinal locations and log scales."""
    scatter, ordinal, size = table.scatter, table.ordinal, len(table.scatter)
    _sum_scatter(table)
    for c in range(size):  # Cholesky's upper factor, whose first row is sqrt(n) times the mean
        floor, rest = 1e-13 * scatter[c, c], scatter[:, c // LANES * LANES :]
        for j in range(c):
            add_row(rest, c, -scatter[j, c], rest, j)
        set_row(rest, c, 1.0 / math.sqrt(scatter[c, c]) if scatter[c, c] > floor else 0.0, rest, c)
    for c in range(1, size):
        work.average.z[table.observed[c - 1], 0] = scatter[0, c] / scatter[0, 0]
        for j in range(1, c + 1):
            work.scatter.z[table.observed[c - 1], j - 1] = scatter[j, c]

    for k in range(len(ordinal.column)):
        i = table.observed[ordinal.column[k] - 1]
        square = 0.0
        for j in range(1, ordinal.column[k] + 1):
            square += scatter[j, ordinal.column[k]] ** 2
        location, scale = work.average.z[i, 0], math.sqrt(square) / scatter[0, 0]
        for j in range(ordinal.column[k]):
            work.shape[k, j] = work.scatter.z[i, j] / scale
        ordinal.moments[k, 0], ordinal.moments[k, 1] = location, scale
        point[ordinal.coordinates[k, 0]], point[ordinal.coordinates[k, 1]] = location, math.log(scale)
        work.cuts[k, 1] = work.cuts[k, 2] = 0.0
        for t in range(ordinal.first[k], ordinal.first[k + 1]):
            work.cuts[k, 1] += (ordinal.thresholds[t] - location) / scale
            work.cuts[k, 2] += ((ordinal.thresholds[t] - location) / scale) ** 2
